{{- if .Values.monitoring.enabled }}
{{- range $file := list "monitoring/service-monitor.yaml" "monitoring/alerts.yaml" }}
{{- range include "kube-teardown.read" (list $ $file) | fromJsonArray }}
{{- $_ := merge .metadata.labels $.Values.monitoring.labels }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kube-teardown-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: kube-teardown
    grafana_dashboard: "1"
data:
  kube-teardown.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
