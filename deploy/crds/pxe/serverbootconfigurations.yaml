apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: serverbootconfigurations.metal.ironcore.dev
spec:
  group: metal.ironcore.dev
  names:
    {
      kind: ServerBootConfiguration,
      listKind: ServerBootConfigurationList,
      plural: serverbootconfigurations,
      singular: serverbootconfiguration,
    }
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Server, type: string, jsonPath: '.spec.serverRef.name' }
        - { name: Image, type: string, jsonPath: '.spec.image' }
        - { name: State, type: string, jsonPath: '.status.state' }
        - { name: Age, type: date, jsonPath: '.metadata.creationTimestamp' }
      schema:
        openAPIV3Schema:
          type: object
          description: The image and the Ignition data that a Server is to boot.
          properties:
            spec:
              type: object
              description: What is wanted.
              required: [serverRef]
              properties:
                serverRef:
                  {
                    type: object,
                    description: The Server that is to boot.,
                    properties: { name: { type: string, description: Its name. } },
                  }
                image: { type: string, description: The image of the operating system. }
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
