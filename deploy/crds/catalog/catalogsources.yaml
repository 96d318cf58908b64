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
              description: What is wanted.
              required: [image]
              properties:
                image: { type: string, description: 'An image that holds a file-based catalog, by tag or digest.' }
                pollingInterval:
                  { type: string, description: 'How often to look whether the tag has moved, such as 45m.' }
            status:
              type: object
              description: What was last seen.
              properties:
                state: { type: string, description: 'Working, Retrying, Waiting, Failed or Ready.' }
                latestImagePoll:
                  { type: string, description: When the image's tag was last looked at., format: date-time }
                digest: { type: string, description: The image that was last published whole. }
                packages: { type: integer, description: How many packages are published. }
                bundles: { type: integer, description: How many bundles are published. }
                skipped: { type: array, items: { type: string }, description: Entries that Kubernetes cannot store. }
                warnings: { type: array, items: { type: string }, description: Breaches of the rules of opm validate. }
                conditions:
                  type: array
                  description: The state, in the form that Kubernetes' tools read.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { type: string, description: The condition. }
                      status: { type: string, description: Whether it holds., enum: ['True', 'False', Unknown] }
                      reason: { type: string, description: The cause in one word. }
                      message: { type: string, description: 'The cause, and what to do.' }
                      observedGeneration:
                        { type: integer, description: The generation of the spec that this is about., format: int64 }
                      lastTransitionTime: { type: string, description: When the status changed., format: date-time }
