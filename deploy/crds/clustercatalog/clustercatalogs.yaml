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
              description: What is wanted.
              required: [source]
              properties:
                availabilityMode:
                  {
                    type: string,
                    description: Whether the catalog is served.,
                    enum: [Unavailable, Available],
                    default: Available,
                  }
                priority:
                  type: integer
                  format: int32
                  default: 0
                  description: Of two catalogs with the same package, OLM takes the higher.
                source:
                  type: object
                  description: Where its content comes from.
                  required: [type, image]
                  properties:
                    type: { type: string, description: The kind of source., enum: [Image] }
                    image:
                      type: object
                      description: The image that holds the catalog.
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
              description: What was last seen.
              properties:
                lastUnpacked:
                  { type: string, description: When the content that is served was unpacked., format: date-time }
                resolvedSource:
                  type: object
                  description: The source of the content that is served.
                  required: [type, image]
                  properties:
                    type: { type: string, description: The kind of source., enum: [Image] }
                    image:
                      {
                        type: object,
                        description: The image that was unpacked.,
                        required: [ref],
                        properties:
                          { ref: { type: string, description: 'Its reference, by digest.', maxLength: 1000 } },
                      }
                urls:
                  {
                    type: object,
                    description: Where clients read the catalog.,
                    required: [base],
                    properties:
                      { base: { type: string, description: What the catalog's routes begin with., maxLength: 525 } },
                  }
                conditions:
                  type: array
                  description: The state, in the form that Kubernetes' tools read.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status, reason, message, lastTransitionTime]
                    properties:
                      lastTransitionTime: { type: string, description: When the status changed., format: date-time }
                      message: { type: string, description: 'The cause, and what to do.', maxLength: 32768 }
                      observedGeneration:
                        { type: integer, description: The generation of the spec that this is about., format: int64 }
                      reason: { type: string, description: The cause in one word. }
                      status: { type: string, description: Whether it holds., enum: ['True', 'False', Unknown] }
                      type: { type: string, description: The condition. }
