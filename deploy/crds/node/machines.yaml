apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  names: { kind: Machine, listKind: MachineList, plural: machines, singular: machine }
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          description: Gives a host its Kubernetes version and bootstrap data.
          properties:
            spec:
              type: object
              description: What is wanted.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                version: { type: string, description: The Kubernetes version. }
                bootstrap:
                  {
                    type: object,
                    description: Names the Secret with the bootstrap data.,
                    x-kubernetes-preserve-unknown-fields: true,
                  }
            status: { type: object, description: What was last seen., x-kubernetes-preserve-unknown-fields: true }
