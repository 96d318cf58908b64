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
            status: { type: object }
            spec:
              type: object
              required: [catalogSource, image, package, properties, relatedImages]
              properties:
                catalogSource: { type: string }
                package: { type: string }
                image: { type: string }
                properties:
                  type: array
                  items:
                    type: object
                    required: [type, value]
                    properties:
                      type: { type: string }
                      value: { type: string, format: byte, description: The value as JSON text. }
                relatedImages:
                  type: array
                  items:
                    type: object
                    required: [name, image]
                    properties:
                      name: { type: string }
                      image: { type: string }
