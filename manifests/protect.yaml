# Refuses the deletion of objects that are labelled teardown.dev/protected=true, and of the
# Namespaces, CRDs, owners and claims that `teardown protect` has marked as holding one. It needs no
# controller. `teardown protect` creates these objects if they are missing, and upgrades them.
# controller/graph/locks.py must judge as this rule does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-teardown-protect
  labels:
    app.kubernetes.io/name: kube-teardown
  finalizers: [install.teardown.dev/guard]
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: ["*"]
      apiVersions: ["*"]
      resources: ["*"]
      operations: [DELETE, UPDATE]
  variables:
  - name: target
    expression: "request.operation == 'DELETE' ? oldObject : object"
  # An update can start a deletion too, by requesting a BeforeDelete teardown.
  - name: deletes
    expression: >-
      request.operation == 'DELETE'
      || (object.metadata.?annotations[?'teardown.dev/requested'].orValue('') == oldObject.metadata.uid
      && oldObject.metadata.?annotations[?'teardown.dev/requested'].orValue('') != oldObject.metadata.uid)
  # The endpoint controllers copy a Service's labels to objects that they must be able to replace.
  - name: refusable
    expression: >-
      variables.deletes
      && !has(oldObject.metadata.deletionTimestamp)
      && !(request.resource.resource in ['endpoints', 'endpointslices'] && request.userInfo.username in [
      'system:kube-controller-manager',
      'system:serviceaccount:kube-system:endpoint-controller',
      'system:serviceaccount:kube-system:endpointslice-controller',
      'system:serviceaccount:kube-system:endpointslicemirroring-controller'])
  - name: resource
    expression: >-
      request.resource.resource + (request.resource.?group.orValue('') == '' ? '' : '.' + request.resource.group)
  - name: annotations
    expression: variables.target.metadata.?annotations.orValue({})
  # Operators copy labels too. So on an object with a controller owner, a label needs an annotation
  # with the object's own UID. Without one it stops only a direct DELETE, and on these kinds nothing.
  - name: isReplaceable
    expression: variables.resource in ['pods', 'replicasets.apps', 'jobs.batch']
  - name: labelIsEnough
    expression: >-
      !oldObject.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
      || (!variables.isReplaceable
      && (namespaceObject == null || !has(namespaceObject.metadata.deletionTimestamp))
      && !(request.userInfo.username in [
      'system:kube-controller-manager',
      'system:serviceaccount:kube-system:generic-garbage-collector',
      'system:serviceaccount:kube-system:namespace-controller']))
  # Release 0.1.0 wrote no such annotation, but it recorded each lock on the Namespace.
  - name: isRecorded
    expression: >-
      variables.isReplaceable && namespaceObject != null && has(namespaceObject.metadata.annotations)
      && namespaceObject.metadata.annotations.exists(key, key.startsWith('lock.teardown.dev/')
      && namespaceObject.metadata.annotations[key].startsWith(
      variables.resource + '/' + oldObject.metadata.namespace + '/' + oldObject.metadata.name + '/'))
  - name: arguments
    expression: >-
      variables.resource + ' ' + oldObject.metadata.name
      + (has(oldObject.metadata.namespace) ? ' -n ' + oldObject.metadata.namespace : '')
  - name: reason
    expression: variables.annotations[?'teardown.dev/protected-reason'].orValue('')
  - name: lockKeys
    expression: variables.annotations.filter(key, key.startsWith('lock.teardown.dev/'))
  # One of the protected objects below this one: its resource, namespace, name and reason.
  - name: lock
    expression: variables.annotations[variables.lockKeys[0]].split('/', 4)
  validations:
  # `teardown protect` sends this dry run to find out when this version of the rule is in force.
  - expression: >-
      !(request.operation == 'UPDATE' && request.?dryRun.orValue(false)
      && object.metadata.?annotations[?'teardown.dev/protection-probe-2'].hasValue())
    reason: Forbidden
    message: in force
  - expression: >-
      !(variables.refusable
      && variables.target.metadata.?labels[?'teardown.dev/protected'].orValue('') == 'true'
      && (variables.labelIsEnough
      || ('protected.teardown.dev/' + oldObject.metadata.uid) in variables.annotations
      || variables.isRecorded))
    reason: Forbidden
    message: "this object is protected. To lift that, run: teardown unprotect KIND NAME"
    messageExpression: >-
      'this ' + request.kind.kind + ' is protected'
      + (variables.reason == '' ? '' : ' (' + variables.reason.replace('\n', ' ') + ')')
      + '. To lift that, run: teardown unprotect ' + variables.arguments
  - expression: >-
      !(variables.refusable
      && variables.target.metadata.?labels[?'teardown.dev/holds-protected'].orValue('') == 'true'
      && (variables.labelIsEnough
      || ('holds-protected.teardown.dev/' + oldObject.metadata.uid) in variables.annotations))
    reason: Forbidden
    message: "this object is marked as holding a protected one. Run: teardown unprotect KIND NAME"
    messageExpression: >-
      'deleting this ' + request.kind.kind + ' would delete ' + variables.lock[0] + ' '
      + variables.lock[2] + ', which is protected'
      + (variables.lock[3] == '' ? '' : ' (' + variables.lock[3] + ')')
      + (size(variables.lockKeys) == 1 ? '' : ', and ' + string(size(variables.lockKeys) - 1) + ' more')
      + '. To lift that, run: teardown unprotect ' + variables.lock[0] + ' ' + variables.lock[2]
      + (variables.lock[1] == '' ? '' : ' -n ' + variables.lock[1])
---
# The selectors spare every other object the evaluation of the rule.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-teardown-protect
  labels:
    app.kubernetes.io/name: kube-teardown
  finalizers: [install.teardown.dev/guard]
spec:
  policyName: kube-teardown-protect
  validationActions: [Deny]
  matchResources:
    objectSelector:
      matchLabels:
        teardown.dev/protected: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-teardown-protect-holders
  labels:
    app.kubernetes.io/name: kube-teardown
  finalizers: [install.teardown.dev/guard]
spec:
  policyName: kube-teardown-protect
  validationActions: [Deny]
  matchResources:
    objectSelector:
      matchLabels:
        teardown.dev/holds-protected: "true"
