{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/ValidatingAdmissionPolicy" }}
{{- if not (include "rekindle.foreign" (list . "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicy" "rekindle-own-inventories")) }}
{{ .Files.Get "admission/own-inventories.yaml" }}
{{- end }}
{{- end }}
{{- $version := include "rekindle.policyVersion" . }}
{{- if and $version (not (include "rekindle.foreign" (list . "node.k8s.io/v1" "RuntimeClass" "rekindle-auto"))) }}
{{- $assign := and (dig "namespaceLabel" "assignRuntimeClass" true .Values.AsMap) (not .Values.node.defaultRuntime) }}
---
{{ .Files.Get "admission/namespace-label.yaml" | replace "admissionregistration.k8s.io/v1" $version | replace `assign: "true"` (printf `assign: "%t"` $assign) }}
{{- end }}
