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
              required: [serverRef]
              properties:
                serverRef: { type: object, properties: { name: { type: string } } }
                image: { type: string }
                ignitionSecretRef: { type: object, properties: { name: { type: string } } }
            status:
              type: object
              properties:
                state: { type: string }
                conditions:
                  type: array
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { type: string }
                      status: { type: string, enum: ['True', 'False', Unknown] }
                      reason: { type: string }
                      message: { type: string }
                      observedGeneration: { type: integer, format: int64 }
                      lastTransitionTime: { type: string, format: date-time }
