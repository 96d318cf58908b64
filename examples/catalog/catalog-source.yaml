# The image holds the folder beside this file, operators/. Replace REGISTRY with your registry's host.
apiVersion: core.catalogd.io/v1beta1
kind: CatalogSource
metadata:
  name: harbour
spec:
  image: REGISTRY/examples/harbour:latest
  pollingInterval: 10m
