{{- if .Values.node.enabled }}
{{- $node := .Values.node }}
{{- $flags := list }}
{{- range $flag, $value := dict "runtime" $node.runtime "prefix" $node.prefix "containerd-config" $node.containerdConfig "containerd-unit" $node.containerdUnit "timeout" $node.timeout }}
{{- if $value }}{{ $flags = append $flags (printf "--%s=%s" $flag $value) }}{{ end }}
{{- end }}
{{- if kindIs "bool" $node.defaultRuntime }}{{ $flags = append $flags (printf "--default-runtime=%t" $node.defaultRuntime) }}{{ end }}
{{- $registry := .Values.registry }}
{{- $settings := deepCopy $node.settings }}
{{- if $registry.repository }}{{ $_ := set $settings "registry" $registry.repository }}{{ end }}
{{- range $key, $value := $settings }}
{{- $flags = append $flags (printf "--set=%s=%s" $key (toJson $value)) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rekindle-node
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "rekindle.selector" "node" | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rekindle.selector" "node" | nindent 6 }}
  updateStrategy:
    rollingUpdate: {maxUnavailable: {{ toJson $node.maxUnavailable }}}
  template:
    metadata:
      labels: {{- include "rekindle.selector" "node" | nindent 8 }}
    spec:
      # It enters the node's namespaces, and needs nothing of the API server.
      hostPID: true
      automountServiceAccountToken: false
      # Time to roll back a restart of containerd.
      terminationGracePeriodSeconds: 240
      {{- include "rekindle.placement" (list . $node) | nindent 6 }}
      containers:
        - name: installer
          {{- include "rekindle.image" . | nindent 10 }}
          command: [/rekindle/bin/rekindle, chart, agent]
          args:
            - "--"
            - --set=node_name=$(NODE_NAME)
            {{- with include "rekindle.metricsPort" . }}
            - "--set=metrics_address=[$(NODE_IP)]:{{ . }}"
            {{- end }}
            {{- range $flags }}
            - {{ replace "$" "$$" . | quote }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            {{- if include "rekindle.metricsPort" . }}
            - name: NODE_IP
              valueFrom: {fieldRef: {fieldPath: status.hostIP}}
            {{- end }}
          ports:
            - {name: health, containerPort: 8081}
          resources: {{- toYaml $node.resources | nindent 12 }}
          {{- include "rekindle.probes" "/readyz" | nindent 10 }}
          securityContext: {privileged: true, runAsUser: 0, runAsGroup: 0, readOnlyRootFilesystem: true}
      {{- if $registry.repository }}
          volumeMounts:
            - {name: registry, mountPath: /registry, readOnly: true}
      volumes:
        - name: registry
          projected:
            defaultMode: 0400
            sources:
              - secret: {name: {{ quote $registry.keysSecret }}, items: [{key: keys, path: keys}]}
              {{- with $registry.credentialsSecret }}
              - secret: {name: {{ quote . }}, items: [{key: .dockerconfigjson, path: config.json}]}
              {{- end }}
              {{- if $registry.ca }}
              - configMap: {name: rekindle-registry-ca}
              {{- end }}
      {{- end }}
{{- end }}
