apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: ibmpowervsclusters.infrastructure.cluster.x-k8s.io
spec:
  group: infrastructure.cluster.x-k8s.io
  names:
    {
      kind: IBMPowerVSCluster,
      listKind: IBMPowerVSClusterList,
      plural: ibmpowervsclusters,
      singular: ibmpowervscluster,
    }
  scope: Namespaced
  versions:
    - name: v1beta2
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Ready, type: boolean, jsonPath: '.status.ready' }
      schema:
        openAPIV3Schema:
          type: object
          description: The fields that slipway reads. Where the Cluster API provider for IBM Cloud runs, use its own CRD.
          properties:
            spec:
              type: object
              description: What is wanted.
              x-kubernetes-preserve-unknown-fields: true
            status:
              type: object
              description: What was last seen.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                ready: { type: boolean, description: Whether the provider has finished it. }
                vpc:
                  {
                    type: object,
                    description: "The cluster's VPCs, by name.",
                    properties: { id: { type: string, description: The VPC's ID. } },
                  }
                loadBalancers:
                  type: object
                  description: The cluster's load balancers, by name.
                  additionalProperties:
                    type: object
                    properties:
                      {
                        id: { type: string, description: Its ID. },
                        hostname: { type: string, description: Its DNS name. },
                        state: { type: string, description: Its state in IBM Cloud. },
                      }
