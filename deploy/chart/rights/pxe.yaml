cluster:
  - { apiGroups: [metal.ironcore.dev], resources: [servers], verbs: [get, list, watch] }
namespaced:
  - { apiGroups: [metal.ironcore.dev], resources: [serverbootconfigurations], verbs: [get, list, watch, patch] }
  - { apiGroups: [metal.ironcore.dev], resources: [serverbootconfigurations/status], verbs: [get, patch] }
  # The OwnerReferencesPermissionEnforcement admission plug-in asks for this, and for delete below, to set an owner.
  - { apiGroups: [metal.ironcore.dev], resources: [serverbootconfigurations/finalizers], verbs: [update] }
  - {
      apiGroups: [boot.ironcore.dev],
      resources: [ipxebootconfigs, httpbootconfigs],
      verbs: [get, list, watch, create, patch, delete],
    }
  - { apiGroups: [boot.ironcore.dev], resources: [ipxebootconfigs/status, httpbootconfigs/status], verbs: [get, patch] }
  - { apiGroups: [''], resources: [secrets], verbs: [get, list, watch] }
  - { apiGroups: [''], resources: [events], verbs: [create] }
