apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: packages.core.catalogd.io
spec:
  group: core.catalogd.io
  names: { kind: Package, listKind: PackageList, plural: packages, singular: package }
  scope: Cluster
  versions:
    - name: v1beta1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Catalog, type: string, jsonPath: '.spec.catalogSource' }
        - { name: Default channel, type: string, jsonPath: '.spec.defaultChannel' }
        - { name: Deprecated, type: string, jsonPath: '.metadata.annotations.slipway\.dev/deprecated', priority: 1 }
        - { name: Age, type: date, jsonPath: '.metadata.creationTimestamp' }
      schema:
        openAPIV3Schema:
          type: object
          description: An operator in a catalog, with its channels.
          properties:
            status: { type: object }
            spec:
              type: object
              required: [catalogSource, channels, defaultChannel, description]
              properties:
                catalogSource: { type: string }
                catalogSourceDisplayName: { type: string }
                catalogSourcePublisher: { type: string }
                defaultChannel: { type: string }
                description: { type: string }
                icon:
                  type: object
                  properties:
                    base64data: { type: string, format: byte }
                    mediatype: { type: string }
                channels:
                  type: array
                  items:
                    type: object
                    required: [name, entries]
                    properties:
                      name: { type: string }
                      entries:
                        type: array
                        items:
                          type: object
                          required: [name]
                          properties:
                            name: { type: string, description: The true name of a bundle. }
                            replaces: { type: string }
                            skips: { type: array, items: { type: string } }
                            skipRange: { type: string }
