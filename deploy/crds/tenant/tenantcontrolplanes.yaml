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
              x-kubernetes-preserve-unknown-fields: true
              properties:
                controlPlane:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    ingress: &route
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        hostname: { type: string, description: 'The endpoint, with or without a port.' }
                    gateway: *route
                kubernetes:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    version: { type: string }
                    kubelet:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        cgroupfs: { type: string, enum: [systemd, cgroupfs] }
                        configurationJSONPatches:
                          type: array
                          description: RFC 6902 operations on the kubelets' configuration.
                          items:
                            type: object
                            required: [op, path]
                            properties:
                              op: { type: string, enum: [add, remove, replace, move, copy, test] }
                              path: { type: string }
                              from: { type: string }
                              value: { x-kubernetes-preserve-unknown-fields: true }
                networkProfile:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    advertiseAddress: { type: string }
                    clusterDomain: { type: string }
                    dnsServiceIPs: { type: array, maxItems: 8, items: { type: string } }
                    podCidr: { type: string }
                    podCidrs: { type: array, maxItems: 2, items: { type: string } }
                    serviceCidr: { type: string }
                    serviceCidrs: { type: array, maxItems: 2, items: { type: string } }
                addons:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    coreDNS: &addon
                      type: object
                      description: Present, even when empty, means on.
                      properties:
                        imageRepository: { type: string }
                        imageTag: { type: string }
                    kubeProxy: *addon
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                controlPlaneEndpoint: { type: string, description: 'HOST:PORT of the API server.' }
                kubeconfig:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    admin:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                      properties:
                        secretName: { type: string }
                kubernetesResources:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                  properties:
                    version:
                      type: object
                      properties:
                        status: { type: string, description: The work starts at Ready. }
                        version: { type: string, description: The version that runs. }
