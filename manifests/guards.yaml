# These make `kubectl delete -k`, `kubectl delete -f` and `helm uninstall` harmless. Their finalizer
# keeps them in force through such a delete, so that running it twice is harmless too.
# `teardown uninstall` removes them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-teardown-keep-data
  labels:
    app.kubernetes.io/name: kube-teardown
  finalizers: [install.teardown.dev/guard]
spec:
  matchConstraints:
    objectSelector:
      matchLabels:
        app.kubernetes.io/name: kube-teardown
    resourceRules:
    - apiGroups: [apiextensions.k8s.io]
      apiVersions: ["*"]
      resources: [customresourcedefinitions]
      operations: [DELETE]
    - apiGroups: [""]
      apiVersions: ["*"]
      resources: [namespaces]
      operations: [DELETE]
  validations:
  - expression: oldObject.metadata.?annotations[?'teardown.dev/uninstalling'].hasValue()
    reason: Forbidden
    message: "deleting this could take your own objects with it. Run: teardown uninstall"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-teardown-keep-data
  labels:
    app.kubernetes.io/name: kube-teardown
  finalizers: [install.teardown.dev/guard]
spec:
  policyName: kube-teardown-keep-data
  validationActions: [Deny]
---
# Evaluated once for each TeardownPolicy, so it refuses nothing when there is none.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-teardown-keep-controller
  labels:
    app.kubernetes.io/name: kube-teardown
  finalizers: [install.teardown.dev/guard]
spec:
  failurePolicy: Ignore
  paramKind:
    apiVersion: teardown.dev/v1alpha1
    kind: TeardownPolicy
  matchConstraints:
    objectSelector:
      matchLabels:
        app.kubernetes.io/name: kube-teardown
    resourceRules:
    - apiGroups: ["", apps, rbac.authorization.k8s.io]
      apiVersions: ["*"]
      resources: [deployments, serviceaccounts, roles, rolebindings, clusterroles, clusterrolebindings]
      resourceNames: [kube-teardown, kube-teardown-base]
      operations: [DELETE]
  validations:
  - expression: >-
      oldObject.metadata.?annotations[?'teardown.dev/uninstalling'].hasValue()
      || (namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp))
    reason: Forbidden
    messageExpression: >-
      'without the controller, the subjects of TeardownPolicy ' + params.metadata.name
      + ' could not be deleted. Run: teardown uninstall'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-teardown-keep-controller
  labels:
    app.kubernetes.io/name: kube-teardown
  finalizers: [install.teardown.dev/guard]
spec:
  policyName: kube-teardown-keep-controller
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
# The same for each ResourceTracker.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kube-teardown-keep-trackers
  labels:
    app.kubernetes.io/name: kube-teardown
  finalizers: [install.teardown.dev/guard]
spec:
  failurePolicy: Ignore
  paramKind:
    apiVersion: teardown.dev/v1alpha1
    kind: ResourceTracker
  matchConstraints:
    objectSelector:
      matchLabels:
        app.kubernetes.io/name: kube-teardown
    resourceRules:
    - apiGroups: ["", apps, rbac.authorization.k8s.io]
      apiVersions: ["*"]
      resources: [deployments, serviceaccounts, roles, rolebindings, clusterroles, clusterrolebindings]
      resourceNames: [kube-teardown, kube-teardown-base]
      operations: [DELETE]
  validations:
  - expression: >-
      oldObject.metadata.?annotations[?'teardown.dev/uninstalling'].hasValue()
      || (namespaceObject != null && has(namespaceObject.metadata.deletionTimestamp))
    reason: Forbidden
    messageExpression: >-
      'without the controller, ResourceTracker ' + params.metadata.name
      + ' could not be deleted. Run: teardown uninstall'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kube-teardown-keep-trackers
  labels:
    app.kubernetes.io/name: kube-teardown
  finalizers: [install.teardown.dev/guard]
spec:
  policyName: kube-teardown-keep-trackers
  validationActions: [Deny]
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
