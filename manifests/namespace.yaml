apiVersion: v1
kind: Namespace
metadata:
  name: kube-teardown
  labels:
    app.kubernetes.io/name: kube-teardown
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
