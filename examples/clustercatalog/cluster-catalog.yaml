# The image holds the folder ../catalog/operators. Replace REGISTRY with your registry's host.
apiVersion: olm.operatorframework.io/v1
kind: ClusterCatalog
metadata:
  name: harbour
spec:
  source:
    type: Image
    image:
      ref: REGISTRY/examples/harbour:latest
      pollIntervalMinutes: 10
