apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: kube-teardown
  namespace: kube-teardown
  labels:
    app.kubernetes.io/name: kube-teardown
spec:
  jobLabel: app.kubernetes.io/name # every shard is in the job that the alerts name
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-teardown
  endpoints:
  - port: metrics
    interval: 30s
