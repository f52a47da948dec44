# Deletes an opted-in StatefulSet's claims along with it, including those left by scaling down:
#
#   kubectl label statefulset NAME teardown.dev/delete-claims=true
#
# A step that deleted only the claims would never finish. Kubernetes keeps a claim while a Pod
# mounts it, and keeps the Pods until the StatefulSet has gone, which waits for the step. So the
# Pods go first. A terminating StatefulSet does not replace them.
#
# `kubectl delete --cascade=orphan` is meant to keep the Pods and their claims, so it is refused
# until you remove the label, or add the annotation that the refusal shows.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-teardown-statefulset
  labels:
    teardown.dev/aggregate-to-controller: "true"
  finalizers: # the role stays until this policy is gone
  - needed-by.teardown.dev/statefulset
rules:
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [kube-teardown-statefulset]
  verbs: [patch]
- apiGroups: [apps]
  resources: [statefulsets]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [pods, persistentvolumeclaims]
  verbs: [get, list, watch, delete]
---
apiVersion: teardown.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: statefulset
spec:
  subject:
    apiVersion: apps/v1
    kind: StatefulSet
    labelSelector:
      matchLabels: {teardown.dev/delete-claims: "true"}
  steps:
  - name: pods
    delete:
      objects:
      - apiVersion: v1
        kind: Pod
        where: object.metadata.?ownerReferences.orValue([]).exists(o, o.uid == subject.metadata.uid)
  # Pods that were orphaned before the controller could see it still need their claims.
  - name: orphans
    waitFor:
      objects:
      - apiVersion: v1
        kind: Pod
        where: >-
          object.metadata.?generateName.orValue('') == subject.metadata.name + '-' &&
          size(object.metadata.?ownerReferences.orValue([])) == 0
  # A claim is named TEMPLATE-STATEFULSET-ORDINAL, and has the labels of the selector.
  - name: claims
    delete:
      objects:
      - apiVersion: v1
        kind: PersistentVolumeClaim
        where: >-
          subject.spec.?volumeClaimTemplates.orValue([])
            .map(t, t.metadata.name + '-' + subject.metadata.name + '-')
            .exists(prefix, object.metadata.name.startsWith(prefix) &&
              object.metadata.name.substring(size(prefix)).matches('^[0-9]+$')) &&
          subject.spec.selector.?matchLabels.orValue({}).all(key,
            object.metadata.?labels[?key].orValue('') == subject.spec.selector.matchLabels[key])
      # A Pod that was being created as the StatefulSet was deleted can appear after the first step,
      # and would hold its claim for ever.
      - apiVersion: v1
        kind: Pod
        where: object.metadata.?ownerReferences.orValue([]).exists(o, o.uid == subject.metadata.uid)
