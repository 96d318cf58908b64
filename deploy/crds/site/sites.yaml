apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sites.slipway.dev
spec:
  group: slipway.dev
  names: { kind: Site, listKind: SiteList, plural: sites, singular: site }
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: State, type: string, jsonPath: .status.state }
        - { name: Ready, type: string, jsonPath: .status.ready }
        - { name: Behind, type: integer, jsonPath: .status.behind }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, jsonPath: .status.message }
      schema:
        openAPIV3Schema:
          type: object
          description: A control plane, machines and what runs on them, brought up as one.
          required: [spec]
          properties:
            spec:
              type: object
              description: What is wanted.
              x-kubernetes-validations:
                - rule: has(self.controlPlane) || !(has(self.manifests) || has(self.catalogs))
                  message: manifests and catalogs need a controlPlane
                - rule: has(self.controlPlane) || !has(self.machines) || self.machines.all(m, has(m.boot))
                  message: a machine without boot needs a controlPlane to join
                - rule: >-
                    (has(self.controlPlane) && has(self.controlPlane.kubeadm)) || !has(self.machines)
                    || self.machines.all(m, !has(m.role) || m.role == 'worker')
                  message: the role control-plane needs controlPlane.kubeadm
                - rule: '!has(self.controlPlane) || !has(self.controlPlane.kubeadm) || has(self.kubernetesVersion)'
                  message: controlPlane.kubeadm needs a kubernetesVersion
                - rule: "!has(self.controlPlane) || !has(self.controlPlane.kubeadm) || self.deletionPolicy == 'Retain'"
                  message: slipway never removes the last member of a control plane, so deletionPolicy must be Retain
                - rule: >-
                    (has(self.controlPlane) && has(self.controlPlane.kubeadm))
                    == (has(oldSelf.controlPlane) && has(oldSelf.controlPlane.kubeadm))
                  message: controlPlane.kubeadm cannot be added to a Site or taken out of it; make another Site
              properties:
                controlPlane:
                  type: object
                  description: The cluster that machines join. Give one of kubeadm, kubeconfigSecret and tenantControlPlane.
                  x-kubernetes-validations:
                    - rule: '[has(self.kubeadm), has(self.kubeconfigSecret), has(self.tenantControlPlane)].exists_one(given, given)'
                      message: give one of kubeadm, kubeconfigSecret and tenantControlPlane
                    - rule: >-
                        !has(self.tenantControlPlane) || !(has(self.endpoint) || has(self.dialAddress) || has(self.podCidrs)
                        || has(self.serviceCidrs) || has(self.dnsServiceIPs) || has(self.clusterDomain) || has(self.cgroupDriver)
                        || has(self.kubeletPatches) || has(self.addons) || has(self.takeOver))
                      message: a TenantControlPlane has its own settings
                  properties:
                    kubeconfigSecret:
                      type: object
                      description: An administrator's kubeconfig, with its credentials embedded.
                      required: [name]
                      properties:
                        name: &name
                          type: string
                          description: The Secret's name.
                          maxLength: 253
                          x-kubernetes-validations: &nameRule
                            - rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                              message: must be a name such as edge-1
                              messageExpression: >-
                                '"' + self + '" must be a name such as edge-1, without a namespace: lower-case letters and digits, with - or . between them'
                        key: { type: string, description: The kubeconfig's key., default: value }
                    tenantControlPlane:
                      {
                        <<: *name,
                        description: 'The name of a TenantControlPlane, in place of every other field here.',
                      }
                    kubeadm:
                      type: object
                      description: slipway builds the control plane, on the machines whose role is control-plane.
                      properties:
                        imageRepository:
                          { type: string, description: 'Where its images come from. Default: registry.k8s.io.' }
                        certSANs:
                          type: array
                          description: More names and addresses for the API server's certificate.
                          items: { type: string }
                        clusterConfiguration:
                          type: object
                          description: Merged over slipway's ClusterConfiguration, in the field names of kubeadm's v1beta4.
                          x-kubernetes-preserve-unknown-fields: true
                        virtualIP:
                          type: boolean
                          description: keepalived floats the endpoint's address over those machines. Otherwise bring a balancer.
                        backup:
                          type: object
                          description: Backups of etcd with the cluster's keys, kept on each control-plane host.
                          properties:
                            every:
                              type: string
                              description: 'Such as 6h. Default: only before an upgrade.'
                              pattern: '^([0-9]+[hm])+$'
                            keep: { type: integer, minimum: 1, description: 'How many stay on each host. Default: 8.' }
                    takeOver:
                      type: boolean
                      description: "Replace kubeadm's settings and add-ons also where slipway did not make them. Default: false."
                    endpoint:
                      {
                        type: string,
                        description: "HOST[:PORT] at which nodes reach the API server. Default: the kubeconfig's.",
                      }
                    dialAddress:
                      {
                        type: string,
                        description: "HOST[:PORT] at which slipway reaches it. Default: the kubeconfig's.",
                      }
                    podCidrs:
                      &strings {
                        type: array,
                        description: 'One range, or one of each family. Default: 10.244.0.0/16.',
                        items: { type: string },
                      }
                    serviceCidrs:
                      { <<: *strings, description: 'One range, or one of each family. Default: 10.96.0.0/16.' }
                    dnsServiceIPs:
                      {
                        <<: *strings,
                        description: "The addresses of the cluster's DNS. Default: the tenth of each Service range.",
                      }
                    clusterDomain: { type: string, description: 'Default: cluster.local.' }
                    cgroupDriver:
                      {
                        type: string,
                        description: "The kubelets' cgroup driver. Default: systemd.",
                        enum: [systemd, cgroupfs],
                      }
                    kubeletPatches:
                      type: array
                      description: RFC 6902 operations on the kubelets' configuration.
                      items:
                        type: object
                        required: [op, path]
                        properties:
                          op:
                            {
                              type: string,
                              description: The operation.,
                              enum: [add, remove, replace, move, copy, test],
                            }
                          path: { type: string, description: 'Where it applies, as a JSON pointer.' }
                          from: { type: string, description: 'What move and copy take, as a JSON pointer.' }
                          value:
                            {
                              x-kubernetes-preserve-unknown-fields: true,
                              description: 'What add, replace and test take.',
                            }
                    addons:
                      type: object
                      description: One that is present, even as {}, is on.
                      properties:
                        coreDNS:
                          type: object
                          description: The cluster's DNS.
                          properties:
                            imageRepository:
                              { type: string, description: "Where its image comes from. Default: kubeadm's." }
                            imageTag: { type: string, description: "Its image's tag. Default: kubeadm's." }
                            corefile: { type: string, description: A Corefile in place of the usual one. }
                            keepCorefile: { type: boolean, description: Leave the Corefile in the cluster as it is. }
                        kubeProxy:
                          type: object
                          description: The proxy for Services.
                          properties:
                            imageRepository:
                              { type: string, description: "Where its image comes from. Default: kubeadm's." }
                            imageTag: { type: string, description: "Its image's tag. Default: kubeadm's." }
                kubernetesVersion:
                  type: string
                  x-kubernetes-validations:
                    - rule: self.matches('^v?[0-9]+[.][0-9]+[.][0-9]+([-+][A-Za-z0-9_.+-]+)?$')
                      message: must be a whole version, such as v1.34.3
                      messageExpression: >-
                        '"' + self + '" must be a whole version with three numbers, such as v1.34.3'
                  description: "A whole version, such as v1.34.3, for machines that join or are upgraded. Default: the control plane's."
                ssh:
                  type: object
                  description: Defaults for each machine's ssh.
                  properties:
                    port: &port { type: integer, minimum: 1, maximum: 65535, description: 'Default: 22.' }
                    user: &user { type: string, minLength: 1, description: 'Default: root. Any other needs sudo.' }
                    secret:
                      {
                        <<: *name,
                        description: 'The Secret with privateKey or password, and optionally passphrase, certificate and knownHosts.',
                      }
                    bastion: &bastion
                      type: object
                      description: A jump host, through which the machine is reached.
                      required: [address]
                      properties:
                        address:
                          {
                            type: string,
                            maxLength: 253,
                            pattern: '^[A-Za-z0-9.:-]+$',
                            description: A host name or an IP address alone.,
                          }
                        port: *port
                        user:
                          {
                            type: string,
                            minLength: 1,
                            description: "Default: the machine's. It needs no shell and no sudo.",
                          }
                        secret:
                          {
                            type: string,
                            maxLength: 253,
                            pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$',
                            description: "Its login and knownHosts. Default: the machine's Secret.",
                          }
                machines:
                  type: array
                  description: The hosts that become Nodes. One that leaves the list is removed after slipway approve.
                  maxItems: 1500
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, ssh]
                    x-kubernetes-validations:
                      - rule: "(has(self.role) ? self.role : 'worker') == (has(oldSelf.role) ? oldSelf.role : 'worker')"
                        message: a machine keeps its role; remove it, and add it again when it has gone
                      - rule: "!has(self.boot) || !has(self.role) || self.role == 'worker'"
                        message: a control-plane machine needs a disk, so it cannot have boot
                      - rule: '!has(self.boot) || has(self.boot.server) || has(self.bmc)'
                        message: boot needs a server, unless the machine has a bmc
                      - rule: '!has(self.bmc) || !has(self.boot) || !has(self.boot.claim) || !self.boot.claim'
                        message: give bmc or boot.claim, not both; metal-operator owns the BMC of a Server that is claimed
                      - rule: >-
                          !has(oldSelf.boot) || !has(oldSelf.boot.claim) || !oldSelf.boot.claim
                          || (has(self.boot) && has(self.boot.claim) && self.boot.claim && self.boot.server == oldSelf.boot.server)
                        message: a machine keeps its claim and that Server; remove it, and add it again when it has gone
                    properties:
                      role:
                        type: string
                        enum: [worker, control-plane]
                        description: 'Default: worker.'
                      name:
                        &shortName {
                          type: string,
                          description: The name of the host and of the Node.,
                          maxLength: 63,
                          x-kubernetes-validations: *nameRule,
                        }
                      ssh:
                        type: object
                        description: How the host is reached. What is left out comes from spec.ssh.
                        required: [address]
                        x-kubernetes-map-type: atomic
                        properties:
                          address:
                            type: string
                            description: A host name or an IP address alone.
                            maxLength: 253
                            x-kubernetes-validations:
                              - rule: self.matches('^[A-Za-z0-9.:-]+$')
                                message: must be a host name or an IP address
                                messageExpression: >-
                                  '"' + self + '" must be a host name or an IP address alone, without brackets or spaces; the user and the port go into ssh.user and ssh.port'
                          port: *port
                          user: *user
                          secret: { <<: *name, description: 'The Secret with the login. Default: that of spec.ssh.' }
                          bastion: *bastion
                      pool: { type: string, maxLength: 63, description: One of spec.pools. }
                      labels: &labels
                        type: object
                        description: Kept on the Node. Those that others set stay.
                        additionalProperties:
                          {
                            type: string,
                            maxLength: 63,
                            pattern: &labelValue '^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$',
                          }
                      taints: &taints
                        type: array
                        description: The Node has them from its first moment.
                        x-kubernetes-list-type: map
                        x-kubernetes-list-map-keys: [key, effect]
                        items:
                          type: object
                          required: [key, effect]
                          properties:
                            key: { type: string, description: A name such as gpu or example.com/gpu. }
                            value: { type: string, maxLength: 63, pattern: *labelValue, description: 'Default: none.' }
                            effect:
                              {
                                type: string,
                                enum: [NoSchedule, PreferNoSchedule, NoExecute],
                                description: What it does to pods that do not tolerate it.,
                              }
                      internalAddress: { type: string, description: "The Node's IP, if it is not the SSH address." }
                      boot:
                        type: object
                        description: Leave it out for a host that is already up.
                        required: [image]
                        x-kubernetes-map-type: atomic
                        properties:
                          server:
                            { <<: *name, description: "Its Server. Default: one that is made from its BMC's UUID." }
                          image: { type: string, description: The image of the operating system., minLength: 1 }
                          ignitionSecret: { <<: *name, description: The Secret with its Ignition data. }
                          claim:
                            type: boolean
                            description: 'Boot and switch it through a ServerClaim, where metal-operator runs. Default: false.'
                      bmc:
                        type: object
                        description: The Redfish service through which slipway switches the machine.
                        required: [address, secret]
                        x-kubernetes-map-type: atomic
                        properties:
                          address:
                            type: string
                            maxLength: 300
                            pattern: '^[^@]+$'
                            description: 'https://HOST[:PORT], with the path of a System if the BMC has several. No login.'
                          secret:
                            type: string
                            maxLength: 253
                            pattern: '^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$'
                            description: The Secret with username and password, and optionally ca.crt.
                          fingerprint:
                            type: string
                            pattern: '^([0-9A-Fa-f]{2}:?){32}$'
                            description: 'The SHA-256 of its certificate. Default: that of the first one seen.'
                hosts: &hosts
                  type: object
                  description: How every machine is set up. An edit marks machines as behind, until slipway upgrade.
                  properties:
                    files:
                      type: array
                      description: Written before anything is installed, and taken back when the host is cleaned.
                      maxItems: 100
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [path]
                      items:
                        type: object
                        required: [path]
                        properties:
                          path: { type: string, description: The whole path on the host. }
                          mode:
                            {
                              type: string,
                              description: 'In octal and in quotes. Default: "0644", or "0600" from a Secret.',
                            }
                          content: { type: string, description: 'The text itself. Give this, configMap or secret.' }
                          configMap: &keyRef
                            type: object
                            description: A ConfigMap's value.
                            required: [name, key]
                            properties:
                              name: { type: string, description: The object in the Site's namespace. }
                              key: { type: string, description: The key of the value. }
                          secret: { <<: *keyRef, description: A Secret's value. }
                    hooks:
                      type: object
                      description: Shell commands, each run once for an operation, as root. One that fails stops the machine.
                      properties:
                        beforeJoin: { <<: *strings, description: 'After the files, and before anything is installed.' }
                        afterJoin: { <<: *strings, description: When kubeadm has succeeded. }
                        beforeUpgrade: { <<: *strings, description: After the drain of an upgrade. }
                        afterUpgrade: { <<: *strings, description: Before the Node is uncordoned. }
                        beforeClean: { <<: *strings, description: After the drain of a removal or a replacement. }
                    kubeletArgs:
                      type: object
                      description: 'Flags of the kubelet without their dashes, such as max-pods: "250".'
                      additionalProperties: { type: string }
                    proxy:
                      type: object
                      description: For containerd, the kubelet, packages and hooks.
                      properties:
                        http: { type: string, description: The proxy's URL for plain requests. }
                        https: { type: string, description: The proxy's URL for TLS. }
                        noProxy:
                          {
                            <<: *strings,
                            description: "What is reached directly, beside the cluster's own ranges and names.",
                          }
                        secret: { type: string, description: A Secret with username and password. }
                    registries:
                      type: array
                      description: How containerd reaches registries.
                      maxItems: 100
                      x-kubernetes-list-type: map
                      x-kubernetes-list-map-keys: [host]
                      items:
                        type: object
                        required: [host]
                        properties:
                          host: { type: string, description: 'HOST[:PORT] as images name it, such as docker.io.' }
                          mirrors: { <<: *strings, description: 'URLs that are tried first, in order.' }
                          secret:
                            {
                              type: string,
                              description: 'A Secret with username and password, or ca.crt, or all three. It is for the mirrors, or for the host if there are none.',
                            }
                    selinux:
                      {
                        type: string,
                        enum: [Permissive],
                        description: 'Sets that mode, now and at boot. Default: it is left as it is.',
                      }
                    firewalld:
                      {
                        type: string,
                        enum: [Open],
                        description: "Opens Kubernetes' ports and ranges. Default: it is left as it is.",
                      }
                    ignoreChecks:
                      type: array
                      description: What the check before a join passes over.
                      items: { type: string, enum: [disk, clock, ports, programs, runtime, apiServer, machineId] }
                    sandboxImage: { type: string, description: The pause image of containerd. }
                    repository:
                      type: object
                      description: The system's packages.
                      properties:
                        {
                          iso:
                            {
                              type: string,
                              description: "Where they come from: none for the host's own sources, or auto or a file name for KubeKey's ISO. Default: none are installed.",
                            },
                          update: { type: boolean, description: Refresh the indexes first. },
                          packages: { <<: *strings, description: 'Those to install, in place of the usual ones.' },
                        }
                    containerManager:
                      type: object
                      description: The container runtime.
                      properties:
                        {
                          criSocket:
                            { type: string, description: 'Without a version, the runtime that listens here is used.' },
                          version: { type: string, description: The version of containerd. },
                          crictlVersion: { type: string, description: The version of crictl. },
                        }
                    registry:
                      type: object
                      description: Where images are pulled from.
                      properties:
                        registryMirrors: { <<: *strings, description: Mirrors of docker.io. }
                        insecureRegistries: { <<: *strings, description: Registries that are reached over plain HTTP. }
                        privateRegistry: { type: string, description: A registry from which the pause image comes. }
                        namespaceOverride: { type: string, description: The path under privateRegistry. }
                    component:
                      type: object
                      description: Where programs are downloaded from.
                      properties:
                        zone: { type: string, description: "With cn, KubeKey's mirror in China." }
                        host: { type: string, description: "The URL of a mirror. Default: each program's makers." }
                        overrides:
                          type: array
                          description: Single programs that come from elsewhere.
                          items:
                            type: object
                            properties:
                              id: { type: string, description: 'The program, such as kubelet.' }
                              arch: { type: string, description: 'The architecture, such as amd64.' }
                              version: { type: string, description: The program's version. }
                              url: { type: string, description: Where the file is. }
                              path: { type: string, description: The file's path on the mirror. }
                              checksum:
                                {
                                  type: object,
                                  description: The file's SHA-256.,
                                  properties:
                                    {
                                      value: { type: string, description: The checksum itself. },
                                      path: { type: string, description: The path of a file that holds it. },
                                    },
                                }
                pools:
                  type: object
                  description: By name, what groups of machines share. A machine wins over its pool, and a pool over the Site.
                  maxProperties: 100
                  additionalProperties:
                    type: object
                    properties:
                      labels: *labels
                      taints: *taints
                      hosts: { <<: *hosts, description: "Merged over the Site's." }
                manifests:
                  type: array
                  maxItems: 1000
                  description: What is installed in the new cluster, such as a network plugin, in this order.
                  items:
                    type: object
                    x-kubernetes-validations:
                      - rule: '(has(self.configMap) ? 1 : 0) + (has(self.url) ? 1 : 0) + (has(self.helm) ? 1 : 0) == 1'
                        message: give one of configMap, url and helm
                      - rule: has(self.url) == has(self.sha256)
                        message: a url needs its sha256, and nothing else has one
                    properties:
                      configMap:
                        <<: *name
                        description: A ConfigMap whose values are manifests, plain or gzipped.
                      url:
                        type: string
                        maxLength: 2048
                        description: Where a file of manifests is, plain or gzipped.
                      sha256:
                        type: string
                        pattern: '^[0-9a-fA-F]{64}$'
                        description: The checksum of the file at url, as sha256sum prints it.
                      helm:
                        type: object
                        description: A chart, which is installed as a Helm release.
                        required: [chart]
                        properties:
                          repo:
                            type: string
                            maxLength: 2048
                            description: The URL of a chart repository. Leave it out for an oci:// chart.
                          chart:
                            type: string
                            maxLength: 512
                            description: The chart's name in repo, or oci://REGISTRY/PATH.
                          version:
                            type: string
                            maxLength: 128
                            description: The exact version. An oci:// chart may have a tag or a digest instead.
                          release:
                            type: string
                            maxLength: 53
                            description: The release's name. By default it is the chart's.
                          values:
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                            description: The chart's values. They win over those of valuesSecret.
                          valuesSecret:
                            type: object
                            description: A Secret beside the Site that holds a file of values.
                            required: [name]
                            properties:
                              name: { <<: *name, description: The Secret's name. }
                              key: { type: string, default: values.yaml, description: The file's key. }
                      namespace:
                        type: string
                        maxLength: 63
                        pattern: '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$'
                        description: For the release, and for objects that name none. It is made if it is missing.
                      wait:
                        type: boolean
                        description: Hold the next entry until this one's workloads are ready.
                      prune:
                        type: boolean
                        description: Remove what leaves this entry, and all of it when it leaves the list.
                catalogs:
                  type: array
                  description: Operator catalogs to publish in the new cluster.
                  maxItems: 50
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [name]
                  items:
                    type: object
                    required: [name, image]
                    properties:
                      {
                        name: { <<: *shortName, description: The catalog's name there. },
                        image: { type: string, description: An image that holds a file-based catalog., minLength: 1 },
                      }
                rollout:
                  type: object
                  description: How fast machines are changed, and when a person is asked.
                  default: {}
                  properties:
                    maxParallel:
                      {
                        type: integer,
                        description: The most machines at work at once.,
                        minimum: 1,
                        maximum: 200,
                        default: 10,
                      }
                    maxFailed:
                      {
                        type: integer,
                        minimum: 0,
                        default: 1,
                        description: With more failed machines no further one starts.,
                      }
                    maxUnavailable:
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                        - rule: "type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]?|100)%$')"
                          message: must be a count from 1, without quotes, or a percentage such as 10%
                      description: 'The most machines out of service at once, those that are down included. Default: 1.'
                    upgrade:
                      type: string
                      enum: [Manual, Automatic]
                      description: 'With Automatic, a new version starts the upgrade. Default: Manual.'
                    drainTimeout:
                      type: string
                      maxLength: 32
                      x-kubernetes-validations:
                        - rule: self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h|d))+$') && self.matches('[1-9]')
                          message: must be a duration above zero, such as 30m
                      description: 'Past it, the machine goes back into service and the operation fails. Default: none.'
                    prune:
                      {
                        type: boolean,
                        default: false,
                        description: Remove machines that leave the list without waiting for approval.,
                      }
                deletionPolicy:
                  type: string
                  enum: [Retain, Delete]
                  default: Retain
                  description: Whether deleting the Site leaves its machines running, or drains and cleans them.
            status:
              type: object
              description: What was last seen.
              properties:
                state: { type: string, description: 'Working, Waiting, Retrying, Failed, Paused or Ready.' }
                message: { type: string, description: The state in words. }
                ready: { type: string, description: 'How many of the machines are Ready, such as 2/3.' }
                behind:
                  { type: integer, description: How many machines run something that the Site no longer asks for. }
                lastBackup: { type: string, description: When etcd was last backed up by the schedule. }
                outcome:
                  type: object
                  description: How the last pass ended.
                  properties:
                    <<: &told
                      state: { type: string, description: 'Such as Working, Waiting, Failed or Ready.' }
                      reason: { type: string, description: The cause in one word. }
                      message: { type: string, description: The cause. }
                      fix: { type: string, description: What to do. }
                      since: { type: string, description: When the state last changed. }
                    inputs: { type: string, description: A hash of what this is the outcome of. }
                controlPlane: &row
                  type: object
                  description: The control plane's row.
                  properties: { <<: *told, name: { type: string, description: The part's name. } }
                manifests: { type: array, description: A row for each entry of spec.manifests., items: *row }
                catalogs: { type: array, description: A row for each entry of spec.catalogs., items: *row }
                machines:
                  type: array
                  description: A row for each machine.
                  items:
                    type: object
                    properties:
                      {
                        <<: *told,
                        name: { type: string, description: The machine's name. },
                        phase: { type: string, description: What has been done to the machine. },
                        version: { type: string, description: Its kubelet's version. },
                        behind: { <<: *strings, description: What it runs that the Site no longer asks for. },
                        offeredHostKey: { type: string, description: A host key that waits for slipway approve. },
                        certificatesExpire: { type: string, description: When the first of a member's expires. },
                      }
                conditions:
                  type: array
                  description: The state, in the form that Kubernetes' tools read.
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: { type: string, description: The condition. }
                      status: { type: string, description: Whether it holds., enum: ['True', 'False', Unknown] }
                      reason: { type: string, description: The cause in one word. }
                      message: { type: string, description: 'The cause, and what to do.' }
                      observedGeneration:
                        { type: integer, description: The generation of the spec that this is about., format: int64 }
                      lastTransitionTime: { type: string, description: When the status changed., format: date-time }
