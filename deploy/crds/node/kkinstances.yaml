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
              description: What is wanted.
              properties:
                name: { type: string, minLength: 1, description: The name of the host and of its Node. }
                address: { type: string, description: Where SSH answers. }
                internalAddress: { type: string, description: The IP address of the Node. }
                arch: { type: string, description: 'The architecture, such as amd64.' }
                roles: { type: array, description: The host's roles in the cluster., items: { type: string } }
                auth:
                  type: object
                  description: How to log in over SSH.
                  properties:
                    user: { type: string, description: 'Default: root. Any other needs sudo.' }
                    port: { type: integer, description: 'Default: 22.' }
                    secret:
                      { type: string, description: 'A Secret with privateKey or password, and perhaps knownHosts.' }
                    password: { type: string, description: "It wins over the Secret's, and is also sudo's." }
                    privateKey: { type: string, description: It wins over the Secret's. }
                    privateKeyPath: { type: string, description: A key file inside the worker's --ssh-key-dir. }
                    timeout: { type: integer, format: int64, description: In nanoseconds. }
                containerManager:
                  type: object
                  description: The container runtime.
                  properties:
                    type: { type: string, description: slipway installs only containerd. }
                    version: { type: string, description: The version of containerd. }
                    criSocket:
                      { type: string, description: 'Without a version, the runtime that listens here is used.' }
                    crictlVersion: { type: string, description: The version of crictl. }
                    criDockerdVersion: { type: string, description: Not used. }
                repository:
                  type: object
                  description: The system's packages.
                  properties:
                    iso: { type: string, description: "none for the host's own sources, auto, or the name of an ISO." }
                    update: { type: boolean, description: Refresh the indexes first. }
                    packages:
                      {
                        type: array,
                        description: 'Those to install, in place of the usual ones.',
                        items: { type: string },
                      }
            status: { type: object, description: What was last seen., x-kubernetes-preserve-unknown-fields: true }
