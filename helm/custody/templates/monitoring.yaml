{{- $monitoring := .Values.monitoring }}
{{- $metadata := merge (include "custody.metadata" (list . "monitoring") | fromYaml) (dict "labels" $monitoring.labels) }}
{{- if $monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "custody.selector" (list . "") | nindent 6 }}
  podMetricsEndpoints:
    - {port: status, path: /metrics}
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- merge (deepCopy $metadata) (dict "labels" (dict "grafana_dashboard" "1")) | toYaml | nindent 2 }}
data: {{- dict "custody.json" (.Files.Get "files/dashboard.json") | toYaml | nindent 2 }}
{{- end }}
