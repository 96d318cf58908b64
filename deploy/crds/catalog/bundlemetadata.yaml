apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: bundlemetadata.core.catalogd.io
spec:
  group: core.catalogd.io
  names: { kind: BundleMetadata, listKind: BundleMetadataList, plural: bundlemetadata, singular: bundlemetadata }
  scope: Cluster
  versions:
    - name: v1beta1
      served: true
      storage: true
      additionalPrinterColumns:
        - { name: Catalog, type: string, jsonPath: '.spec.catalogSource' }
        - { name: Package, type: string, jsonPath: '.spec.package' }
        - { name: Image, type: string, jsonPath: '.spec.image', priority: 1 }
        - { name: Deprecated, type: string, jsonPath: '.metadata.annotations.slipway\.dev/deprecated', priority: 1 }
        - { name: Age, type: date, jsonPath: '.metadata.creationTimestamp' }
      schema:
        openAPIV3Schema:
          type: object
          description: One version of an operator in a catalog.
          properties:
            status: { type: object, description: Not used. }
            spec:
              type: object
              description: One version of an operator, as its catalog has it.
              required: [catalogSource, image, package, properties, relatedImages]
              properties:
                catalogSource: { type: string, description: The CatalogSource that it comes from. }
                package: { type: string, description: The package that it is a version of. }
                image: { type: string, description: The bundle's image. }
                properties:
                  type: array
                  description: What the bundle provides and requires.
                  items:
                    type: object
                    required: [type, value]
                    properties:
                      type: { type: string, description: Such as olm.package. }
                      value: { type: string, format: byte, description: The value as JSON text. }
                relatedImages:
                  type: array
                  description: The images that the operator uses.
                  items:
                    type: object
                    required: [name, image]
                    properties:
                      name: { type: string, description: What the image is for. }
                      image: { type: string, description: Its reference. }
