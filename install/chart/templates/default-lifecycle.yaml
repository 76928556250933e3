{{- /* Helm waits for what is under crds/ to be Established before it creates anything else. */}}
{{- $served := .Capabilities.APIVersions.Has "rekindle.dev/v1alpha1/ClusterLifecycle" }}
{{- if not (and $served (include "rekindle.foreign" (list . "rekindle.dev/v1alpha1" "ClusterLifecycle" "default"))) }}
apiVersion: rekindle.dev/v1alpha1
kind: ClusterLifecycle
metadata:
  name: default
  annotations:
    # Automatic snapshots fit only under the lifecycle that they were made under.
    helm.sh/resource-policy: keep
spec: {{- toYaml .Values.defaultLifecycle | nindent 2 }}
{{- else if .Values.defaultLifecycle }}
{{- fail "the ClusterLifecycle default is not this release's, so defaultLifecycle would do nothing; edit it with kubectl, or delete it" }}
{{- end }}
