# A Site with Flannel. Its podCidr must be the control plane's, whose controller manager gives each Node a range.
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
    - namespace: kube-flannel
      wait: true
      helm:
        repo: https://flannel-io.github.io/flannel
        chart: flannel
        version: v0.28.9
        values: { podCidr: 10.244.0.0/16 }
