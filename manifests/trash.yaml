# The rights of `run --trash`, which kustomization.yaml leaves out. `teardown manifests --trash TTL`
# and the chart's `trash.ttl` add them. Read docs/security.md first: this reads every Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-teardown:trash
  labels:
    app.kubernetes.io/name: kube-teardown
    teardown.dev/aggregate-to-controller: "true"
rules:
- apiGroups: ["*"]
  resources: ["*"]
  verbs: [list, watch]
---
# Only with --trash-volumes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-teardown:trash-volumes
  labels:
    app.kubernetes.io/name: kube-teardown
    teardown.dev/aggregate-to-controller: "true"
rules:
- apiGroups: [""]
  resources: [persistentvolumes]
  verbs: [patch]
---
# In the --snapshot-namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kube-teardown:trash
  namespace: kube-teardown
  labels:
    app.kubernetes.io/name: kube-teardown
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, create, delete]
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [trash-checkpoint]
  verbs: [update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kube-teardown:trash
  namespace: kube-teardown
  labels:
    app.kubernetes.io/name: kube-teardown
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: kube-teardown:trash
subjects:
- kind: ServiceAccount
  name: kube-teardown
  namespace: kube-teardown
