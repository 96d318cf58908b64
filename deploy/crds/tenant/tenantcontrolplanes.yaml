apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: tenantcontrolplanes.kamaji.clastix.io
spec:
  group: kamaji.clastix.io
  names:
    kind: TenantControlPlane
    listKind: TenantControlPlaneList
    plural: tenantcontrolplanes
    singular: tenantcontrolplane
    shortNames: [tcp]
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Version, type: string, jsonPath: '.status.kubernetesResources.version.version' }
        - { name: Status, type: string, jsonPath: '.status.kubernetesResources.version.status' }
        - { name: Endpoint, type: string, jsonPath: '.status.controlPlaneEndpoint' }
        - { name: Age, type: date, jsonPath: '.metadata.creationTimestamp' }
      schema:
        openAPIV3Schema:
          type: object
          description: A hosted control plane. Only the fields that slipway uses are checked; Kamaji's others are kept.
          properties:
            spec:
              type: object
              description: What is wanted.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                controlPlane:
                  type: object
                  description: How the control plane is run and exposed.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    ingress: &route
                      type: object
                      description: The Ingress in front of the API server.
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        hostname: { type: string, description: 'The endpoint, with or without a port.' }
                    gateway: { <<: *route, description: The Gateway route in front of the API server. }
                kubernetes:
                  type: object
                  description: The cluster's Kubernetes.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    version: { type: string, description: The version that is asked for. }
                    kubelet:
                      type: object
                      description: The kubelets' configuration.
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        cgroupfs:
                          {
                            type: string,
                            description: "The kubelets' cgroup driver. Default: systemd.",
                            enum: [systemd, cgroupfs],
                          }
                        configurationJSONPatches:
                          type: array
                          description: RFC 6902 operations on the kubelets' configuration.
                          items:
                            type: object
                            required: [op, path]
                            properties:
                              op:
                                {
                                  type: string,
                                  description: The operation.,
                                  enum: [add, remove, replace, move, copy, test],
                                }
                              path: { type: string, description: 'Where it applies, as a JSON pointer.' }
                              from: { type: string, description: 'What move and copy take, as a JSON pointer.' }
                              value:
                                {
                                  x-kubernetes-preserve-unknown-fields: true,
                                  description: 'What add, replace and test take.',
                                }
                networkProfile:
                  type: object
                  description: The cluster's addresses and ranges.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    advertiseAddress: { type: string, description: The address at which nodes reach the API server. }
                    clusterDomain: { type: string, description: 'Default: cluster.local.' }
                    dnsServiceIPs:
                      {
                        type: array,
                        description: "The addresses of the cluster's DNS. Default: the tenth of each Service range.",
                        maxItems: 8,
                        items: { type: string },
                      }
                    podCidr: { type: string, description: "The pods' range, if there is no podCidrs." }
                    podCidrs:
                      {
                        type: array,
                        description: 'One range, or one of each family. Default: 10.244.0.0/16.',
                        maxItems: 2,
                        items: { type: string },
                      }
                    serviceCidr: { type: string, description: "The Services' range, if there is no serviceCidrs." }
                    serviceCidrs:
                      {
                        type: array,
                        description: 'One range, or one of each family. Default: 10.96.0.0/16.',
                        maxItems: 2,
                        items: { type: string },
                      }
                addons:
                  type: object
                  description: One that is present, even as {}, is on.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    coreDNS: &addon
                      type: object
                      description: Present, even when empty, means on.
                      properties:
                        imageRepository:
                          { type: string, description: "Where its image comes from. Default: kubeadm's." }
                        imageTag: { type: string, description: "Its image's tag. Default: kubeadm's." }
                    kubeProxy: *addon
            status:
              type: object
              description: What was last seen.
              x-kubernetes-preserve-unknown-fields: true
              properties:
                controlPlaneEndpoint: { type: string, description: 'HOST:PORT of the API server.' }
                kubeconfig:
                  type: object
                  description: The control plane's kubeconfigs.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    admin:
                      type: object
                      description: The administrator's.
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        secretName: { type: string, description: 'Its Secret, in the same namespace.' }
                kubernetesResources:
                  type: object
                  description: What runs the control plane.
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    version:
                      type: object
                      description: The version that runs, and whether it is ready.
                      properties:
                        status: { type: string, description: The work starts at Ready. }
                        version: { type: string, description: The version that runs. }
