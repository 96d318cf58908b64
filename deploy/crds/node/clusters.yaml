apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.cluster.x-k8s.io
spec:
  group: cluster.x-k8s.io
  names: { kind: Cluster, listKind: ClusterList, plural: clusters, singular: cluster }
  scope: Namespaced
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: { status: {} }
      schema:
        openAPIV3Schema:
          type: object
          description: Names the KKCluster, and can pause its hosts.
          properties:
            spec:
              type: object
              description: What is wanted.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                paused: { type: boolean, description: "While it is true, nothing is done to the cluster's hosts." }
                infrastructureRef:
                  { type: object, description: Names the KKCluster., x-kubernetes-preserve-unknown-fields: true }
            status: { type: object, description: What was last seen., x-kubernetes-preserve-unknown-fields: true }
