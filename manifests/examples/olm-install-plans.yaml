# Optional, beside olm.yaml: an InstallPlan that lists only this version goes with it.
# One that also installed other versions stays.
#
# OLM's own finalizer leaves InstallPlans, so this policy guards the versions that have it too. An
# upgrade waits until the old version has gone, and so it waits whenever this controller is down.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-teardown-olm-install-plans
  labels:
    teardown.dev/aggregate-to-controller: "true"
  finalizers: # the role stays until this policy is gone
  - needed-by.teardown.dev/olm-install-plans
rules:
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [kube-teardown-olm-install-plans]
  verbs: [patch]
- apiGroups: [operators.coreos.com]
  resources: [clusterserviceversions]
  verbs: [get, list, watch, patch]
- apiGroups: [operators.coreos.com]
  resources: [installplans]
  verbs: [get, list, watch, delete]
---
apiVersion: teardown.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: olm-install-plans
spec:
  subject:
    apiVersion: operators.coreos.com/v1alpha1
    kind: ClusterServiceVersion
    labelSelector:
      matchExpressions:
      - {key: olm.copiedFrom, operator: DoesNotExist}
  steps:
  - name: install-plans
    delete:
      objects:
      - apiVersion: operators.coreos.com/v1alpha1
        kind: InstallPlan
        where: object.?spec.?clusterServiceVersionNames.orValue([]) == [subject.metadata.name]
