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
              description: What is wanted.
              required: [systemUUID]
              properties:
                systemUUID: { type: string, description: The UUID that the machine's firmware reports. }
                serverClaimRef:
                  {
                    type: object,
                    description: The ServerClaim that holds it.,
                    properties:
                      {
                        namespace: { type: string, description: Its namespace. },
                        name: { type: string, description: Its name. },
                      },
                  }
                bootConfigurationRef:
                  {
                    type: object,
                    description: The ServerBootConfiguration that it boots from.,
                    properties:
                      {
                        namespace: { type: string, description: Its namespace. },
                        name: { type: string, description: Its name. },
                      },
                  }
                maintenanceBootConfigurationRef:
                  {
                    type: object,
                    description: The one that it boots from during maintenance.,
                    properties:
                      {
                        namespace: { type: string, description: Its namespace. },
                        name: { type: string, description: Its name. },
                      },
                  }
            status:
              type: object
              description: What was last seen.
              properties:
                state: { type: string, description: Such as Available or Reserved. }
                networkInterfaces:
                  type: array
                  description: Its network interfaces.
                  items:
                    type: object
                    properties:
                      name: { type: string, description: The interface's name. }
                      macAddress: { type: string, description: Its MAC address. }
                      ip: { type: string, description: 'Its address, in the older form.' }
                      ips: { type: array, description: Its addresses., items: { type: string } }
                processors:
                  type: array
                  description: Its processors.
                  items:
                    type: object
                    properties:
                      id: { type: string, description: The processor's ID. }
                      instructionSet: { type: string, description: Decides the architecture of the boot image. }
