schema: olm.package
name: lighthouse
defaultChannel: stable
description: Warns of certificates that are about to expire.
---
schema: olm.channel
package: lighthouse
name: stable
entries:
  - name: lighthouse.v1.0.0
  - name: lighthouse.v1.1.0
    replaces: lighthouse.v1.0.0
---
schema: olm.bundle
package: lighthouse
name: lighthouse.v1.0.0
image: registry.example.com/lighthouse-bundle:v1.0.0
properties:
  - type: olm.package
    value: { packageName: lighthouse, version: 1.0.0 }
  - type: olm.gvk
    value: { group: harbour.example.com, kind: Beacon, version: v1 }
---
schema: olm.bundle
package: lighthouse
name: lighthouse.v1.1.0
image: registry.example.com/lighthouse-bundle:v1.1.0
properties:
  - type: olm.package
    value: { packageName: lighthouse, version: 1.1.0 }
  - type: olm.gvk
    value: { group: harbour.example.com, kind: Beacon, version: v1 }
---
schema: olm.deprecations
package: lighthouse
entries:
  - reference: { schema: olm.bundle, name: lighthouse.v1.0.0 }
    message: It misses wildcard certificates. Upgrade to 1.1.0.
