# A Site without a control plane only boots its machines. This one makes the Server from the BMC's UUID, and switches it on.
apiVersion: v1
kind: Secret
metadata: { name: rack-1, namespace: default }
stringData: { username: admin, password: PASSWORD }
---
apiVersion: slipway.dev/v1alpha1
kind: Site
metadata: { name: rack-1, namespace: default }
spec:
  machines:
    - name: metal-1
      bmc: { address: ADDRESS, secret: rack-1 }
      boot: { image: REGISTRY/examples/os:1.0 }
      ssh: { address: metal-1.invalid, secret: rack-1 }
