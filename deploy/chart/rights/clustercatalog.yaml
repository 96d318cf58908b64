cluster:
  - { apiGroups: [olm.operatorframework.io], resources: [clustercatalogs], verbs: [get, list, watch, patch] }
  - { apiGroups: [olm.operatorframework.io], resources: [clustercatalogs/status], verbs: [get, patch] }
  - { apiGroups: [''], resources: [events], verbs: [create] }
