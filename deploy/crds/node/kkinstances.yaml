apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kkinstances.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names: { kind: KKInstance, listKind: KKInstanceList, plural: kkinstances, singular: kkinstance, shortNames: [kki] }
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Hostname, type: string, jsonPath: '.spec.name' }
        - { name: Address, type: string, jsonPath: '.spec.address' }
        - { name: State, type: string, jsonPath: '.status.instanceState' }
        - { name: Version, type: string, jsonPath: '.status.nodeInfo.kubeletVersion' }
        - { name: Age, type: date, jsonPath: '.metadata.creationTimestamp' }
      schema:
        openAPIV3Schema:
          type: object
          description: A host that is reached over SSH and becomes a Node.
          properties:
            spec:
              type: object
              properties:
                name: { type: string, minLength: 1, description: The name of the host and of its Node. }
                address: { type: string, description: Where SSH answers. }
                internalAddress: { type: string, description: The IP address of the Node. }
                arch: { type: string }
                roles: { type: array, items: { type: string } }
                auth:
                  type: object
                  properties:
                    user: { type: string }
                    port: { type: integer }
                    secret:
                      { type: string, description: 'A Secret with privateKey or password, and perhaps knownHosts.' }
                    password: { type: string }
                    privateKey: { type: string }
                    privateKeyPath: { type: string }
                    timeout: { type: integer, format: int64, description: In nanoseconds. }
                containerManager:
                  type: object
                  properties:
                    type: { type: string }
                    version: { type: string }
                    criSocket: { type: string }
                    crictlVersion: { type: string }
                    criDockerdVersion: { type: string }
                repository:
                  type: object
                  properties:
                    iso: { type: string, description: "none for the host's own sources, auto, or the name of an ISO." }
                    update: { type: boolean }
                    packages: { type: array, items: { type: string } }
            status: { type: object, x-kubernetes-preserve-unknown-fields: true }
