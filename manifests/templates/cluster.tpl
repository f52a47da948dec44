{{- /* The CRDs are templates, so that an upgrade upgrades them. `helm uninstall` keeps them. */ -}}
{{- range $file := list "crds.yaml" "guards.yaml" "orphan.yaml" "protect.yaml" "rbac.yaml" }}
{{- range include "kube-teardown.read" (list $ $file) | fromJsonArray }}
{{- if ne $file "rbac.yaml" }}
{{- $_ := merge .metadata (dict "annotations" (dict "helm.sh/resource-policy" "keep")) }}
{{- end }}
{{- /* `teardown protect` may have created its rule, and Helm refuses to take over an object. */ -}}
{{- $stored := dict }}
{{- if eq $file "protect.yaml" }}{{ $stored = lookup .apiVersion .kind "" .metadata.name }}{{ end }}
{{- if or (not $stored) (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $stored) }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
{{- end }}
