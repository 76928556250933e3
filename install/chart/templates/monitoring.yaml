{{- $labels := dig "monitoring" "labels" dict .Values.AsMap }}
{{- with $port := include "rekindle.metricsPort" . }}
{{- if not $.Values.node.enabled }}
{{- fail "monitoring.serviceMonitor finds the nodes by the DaemonSet's pods; set node.enabled, or scrape each node's metrics_address yourself" }}
{{- end }}
{{- if hasKey $.Values.node.settings "metrics_address" }}
{{- fail "monitoring.serviceMonitor sets metrics_address itself; remove that from node.settings, and set monitoring.port" }}
{{- end }}
# The daemon runs on the node and not in a pod. So this only finds the nodes, and the ServiceMonitor then asks those.
apiVersion: v1
kind: Service
metadata:
  name: rekindle-node
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "rekindle.selector" "node" | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "rekindle.selector" "node" | nindent 4 }}
  ports:
    - {name: metrics, port: {{ $port }}}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: rekindle-node
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rekindle.selector" "node" | nindent 6 }}
  endpoints:
    - port: metrics
      # The labels namespace, pod and container are those of the workloads.
      honorLabels: true
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_host_ip], regex: "([^:]+)", targetLabel: __address__, replacement: "${1}:{{ $port }}"}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_host_ip], regex: "(.*:.*)", targetLabel: __address__, replacement: "[${1}]:{{ $port }}"}
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        - {action: labeldrop, regex: "namespace|pod|container"}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: rekindle-controller
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "rekindle.selector" "controller" | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if dig "monitoring" "alerts" false .Values.AsMap }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: rekindle
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml $labels | nindent 4 }}
spec: {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if dig "monitoring" "dashboard" false .Values.AsMap }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: rekindle-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{- toYaml (merge (dict) $labels (dict "grafana_dashboard" "1")) | nindent 4 }}
data:
  rekindle.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
