# A Site with Cilium. Its default pool is all of 10.0.0.0/8, so it is given the control plane's range for pods.
apiVersion: slipway.dev/v1alpha1
kind: Site
metadata: { name: edge-1, namespace: sites }
spec:
  controlPlane:
    kubeconfigSecret: { name: edge-1-admin }
    podCidrs: [10.244.0.0/16]
    addons: { coreDNS: {}, kubeProxy: {} }
  machines:
    - { name: worker-1, ssh: { address: 192.0.2.11, secret: edge-1-ssh } }
  manifests:
    - namespace: kube-system
      wait: true
      helm:
        repo: https://helm.cilium.io
        chart: cilium
        version: 1.18.0
        values:
          ipam: { operator: { clusterPoolIPv4PodCIDRList: [10.244.0.0/16] } }
          # Two would need two machines to become ready.
          operator: { replicas: 1 }
