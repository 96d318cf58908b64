apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: httpbootconfigs.boot.ironcore.dev
spec:
  group: boot.ironcore.dev
  names: { kind: HTTPBootConfig, listKind: HTTPBootConfigList, plural: httpbootconfigs, singular: httpbootconfig }
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: UUID, type: string, jsonPath: '.spec.systemUUID' }
        - { name: State, type: string, jsonPath: '.status.state' }
        - { name: Age, type: date, jsonPath: '.metadata.creationTimestamp' }
      schema:
        openAPIV3Schema:
          type: object
          description: What UEFI firmware loads on the machine with these addresses.
          properties:
            spec:
              type: object
              description: What is wanted.
              properties:
                systemUUID: { type: string, description: The UUID that the machine's firmware reports. }
                networkIdentifiers:
                  { type: array, description: The machine's IP and MAC addresses., items: { type: string } }
                ukiURL: { type: string, description: Where its unified kernel image is. }
                ignitionSecretRef:
                  {
                    type: object,
                    description: The Secret with its Ignition data.,
                    properties: { name: { type: string, description: Its name. } },
                  }
            status:
              type: object
              description: What was last seen.
              properties:
                state: { type: string, description: Whether the machine can boot from it. }
                observedGeneration:
                  { type: integer, description: The generation of the spec that this is about., format: int64 }
                conditions:
                  type: array
                  description: The state, in the form that Kubernetes' tools read.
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
