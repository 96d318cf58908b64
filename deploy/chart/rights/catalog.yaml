cluster:
  - { apiGroups: [core.catalogd.io], resources: [catalogsources], verbs: [get, list, watch, patch] }
  - { apiGroups: [core.catalogd.io], resources: [catalogsources/status], verbs: [get, patch] }
  - {
      apiGroups: [core.catalogd.io],
      resources: [packages, bundlemetadata],
      verbs: [get, list, watch, create, patch, delete],
    }
  - { apiGroups: [''], resources: [events], verbs: [create] }
# In the namespace of the unpack Jobs, with --catalog-unpack job.
jobs:
  - { apiGroups: [batch], resources: [jobs], verbs: [get, list, create, delete] }
  - { apiGroups: [''], resources: [pods], verbs: [list] }
  - { apiGroups: [''], resources: [pods/exec], verbs: [get, create] }
  - { apiGroups: [''], resources: [secrets], verbs: [create, delete] }
