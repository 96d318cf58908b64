apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ibmpowervsmachines.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    {
      kind: IBMPowerVSMachine,
      listKind: IBMPowerVSMachineList,
      plural: ibmpowervsmachines,
      singular: ibmpowervsmachine,
    }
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
              x-kubernetes-preserve-unknown-fields: true
              properties:
                serviceInstanceID: { type: string }
                serviceInstance: { type: object, properties: { id: { type: string }, name: { type: string } } }
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                ready: { type: boolean }
                instanceState: { type: string }
                failureReason: { type: string }
                failureMessage: { type: string }
                addresses:
                  type: array
                  items:
                    type: object
                    required: [type, address]
                    properties: { type: { type: string }, address: { type: string } }
