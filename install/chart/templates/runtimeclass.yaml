{{- if not (include "rekindle.foreign" (list . "node.k8s.io/v1" "RuntimeClass" "rekindle")) }}
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: rekindle
  {{- if .Values.disabled }}
  annotations:
    rekindle.dev/disabled: "true"
  {{- end }}
handler: rekindle
scheduling:
  nodeSelector:
    rekindle.dev/ready: "true"
{{- else if .Values.disabled }}
{{- fail "the RuntimeClass rekindle is not this release's, so disabled would do nothing; run: kubectl annotate runtimeclass rekindle rekindle.dev/disabled=true" }}
{{- end }}
