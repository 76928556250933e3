{{/* Takes a component's name. `rekindle doctor` finds the parts by these. */}}
{{- define "rekindle.selector" -}}
app.kubernetes.io/name: rekindle
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "rekindle.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* Takes the root and the values of the controller or the node. Both must run before the start-up taint can go. */}}
{{- define "rekindle.placement" -}}
{{- $placement := merge (pick (last .) "nodeSelector" "tolerations" "affinity" "priorityClassName") (pick (first .).Values "imagePullSecrets") }}
{{- with (first .).Values.startupTaint }}
{{- $_ := set $placement "tolerations" (append ($placement.tolerations | default list) (dict "key" . "operator" "Exists")) }}
{{- end }}
{{- toYaml $placement }}
{{- end }}

{{/* The default is here too, because an earlier release's values, which --reuse-values keeps, lack it. */}}
{{- define "rekindle.classSelector" -}}
{{- if hasKey .Values "runtimeClass" }}{{ .Values.runtimeClass.nodeSelector | default "" }}{{ else }}rekindle.dev/ready=true{{ end }}
{{- end }}

{{/* Takes the path of the readiness probe. The generous limits keep a busy node from restarting anything. */}}
{{- define "rekindle.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: health}
  periodSeconds: 1
  timeoutSeconds: 5
  failureThreshold: 300
livenessProbe:
  httpGet: {path: /healthz, port: health}
  periodSeconds: 20
  timeoutSeconds: 10
  failureThreshold: 6
readinessProbe:
  httpGet: {path: {{ . }}, port: health}
  periodSeconds: 2
  timeoutSeconds: 5
{{- end }}

{{- define "rekindle.restricted" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{/* Takes the root, an API version, a kind and a name. It is "true" for an object that somebody else has made, which Helm would refuse to take. */}}
{{- define "rekindle.foreign" -}}
{{- $release := (index . 0).Release }}
{{- with lookup (index . 1) (index . 2) "" (index . 3) }}
{{- if ne (dig "metadata" "annotations" "meta.helm.sh/release-name" "" .) $release.Name }}true{{ end }}
{{- end }}
{{- end }}

{{/* Takes a dict: root, name, events, rules, args, and any localRules, which hold in the release's namespace. */}}
{{- define "rekindle.hook" -}}
{{- $namespace := .root.Release.Namespace }}
{{- $hook := dict "helm.sh/hook" .events "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $metadata := dict "name" .name "namespace" $namespace "annotations" $hook }}
{{- $roleMetadata := omit $metadata "namespace" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- toYaml $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- toYaml $roleMetadata | nindent 2 }}
rules: {{- toYaml .rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- toYaml $roleMetadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .name }}, namespace: {{ quote $namespace }}}
{{- if .localRules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- toYaml $metadata | nindent 2 }}
rules: {{- toYaml .localRules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .name }}}
subjects:
  - {kind: ServiceAccount, name: {{ .name }}, namespace: {{ quote $namespace }}}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata: {{- toYaml (mergeOverwrite (deepCopy $metadata) (dict "annotations" (dict "helm.sh/hook-weight" "1" "helm.sh/hook-output-log-policy" "hook-succeeded,hook-failed"))) | nindent 2 }}
spec:
  backoffLimit: 3
  template:
    metadata:
      labels: {{- include "rekindle.selector" "hook" | nindent 8 }}
    spec:
      serviceAccountName: {{ .name }}
      restartPolicy: Never
      {{- include "rekindle.placement" (list .root .root.Values.controller) | nindent 6 }}
      containers:
        - name: hook
          {{- include "rekindle.image" .root | nindent 10 }}
          command: [/rekindle/bin/rekindle, chart]
          args: {{ toJson .args }}
          ports:
            - {name: health, containerPort: 8081}
          resources: {{- toYaml .root.Values.controller.resources | nindent 12 }}
          {{- include "rekindle.probes" "/healthz" | nindent 10 }}
          {{- include "rekindle.restricted" . | nindent 10 }}
{{- end }}

{{/* The API version of MutatingAdmissionPolicy, or nothing where the cluster has none or the values turn it off. */}}
{{- define "rekindle.policyVersion" -}}
{{- if dig "namespaceLabel" "enabled" true .Values.AsMap }}
{{- if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy" }}admissionregistration.k8s.io/v1
{{- else if .Capabilities.APIVersions.Has "admissionregistration.k8s.io/v1beta1/MutatingAdmissionPolicy" }}admissionregistration.k8s.io/v1beta1
{{- end }}
{{- end }}
{{- end }}

{{/* The port of the nodes' metrics, or nothing without a ServiceMonitor. */}}
{{- define "rekindle.metricsPort" -}}
{{- if dig "monitoring" "serviceMonitor" false .Values.AsMap }}{{ dig "monitoring" "port" 9464 .Values.AsMap | int }}{{ end }}
{{- end }}
