{{- if .Values.registry.repository }}
{{- $existing := lookup "v1" "Secret" .Release.Namespace .Values.registry.keysSecret }}
{{- if and .Values.registry.createKeys (not $existing) }}
{{- /* Made once. After that it is `rekindle keys` that changes it, and an upgrade or a rollback leaves it alone. */}}
apiVersion: v1
kind: Secret
metadata:
  name: {{ quote .Values.registry.keysSecret }}
  namespace: {{ quote .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: hook-failed # in place of the default, which would replace keys
data:
  keys: {{ randBytes 32 | b64enc }}
{{- end }}
{{- with .Values.registry.ca }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rekindle-registry-ca
  namespace: {{ quote $.Release.Namespace }}
data:
  ca.crt: {{ quote . }}
{{- end }}
{{- end }}
