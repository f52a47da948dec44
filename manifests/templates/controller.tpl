{{- if and .Values.shards (not .Values.policySelector) }}
{{- fail "with shards, set policySelector too, or the main Deployment acts on their policies as well" }}
{{- end }}
{{- $selectors := dict "kube-teardown" .Values.policySelector }}
{{- range $shard, $selector := .Values.shards }}
{{- $_ := set $selectors (print "kube-teardown-" $shard) $selector }}
{{- end }}
{{- range $name, $selector := $selectors }}
{{- $objects := include "kube-teardown.read" (list $ "controller.yaml") }}
{{- $label := "\"teardown.dev/deployment\":" }}
{{- range $objects | replace (print $label (quote "kube-teardown")) (print $label (quote $name)) | fromJsonArray }}
{{- $_ := set .metadata "name" $name }}
{{- if eq .kind "Deployment" }}
{{- $_ := set .spec "replicas" $.Values.replicas }}
{{- $pod := .spec.template }}
{{- $container := first $pod.spec.containers }}
{{- $args := concat $container.args $.Values.args }}
{{- with $selector }}{{ $args = append $args (print "--policy-selector=" .) }}{{ end }}
{{- if or $.Values.snapshots.enabled $.Values.trash.ttl }}
{{- $args = append $args (print "--snapshot-namespace=" ($.Values.snapshots.namespace | default $.Release.Namespace)) }}
{{- end }}
{{- /* The trash is for the whole cluster, so no other shard runs it. */}}
{{- if and $.Values.trash.ttl (eq $name "kube-teardown") }}
{{- $args = concat $args (list (print "--trash=" $.Values.trash.ttl) (print "--trash-size=" $.Values.trash.size)) }}
{{- if $.Values.trash.volumes }}{{ $args = append $args "--trash-volumes" }}{{ end }}
{{- end }}
{{- $_ := set $container "args" $args }}
{{- with $.Values.image }}{{ $_ := set $container "image" . }}{{ end }}
{{- with $.Values.env }}{{ $_ := set $container "env" . }}{{ end }}
{{- /* `merge` keeps the labels that are there, on which the selectors depend. */}}
{{- $_ := merge $pod.metadata.labels ($.Values.podLabels | default dict) }}
{{- with $.Values.podAnnotations }}{{ $_ := set $pod.metadata "annotations" . }}{{ end }}
{{- $_ := mergeOverwrite $container.resources (deepCopy $.Values.resources) }}
{{- $_ := mergeOverwrite $pod.spec (deepCopy $.Values.podSpec) }}
{{- end }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
