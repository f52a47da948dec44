# Operator Lifecycle Manager: a ClusterServiceVersion is namespaced, so the garbage collector
# cannot reach the cluster-scoped objects made for it. This policy removes them.
#
# An upgrade relabels those objects to the successor before it deletes the old version, so they
# are no longer selected, and stay. olm-install-plans.yaml adds the version's InstallPlan.
#
# OLM 0.27 and later remove the same four kinds with a finalizer of their own, and this policy
# leaves the versions that have it to OLM. A second finalizer would only add a way to stall: an
# upgrade waits until the old version has gone, and so would wait for this controller.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-teardown-olm
  labels:
    teardown.dev/aggregate-to-controller: "true"
  finalizers: # the role stays until this policy is gone
  - needed-by.teardown.dev/olm
rules:
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [kube-teardown-olm]
  verbs: [patch]
- apiGroups: [operators.coreos.com]
  resources: [clusterserviceversions]
  verbs: [get, list, watch, patch]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  verbs: [get, list, watch, delete]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterrolebindings, clusterroles]
  verbs: [get, list, watch, delete]
---
apiVersion: teardown.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: olm
spec:
  subject:
    apiVersion: operators.coreos.com/v1alpha1
    kind: ClusterServiceVersion
    labelSelector:
      matchExpressions:
      - {key: olm.copiedFrom, operator: DoesNotExist} # a copy owns nothing
    when: >-
      !('operators.coreos.com/csv-cleanup' in subject.metadata.?finalizers.orValue([]))
  steps:
  # Webhooks go first, because one whose operator has lost its rights would refuse other requests.
  - name: webhooks
    delete:
      objects:
      - apiVersion: admissionregistration.k8s.io/v1
        kind: MutatingWebhookConfiguration
        labelSelector: &owned
          matchLabels:
            olm.owner: ${subject.metadata.name}
            olm.owner.namespace: ${subject.metadata.namespace}
            olm.owner.kind: ClusterServiceVersion
      - apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingWebhookConfiguration
        labelSelector: *owned
  - name: bindings
    delete:
      objects:
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRoleBinding
        labelSelector: *owned
  - name: roles
    delete:
      objects:
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        labelSelector: *owned
