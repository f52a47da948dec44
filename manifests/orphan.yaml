# Refuses `kubectl delete --cascade=orphan` of a subject whose policy has `onOrphan: Deny`, which is
# the default. Whoever orphans means to keep the dependents, and the policy's steps would delete
# them. The controller sets the label together with its finalizer.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-teardown-orphan
  labels:
    app.kubernetes.io/name: kube-teardown
  finalizers: [install.teardown.dev/guard]
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchLabels:
        teardown.dev/deny-orphan: "true"
    resourceRules:
    - apiGroups: ["*"]
      apiVersions: ["*"]
      resources: ["*"]
      operations: [DELETE]
  matchConditions:
  - name: asks-to-orphan
    expression: >-
      request.options.?propagationPolicy.orValue('') == 'Orphan'
      || request.options.?orphanDependents.orValue(false)
  # An operator may have copied the label to an object that no policy guards.
  - name: is-guarded
    expression: oldObject.metadata.?finalizers.orValue([]).exists(each, each.startsWith('teardown.dev/'))
  # clusterctl deletes what it has moved to another cluster, and no step runs for that.
  - name: has-not-opted-out
    expression: >-
      oldObject.metadata.?annotations[?'teardown.dev/orphan'].orValue('') != oldObject.metadata.uid
      && !oldObject.metadata.?annotations[?'clusterctl.cluster.x-k8s.io/delete-for-move'].hasValue()
  # The garbage collector could not act on a refusal. The controller holds such a subject instead.
  - name: is-not-the-garbage-collector
    expression: >-
      !(request.userInfo.username in [
      'system:kube-controller-manager',
      'system:serviceaccount:kube-system:generic-garbage-collector'])
  validations:
  - expression: "false"
    reason: Forbidden
    message: --cascade=orphan does not stop the steps of this object's TeardownPolicy
    messageExpression: >-
      '--cascade=orphan does not stop the steps of a TeardownPolicy. To delete this '
      + request.kind.kind + ' without them, first run: kubectl annotate --overwrite '
      + request.resource.resource + (request.resource.?group.orValue('') == '' ? '' : '.' + request.resource.group)
      + ' ' + oldObject.metadata.name
      + (has(oldObject.metadata.namespace) ? ' -n ' + oldObject.metadata.namespace : '')
      + ' teardown.dev/orphan=' + oldObject.metadata.uid
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-teardown-orphan
  labels:
    app.kubernetes.io/name: kube-teardown
  finalizers: [install.teardown.dev/guard]
spec:
  policyName: kube-teardown-orphan
  validationActions: [Deny]
