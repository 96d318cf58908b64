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
              description: What is wanted.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                serviceInstanceID: { type: string, description: The ID of its PowerVS workspace. }
                serviceInstance:
                  {
                    type: object,
                    description: Its PowerVS workspace.,
                    properties:
                      {
                        id: { type: string, description: The workspace's ID. },
                        name: { type: string, description: The workspace's name. },
                      },
                  }
            status:
              type: object
              description: What was last seen.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                ready: { type: boolean, description: Whether the provider has finished it. }
                instanceState: { type: string, description: The machine's state in PowerVS. }
                failureReason: { type: string, description: 'Why the provider has given up, in one word.' }
                failureMessage: { type: string, description: Why the provider has given up. }
                addresses:
                  type: array
                  description: The machine's addresses.
                  items:
                    type: object
                    required: [type, address]
                    properties:
                      {
                        type: { type: string, description: Such as InternalIP. },
                        address: { type: string, description: The address. },
                      }
