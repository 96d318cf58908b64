# The machine is offered an image over the network, and is provisioned once it answers on SSH.
apiVersion: slipway.dev/v1alpha1
kind: Site
metadata: { name: edge-1, namespace: sites }
spec:
  controlPlane:
    kubeconfigSecret: { name: edge-1-admin, key: value }
    addons: { coreDNS: {}, kubeProxy: {} }
  kubernetesVersion: v1.34.3
  machines:
    - name: worker-1
      boot: { server: rack1-u12, image: ghcr.io/example/os:1.2, ignitionSecret: worker }
      ssh: { address: 10.0.0.12, secret: edge-1-ssh }
  rollout: { maxParallel: 10, maxFailed: 1 }
  catalogs:
    - { name: community, image: registry.example.com/catalog:v4.21 }
