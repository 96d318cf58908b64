# One worker node. In a Cluster API installation its controllers make all of these but the SSH Secret and the
# KKCluster; docs/node.md shows how to link them by hand.
apiVersion: v1
kind: Secret
metadata: { name: lab-ssh, namespace: default }
stringData:
  password: replace-me # or privateKey; add knownHosts to check the host's key from the first connection on
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKCluster
metadata: { name: lab, namespace: default }
spec:
  nodes:
    auth: { user: admin, secret: lab-ssh }
    instances:
      - { name: worker-1, address: 192.0.2.12 }
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata: { name: lab, namespace: default }
spec:
  infrastructureRef: { apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: KKCluster, name: lab }
---
apiVersion: v1
kind: Secret
metadata: { name: worker-1-bootstrap, namespace: default }
stringData:
  value: |
    #cloud-config
    runcmd:
      # Replace this with what `kubeadm token create --print-join-command` prints.
      - kubeadm join 192.0.2.1:6443 --token abcdef.0123456789abcdef --discovery-token-ca-cert-hash sha256:0000
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata: { name: worker-1, namespace: default }
spec:
  clusterName: lab
  version: v1.34.3
  bootstrap: { dataSecretName: worker-1-bootstrap }
  infrastructureRef: { apiVersion: infrastructure.cluster.x-k8s.io/v1beta1, kind: KKMachine, name: worker-1 }
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKMachine
metadata: { name: worker-1, namespace: default }
spec: {}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: KKInstance
metadata:
  name: worker-1
  namespace: default
  labels: { cluster.x-k8s.io/cluster-name: lab }
spec:
  name: worker-1
  address: 192.0.2.12
  repository: { iso: none, update: true, packages: [socat, conntrack] }
