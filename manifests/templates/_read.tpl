{{/* (list $ path): the file's objects, moved to the release's namespace, as a JSON list. */}}
{{- define "kube-teardown.read" -}}
{{- $root := first . -}}
{{- $objects := list -}}
{{- range splitList "\n---\n" ($root.Files.Get (last .)) -}}
  {{- $object := fromYaml . -}}
  {{- range prepend ($object.subjects | default list) $object.metadata -}}
    {{- if .namespace }}{{ $_ := set . "namespace" $root.Release.Namespace }}{{ end -}}
  {{- end -}}
  {{- $objects = append $objects $object -}}
{{- end -}}
{{- toJson $objects -}}
{{- end -}}
