{{- if and .Values.node.enabled .Values.node.removeOnUninstall }}
{{- $rule := dict "apiGroups" (list "apps") "resources" (list "daemonsets") "resourceNames" (list "rekindle-node") "verbs" (list "get" "update") }}
{{ include "rekindle.hook" (dict "root" . "name" "rekindle-remove-from-nodes" "events" "pre-delete" "scope" "" "rules" (list $rule) "args" (list "remove-from-nodes" "rekindle-node")) }}
{{- end }}
