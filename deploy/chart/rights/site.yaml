cluster:
  - { apiGroups: [metal.ironcore.dev], resources: [servers], verbs: [get, list, create, patch, delete] }
  - { apiGroups: [''], resources: [namespaces], verbs: [get] }
namespaced:
  - { apiGroups: [slipway.dev], resources: [sites], verbs: [get, list, watch, patch] }
  - { apiGroups: [slipway.dev], resources: [sites/status], verbs: [get, patch] }
  - { apiGroups: [slipway.dev], resources: [sitemachines], verbs: [get, list, watch, create, update, delete] }
  - { apiGroups: [slipway.dev], resources: [sitemachines/status], verbs: [update] }
  - { apiGroups: [''], resources: [configmaps], verbs: [get, list, watch, delete] }
  - { apiGroups: [''], resources: [secrets], verbs: [get, list, watch, create, patch] }
  - { apiGroups: [''], resources: [events], verbs: [create] }
  - {
      apiGroups: [metal.ironcore.dev],
      resources: [serverbootconfigurations, serverclaims],
      verbs: [get, list, create, patch, delete],
    }
  - { apiGroups: [boot.ironcore.dev], resources: [ipxebootconfigs, httpbootconfigs], verbs: [get] }
  - { apiGroups: [boot.ironcore.dev], resources: [ipxebootconfigs/status, httpbootconfigs/status], verbs: [get, patch] }
  - { apiGroups: [kamaji.clastix.io], resources: [tenantcontrolplanes], verbs: [get] }
