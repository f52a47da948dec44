{{- if .Values.trash.ttl }}
{{- range include "kube-teardown.read" (list $ "trash.yaml") | fromJsonArray }}
{{- if and .metadata.namespace $.Values.snapshots.namespace }}
{{- $_ := set .metadata "namespace" $.Values.snapshots.namespace }}
{{- end }}
{{- if or $.Values.trash.volumes (ne .metadata.name "kube-teardown:trash-volumes") }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- else if .Values.trash.volumes }}
{{- fail "trash.volumes needs trash.ttl, which says for how long a volume is kept" }}
{{- end }}
