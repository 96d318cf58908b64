namespaced:
  - {
      apiGroups: [infrastructure.cluster.x-k8s.io],
      resources: [ibmpowervsclusters, ibmpowervsimages, ibmpowervsmachines],
      verbs: [get, list],
    }
