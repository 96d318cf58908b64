# For clusters without OLM v1. Where it is installed, its own CRD stays.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clustercatalogs.olm.operatorframework.io
spec:
  group: olm.operatorframework.io
  names: { kind: ClusterCatalog, listKind: ClusterCatalogList, plural: clustercatalogs, singular: clustercatalog }
  scope: Cluster
  versions:
    - name: v1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: LastUnpacked, type: date, jsonPath: '.status.lastUnpacked' }
        - { name: Serving, type: string, jsonPath: '.status.conditions[?(@.type=="Serving")].status' }
        - { name: Age, type: date, jsonPath: '.metadata.creationTimestamp' }
      schema:
        openAPIV3Schema:
          type: object
          description: An operator catalog image whose content is served over HTTP.
          required: [spec]
          properties:
            spec:
              type: object
              required: [source]
              properties:
                availabilityMode: { type: string, enum: [Unavailable, Available], default: Available }
                priority:
                  type: integer
                  format: int32
                  default: 0
                  description: Of two catalogs with the same package, OLM takes the higher.
                source:
                  type: object
                  required: [type, image]
                  properties:
                    type: { type: string, enum: [Image] }
                    image:
                      type: object
                      required: [ref]
                      properties:
                        ref: { type: string, maxLength: 1000, description: 'With its host, and a tag or a digest.' }
                        pollIntervalMinutes:
                          { type: integer, minimum: 1, description: How often to look whether the tag has moved. }
                      x-kubernetes-validations:
                        - rule: "!self.ref.contains('@') || !has(self.pollIntervalMinutes)"
                          message: a digest never moves, so leave pollIntervalMinutes out
            status:
              type: object
              properties:
                lastUnpacked: { type: string, format: date-time }
                resolvedSource:
                  type: object
                  required: [type, image]
                  properties:
                    type: { type: string, enum: [Image] }
                    image: { type: object, required: [ref], properties: { ref: { type: string, maxLength: 1000 } } }
                urls: { type: object, required: [base], properties: { base: { type: string, maxLength: 525 } } }
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      lastTransitionTime: { type: string, format: date-time }
                      message: { type: string, maxLength: 32768 }
                      observedGeneration: { type: integer, format: int64 }
                      reason: { type: string }
                      status: { type: string, enum: ['True', 'False', Unknown] }
                      type: { type: string }
