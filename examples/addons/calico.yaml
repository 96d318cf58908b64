# A Site with Calico, which its operator installs. The pool must be the control plane's range for pods.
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
    - namespace: tigera-operator
      wait: true
      helm:
        repo: https://docs.tigera.io/calico/charts
        chart: tigera-operator
        version: v3.31.3
        release: calico
        values:
          installation:
            calicoNetwork:
              ipPools: [{ cidr: 10.244.0.0/16, encapsulation: VXLAN }]
