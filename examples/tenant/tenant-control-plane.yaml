apiVersion: kamaji.clastix.io/v1alpha1
kind: TenantControlPlane
metadata:
  name: harbour
  namespace: default
  annotations:
    # Leave this out where Kamaji runs its own phases.
    slipway.dev/own-phases: 'true'
spec:
  controlPlane:
    service: { serviceType: ClusterIP }
  kubernetes:
    version: v1.34.3
    kubelet:
      configurationJSONPatches:
        - { op: replace, path: /maxPods, value: 200 }
  networkProfile:
    podCidr: 10.244.0.0/16
    serviceCidr: 10.96.0.0/16
  addons:
    coreDNS: {}
    kubeProxy: {}
