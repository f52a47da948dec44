{{- /* The CRDs are templates, so that an upgrade upgrades them. `helm uninstall` keeps them. */ -}}
{{- range $file := list "crds.yaml" "guards.yaml" "rbac.yaml" }}
{{- range include "kube-teardown.read" (list $ $file) | fromJsonArray }}
{{- if ne $file "rbac.yaml" }}
{{- $_ := merge .metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
