apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: catalogsources.core.catalogd.io
spec:
  group: core.catalogd.io
  names: { kind: CatalogSource, listKind: CatalogSourceList, plural: catalogsources, singular: catalogsource }
  scope: Cluster
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: State, type: string, jsonPath: '.status.state' }
        - { name: Packages, type: integer, jsonPath: '.status.packages' }
        - { name: Bundles, type: integer, jsonPath: '.status.bundles' }
        - { name: Image, type: string, jsonPath: '.spec.image' }
        - { name: Message, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].message', priority: 1 }
        - { name: Age, type: date, jsonPath: '.metadata.creationTimestamp' }
      schema:
        openAPIV3Schema:
          type: object
          description: An operator catalog image whose content is published as Package and BundleMetadata objects.
          properties:
            spec:
              type: object
              required: [image]
              properties:
                image: { type: string, description: 'An image that holds a file-based catalog, by tag or digest.' }
                pollingInterval:
                  { type: string, description: 'How often to look whether the tag has moved, such as 45m.' }
            status:
              type: object
              properties:
                state: { type: string, description: 'Working, Retrying, Waiting, Failed or Ready.' }
                latestImagePoll: { type: string, format: date-time }
                digest: { type: string, description: The image that was last published whole. }
                packages: { type: integer }
                bundles: { type: integer }
                skipped: { type: array, items: { type: string }, description: Entries that Kubernetes cannot store. }
                warnings: { type: array, items: { type: string }, description: Breaches of the rules of opm validate. }
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { type: string }
                      status: { type: string, enum: ['True', 'False', Unknown] }
                      reason: { type: string }
                      message: { type: string }
                      observedGeneration: { type: integer, format: int64 }
                      lastTransitionTime: { type: string, format: date-time }
