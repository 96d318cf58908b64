apiVersion: v1
baseDomain: example.com
metadata:
  name: harbour
controlPlane:
  name: master
  architecture: ppc64le
  replicas: 3
platform:
  powervs:
    powervsResourceGroup: Default
    region: dal
    zone: dal10
publish: External
pullSecret: '{"auths":{"registry.example.com":{"auth":"bm90OnJlYWw="}}}'
sshKey: |
  ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOv5mvA01DGmTUAuPXPXzeFaIPCxsEO52WX9A3ZeBM2q example
