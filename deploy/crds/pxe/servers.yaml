apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: servers.metal.ironcore.dev
spec:
  group: metal.ironcore.dev
  names: { kind: Server, listKind: ServerList, plural: servers, singular: server }
  scope: Cluster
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
          description: A physical machine. Only the fields that network boot and Sites read.
          properties:
            spec:
              type: object
              required: [systemUUID]
              properties:
                systemUUID: { type: string }
                serverClaimRef: { type: object, properties: { namespace: { type: string }, name: { type: string } } }
                bootConfigurationRef:
                  { type: object, properties: { namespace: { type: string }, name: { type: string } } }
                maintenanceBootConfigurationRef:
                  { type: object, properties: { namespace: { type: string }, name: { type: string } } }
            status:
              type: object
              properties:
                state: { type: string }
                networkInterfaces:
                  type: array
                  items:
                    type: object
                    properties:
                      name: { type: string }
                      macAddress: { type: string }
                      ip: { type: string }
                      ips: { type: array, items: { type: string } }
                processors:
                  type: array
                  items:
                    type: object
                    properties:
                      id: { type: string }
                      instructionSet: { type: string }
