{{- /* Helm creates the CRDs that are missing, and never changes or deletes one. */}}
{{- $outdated := false }}
{{- $names := list }}
{{- range $path, $_ := .Files.Glob "crds/*.yaml" }}
{{- $wanted := $.Files.Get $path | fromYaml }}
{{- $names = append $names $wanted.metadata.name }}
{{- with lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" $wanted.metadata.name }}
{{- $outdated = or $outdated (ne (toJson .spec.versions) (toJson $wanted.spec.versions)) }}
{{- end }}
{{- end }}
{{- if $outdated }}
{{- $rule := dict "apiGroups" (list "apiextensions.k8s.io") "resources" (list "customresourcedefinitions") "resourceNames" $names "verbs" (list "create" "patch") }}
{{ include "rekindle.hook" (dict "root" . "name" "rekindle-update-crds" "events" "pre-install,pre-upgrade" "rules" (list $rule) "args" (list "update-crds")) }}
{{- end }}
