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
              properties:
                systemUUID: { type: string }
                networkIdentifiers: { type: array, items: { type: string } }
                ukiURL: { type: string }
                ignitionSecretRef: { type: object, properties: { name: { type: string } } }
            status:
              type: object
              properties:
                state: { type: string }
                observedGeneration: { type: integer, format: int64 }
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
