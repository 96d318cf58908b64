# Needs the Secrets edge-1-admin and edge-1-ssh, and the ConfigMap network: see docs/site.md.
apiVersion: slipway.dev/v1alpha1
kind: Site
metadata: { name: edge-1, namespace: sites }
spec:
  controlPlane:
    kubeconfigSecret: { name: edge-1-admin }
    addons: { coreDNS: {}, kubeProxy: {} }
  machines:
    - { name: worker-1, ssh: { address: 192.0.2.11, secret: edge-1-ssh } }
    - { name: worker-2, ssh: { address: 192.0.2.12, secret: edge-1-ssh } }
  manifests:
    - { configMap: network }
