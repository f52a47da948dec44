# `kubectl apply -k manifests/monitoring`. It needs the Prometheus Operator's CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kube-teardown
resources:
- service-monitor.yaml
- alerts.yaml
configMapGenerator:
- name: kube-teardown-dashboard
  files: [kube-teardown.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels:
      app.kubernetes.io/name: kube-teardown
      grafana_dashboard: "1" # what Grafana's sidecar looks for
