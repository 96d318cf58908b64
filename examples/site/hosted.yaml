# The control plane is a TenantControlPlane in the same namespace. A worker must also run the tenant lifecycle.
apiVersion: slipway.dev/v1alpha1
kind: Site
metadata: { name: edge-1, namespace: sites }
spec:
  controlPlane: { tenantControlPlane: edge-1 }
  machines:
    - { name: worker-1, ssh: { address: 192.0.2.11, user: admin, secret: edge-1-ssh } }
