apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ibmpowervsimages.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names: { kind: IBMPowerVSImage, listKind: IBMPowerVSImageList, plural: ibmpowervsimages, singular: ibmpowervsimage }
  scope: Namespaced
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Ready, type: boolean, jsonPath: '.status.ready' }
      schema:
        openAPIV3Schema:
          type: object
          description: The fields that slipway reads. Where the Cluster API provider for IBM Cloud runs, use its own CRD.
          properties:
            spec:
              type: object
              description: What is wanted.
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              description: What was last seen.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                ready: { type: boolean, description: Whether the provider has finished it. }
                imageState: { type: string, description: The image's state in PowerVS. }
