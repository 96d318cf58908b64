apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: kkclusters.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names: { kind: KKCluster, listKind: KKClusterList, plural: kkclusters, singular: kkcluster }
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          description: What a cluster's hosts share.
          properties:
            spec:
              type: object
              description: What is wanted.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                distribution: { type: string, description: Which Kubernetes is installed. }
                nodes:
                  {
                    type: object,
                    description: 'The default login, and the instances for /etc/hosts.',
                    x-kubernetes-preserve-unknown-fields: true,
                  }
                component:
                  {
                    type: object,
                    description: Where programs are downloaded from.,
                    x-kubernetes-preserve-unknown-fields: true,
                  }
                registry:
                  {
                    type: object,
                    description: Where images are pulled from.,
                    x-kubernetes-preserve-unknown-fields: true,
                  }
            status: { type: object, description: What was last seen., x-kubernetes-preserve-unknown-fields: true }
