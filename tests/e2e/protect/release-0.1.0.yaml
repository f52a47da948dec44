# As stored after this command of release 0.1.0 (commit 824373f), without the server's own metadata:
#   teardown protect pvc/data pod/db -n stored --reason 'the only copy'
kind: ValidatingAdmissionPolicy
apiVersion: admissionregistration.k8s.io/v1
metadata:
  name: kube-teardown-protect
  labels:
    app.kubernetes.io/name: kube-teardown
spec:
  matchConstraints:
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - operations:
      - DELETE
      - UPDATE
      apiGroups:
      - '*'
      apiVersions:
      - '*'
      resources:
      - '*'
      scope: '*'
    matchPolicy: Equivalent
  validations:
  - expression: '!(request.operation == ''UPDATE'' && request.?dryRun.orValue(false) && object.metadata.?annotations[?''teardown.dev/protection-probe''].hasValue())'
    message: in force
    reason: Forbidden
  - expression: '!(variables.refusable && variables.target.metadata.?labels[?''teardown.dev/protected''].orValue('''') ==
      ''true'')'
    message: 'this object is protected. To lift that, run: teardown unprotect KIND NAME'
    reason: Forbidden
    messageExpression: '''this '' + request.kind.kind + '' is protected'' + (variables.reason == '''' ? '''' : '' ('' + variables.reason.replace(''\n'',
      '' '') + '')'') + ''. To lift that, run: teardown unprotect '' + variables.arguments'
  - expression: '!(variables.refusable && variables.target.metadata.?labels[?''teardown.dev/holds-protected''].orValue('''')
      == ''true'')'
    message: 'this object is marked as holding a protected one. Run: teardown unprotect KIND NAME'
    reason: Forbidden
    messageExpression: '''deleting this '' + request.kind.kind + '' would delete '' + variables.lock[0] + '' '' + variables.lock[2]
      + '', which is protected'' + (variables.lock[3] == '''' ? '''' : '' ('' + variables.lock[3] + '')'') + (size(variables.lockKeys)
      == 1 ? '''' : '', and '' + string(size(variables.lockKeys) - 1) + '' more'') + ''. To lift that, run: teardown unprotect
      '' + variables.lock[0] + '' '' + variables.lock[2] + (variables.lock[1] == '''' ? '''' : '' -n '' + variables.lock[1])'
  failurePolicy: Fail
  variables:
  - name: target
    expression: 'request.operation == ''DELETE'' ? oldObject : object'
  - name: deletes
    expression: request.operation == 'DELETE' || (object.metadata.?annotations[?'teardown.dev/requested'].orValue('') == oldObject.metadata.uid
      && oldObject.metadata.?annotations[?'teardown.dev/requested'].orValue('') != oldObject.metadata.uid)
  - name: refusable
    expression: variables.deletes && !has(oldObject.metadata.deletionTimestamp) && (namespaceObject == null || !has(namespaceObject.metadata.deletionTimestamp))
      && !(request.userInfo.username in [ 'system:kube-controller-manager', 'system:serviceaccount:kube-system:generic-garbage-collector',
      'system:serviceaccount:kube-system:namespace-controller', 'system:serviceaccount:kube-system:endpoint-controller', 'system:serviceaccount:kube-system:endpointslice-controller',
      'system:serviceaccount:kube-system:endpointslicemirroring-controller'])
  - name: arguments
    expression: 'request.resource.resource + (request.resource.?group.orValue('''') == '''' ? '''' : ''.'' + request.resource.group)
      + '' '' + oldObject.metadata.name + (has(oldObject.metadata.namespace) ? '' -n '' + oldObject.metadata.namespace : '''')'
  - name: reason
    expression: variables.target.metadata.?annotations[?'teardown.dev/protected-reason'].orValue('')
  - name: lockKeys
    expression: variables.target.metadata.?annotations.orValue({}).filter(key, key.startsWith('lock.teardown.dev/'))
  - name: lock
    expression: variables.target.metadata.annotations[variables.lockKeys[0]].split('/', 4)
---
kind: ValidatingAdmissionPolicyBinding
apiVersion: admissionregistration.k8s.io/v1
metadata:
  name: kube-teardown-protect
  labels:
    app.kubernetes.io/name: kube-teardown
spec:
  policyName: kube-teardown-protect
  matchResources:
    namespaceSelector: {}
    objectSelector:
      matchLabels:
        teardown.dev/protected: 'true'
    matchPolicy: Equivalent
  validationActions:
  - Deny
---
kind: ValidatingAdmissionPolicyBinding
apiVersion: admissionregistration.k8s.io/v1
metadata:
  name: kube-teardown-protect-holders
  labels:
    app.kubernetes.io/name: kube-teardown
spec:
  policyName: kube-teardown-protect
  matchResources:
    namespaceSelector: {}
    objectSelector:
      matchLabels:
        teardown.dev/holds-protected: 'true'
    matchPolicy: Equivalent
  validationActions:
  - Deny
---
kind: Namespace
apiVersion: v1
metadata:
  name: stored
  labels:
    kubernetes.io/metadata.name: stored
    teardown.dev/holds-protected: 'true'
  annotations:
    lock.teardown.dev/054c9095fdf48d11: persistentvolumeclaims/stored/data/the only copy
    lock.teardown.dev/92bbcc4aaab877df: pods/stored/db/the only copy
spec:
  finalizers:
  - kubernetes
---
kind: ConfigMap
apiVersion: v1
metadata:
  name: app
  namespace: stored
  labels:
    teardown.dev/holds-protected: 'true'
  annotations:
    lock.teardown.dev/054c9095fdf48d11: persistentvolumeclaims/stored/data/the only copy
    lock.teardown.dev/92bbcc4aaab877df: pods/stored/db/the only copy
---
kind: PersistentVolumeClaim
apiVersion: v1
metadata:
  name: data
  namespace: stored
  labels:
    teardown.dev/protected: 'true'
  annotations:
    teardown.dev/protected-reason: the only copy
  ownerReferences:
  - apiVersion: v1
    kind: ConfigMap
    name: app
    uid: 6f7a0cbb-ce77-4f8d-96be-accf013ebe1a
    controller: true
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 1Gi
  volumeMode: Filesystem
---
kind: Pod
apiVersion: v1
metadata:
  name: db
  namespace: stored
  labels:
    teardown.dev/protected: 'true'
  annotations:
    teardown.dev/protected-reason: the only copy
  ownerReferences:
  - apiVersion: v1
    kind: ConfigMap
    name: app
    uid: 6f7a0cbb-ce77-4f8d-96be-accf013ebe1a
    controller: true
spec:
  containers:
  - name: main
    image: none
