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
            status: { type: object, description: Not used. }
            spec:
              type: object
              description: An operator, as its catalog has it.
              required: [catalogSource, channels, defaultChannel, description]
              properties:
                catalogSource: { type: string, description: The CatalogSource that it comes from. }
                catalogSourceDisplayName: { type: string, description: That catalog's name for people. }
                catalogSourcePublisher: { type: string, description: Who publishes that catalog. }
                defaultChannel: { type: string, description: The channel that is followed if none is named. }
                description: { type: string, description: What the operator does. }
                icon:
                  type: object
                  description: Its icon.
                  properties:
                    base64data: { type: string, description: The picture., format: byte }
                    mediatype: { type: string, description: Such as image/png. }
                channels:
                  type: array
                  description: Its lines of upgrades.
                  items:
                    type: object
                    required: [name, entries]
                    properties:
                      name: { type: string, description: Such as stable. }
                      entries:
                        type: array
                        description: The bundles in the channel.
                        items:
                          type: object
                          required: [name]
                          properties:
                            name: { type: string, description: The true name of a bundle. }
                            replaces: { type: string, description: The bundle that this one follows. }
                            skips:
                              {
                                type: array,
                                description: Other bundles that may be upgraded to this one.,
                                items: { type: string },
                              }
                            skipRange:
                              { type: string, description: A range of versions that may be upgraded to this one. }
