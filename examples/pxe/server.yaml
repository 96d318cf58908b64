apiVersion: metal.ironcore.dev/v1alpha1
kind: Server
metadata:
  name: rack1-u12
spec:
  systemUUID: 4C4C4544-0042-3510-8052-B4C04F4E4B32
---
apiVersion: v1
kind: Secret
metadata:
  name: worker
  namespace: default
stringData:
  format: fcos
  ignition: |
    variant: fcos
    version: 1.4.0
    storage:
      files:
        - path: /etc/hostname
          mode: 0644
          contents:
            inline: worker-1
---
apiVersion: metal.ironcore.dev/v1alpha1
kind: ServerBootConfiguration
metadata:
  name: worker-1
  namespace: default
spec:
  serverRef: { name: rack1-u12 }
  image: REGISTRY/examples/os:1.0
  ignitionSecretRef: { name: worker }
