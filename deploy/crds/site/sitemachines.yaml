apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: sitemachines.slipway.dev
spec:
  group: slipway.dev
  names: { kind: SiteMachine, listKind: SiteMachineList, plural: sitemachines, singular: sitemachine }
  scope: Namespaced
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Site, type: string, jsonPath: .spec.site }
        - { name: Machine, type: string, jsonPath: .spec.machine.name }
        - { name: Phase, type: string, jsonPath: .status.phase }
        - { name: Version, type: string, jsonPath: .status.kubernetesVersion }
        - { name: Operation, type: string, jsonPath: .spec.operation.type }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Message, type: string, jsonPath: .status.outcome.message }
      schema:
        openAPIV3Schema:
          type: object
          description: The record of one machine of a Site. slipway writes it; edit the Site instead.
          required: [spec]
          properties:
            spec:
              type: object
              description: What the Site wants of the machine.
              required: [site, machine, kubernetesVersion, controlPlane]
              properties:
                site: { type: string, description: The name of the Site. }
                machine:
                  &entry {
                    type: object,
                    description: "The machine's entry in the Site, or its last one.",
                    x-kubernetes-preserve-unknown-fields: true,
                    required: [name, ssh],
                    properties:
                      {
                        name: { type: string, description: The name of the host and of the Node. },
                        ssh:
                          {
                            type: object,
                            description: How the host is reached.,
                            x-kubernetes-preserve-unknown-fields: true,
                            required: [address, secret],
                            properties:
                              {
                                address: { type: string, description: A host name or an IP address. },
                                secret: { type: string, description: The Secret with the login. },
                              },
                          },
                      },
                  }
                hosts:
                  type: object
                  description: How the host is set up.
                  x-kubernetes-preserve-unknown-fields: true
                hostsRevision: { type: string, description: A hash of all in hosts that shows on a host. }
                kubernetesVersion: { type: string, description: The version that a join or an upgrade installs. }
                controlPlane:
                  type: object
                  description: The way into the cluster.
                  x-kubernetes-preserve-unknown-fields: true
                takesPods:
                  { type: boolean, description: It joins the control plane without the taint that keeps pods away. }
                cluster: { type: string, description: "The UID of that cluster's namespace kube-system." }
                operation:
                  type: object
                  description: The operation that the Site has admitted.
                  required: [type, id, attempt]
                  properties:
                    type:
                      type: string
                      description: What is done.
                      enum: [PowerOn, Join, Recover, Upgrade, Reboot, Replace, Remove, Configure, Renew]
                    id: { type: string, description: Tells it from an earlier one of its type. }
                    attempt: { type: string, description: Changes with whatever earns it another try. }
                    turn: { type: boolean, description: The rollout has room for it. Until then it only checks. }
                    abandon: { type: boolean, description: The host is neither drained nor cleaned. }
                    overwrite: { type: boolean, description: What was changed by hand is put back. }
                    cancelled: { type: boolean, description: The machine is put back into service. }
                    drainTimeout: { type: string, description: How long its drain may take. }
                    approvedHostKey: { type: string, description: A host key that a person has approved. }
            status:
              type: object
              description: What the machine's run has found and done.
              properties:
                phase:
                  type: string
                  description: What has been done to the machine.
                  enum:
                    [Pending, Joining, Running, Draining, Upgrading, Renewing, Rebooting, Cleaning, Returning, Removed]
                outcome:
                  type: object
                  description: How the last operation stands.
                  properties:
                    state: { type: string, description: 'Working, Waiting, Retrying, Failed or Ready.' }
                    reason: { type: string, description: The cause in one word. }
                    message: { type: string, description: The cause. }
                    fix: { type: string, description: What to do. }
                    since: { type: string, description: When the state last changed. }
                    inputs: { type: string, description: A hash of what this is the outcome of. }
                conditions:
                  type: array
                  description: Settled is True when the last operation has ended well.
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
                      lastTransitionTime: { type: string, description: When the status changed., format: date-time }
                begun: { type: string, description: The ID of the operation that can no longer be cancelled. }
                hostKeys:
                  type: object
                  description: 'The trusted SSH host key, by address:port.'
                  additionalProperties: { type: string }
                offeredHostKey: { type: string, description: A host key that waits for approval. }
                host:
                  <<: *entry
                  description: The entry under which a host was claimed.
                machineId: { type: string, description: "The host's machine ID, once it has named this owner." }
                kubernetesVersion:
                  { type: string, description: The version that it has joined with or been upgraded to. }
                bootImage: { type: string, description: The boot image that was asked for when it last came up blank. }
                hostsRevision: { type: string, description: The one that it has joined with or been upgraded to. }
                changedByHand:
                  type: array
                  description: The files and programs that the last check found otherwise than slipway left them.
                  items: { type: string }
                member:
                  type: object
                  description: What was last seen running on a control-plane machine.
                  properties:
                    version: { type: string, description: The version of its API server. }
                    configuration: { type: string, description: A hash of what its manifests were made from. }
                    certificatesExpire: { type: string, description: When the first of its certificates expires. }
                    certificatesRenew: { type: string, description: When they are renewed unasked. }
                power:
                  type: object
                  description: The BMC's pinned certificate, a login that it has refused, and the last change of power.
                  x-kubernetes-preserve-unknown-fields: true
                savedNode:
                  type: object
                  description: The labels, taints and cordon that the Node gets back.
                  x-kubernetes-preserve-unknown-fields: true
                drain:
                  type: object
                  description: The drain under way.
                  properties:
                    since: { type: string, description: When it began. }
                    pods: { type: array, description: The UIDs of the pods that it found., items: { type: string } }
