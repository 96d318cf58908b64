namespaced:
  - { apiGroups: [infrastructure.cluster.x-k8s.io], resources: [kkinstances], verbs: [get, list, watch, patch] }
  - { apiGroups: [infrastructure.cluster.x-k8s.io], resources: [kkinstances/status], verbs: [get, patch] }
  - { apiGroups: [infrastructure.cluster.x-k8s.io], resources: [kkmachines, kkclusters], verbs: [get, list, watch] }
  - { apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, list, watch, patch] }
  - { apiGroups: [cluster.x-k8s.io], resources: [clusters], verbs: [get, list, watch] }
  - { apiGroups: [''], resources: [secrets], verbs: [get, list, watch] }
  - { apiGroups: [''], resources: [events], verbs: [create] }
