namespaced:
  - { apiGroups: [kamaji.clastix.io], resources: [tenantcontrolplanes], verbs: [get, list, watch, patch] }
  - { apiGroups: [kamaji.clastix.io], resources: [tenantcontrolplanes/status], verbs: [get, patch] }
  # Kubeconfigs are read one at a time. The watch, which notices a new or rotated one, asks for metadata only.
  - { apiGroups: [''], resources: [secrets], verbs: [get, list, watch] }
  - { apiGroups: [''], resources: [events], verbs: [create] }
