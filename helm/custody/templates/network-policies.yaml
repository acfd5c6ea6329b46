{{- if .Values.networkPolicy.enabled }}
{{- $egress := .Values.networkPolicy.egress }}
{{- $fleet := include "custody.fleet" . | fromYaml }}
{{- $stores := include "custody.stores" . | fromYaml }}

{{- /* The rules of each component. */}}
{{- $policies := dict }}
{{- $commands := .Values.console.enabled | ternary (list "doctor" "console") (list "doctor") }}
{{- $clients := list }}
{{- range .Values.clients }}
  {{- $namespace := dict "kubernetes.io/metadata.name" (.namespace | default $.Release.Namespace) }}
  {{- $clients = append $clients (dict "namespaceSelector" (dict "matchLabels" $namespace) "podSelector" (dict "matchLabels" .podLabels)) }}
{{- end }}

{{- range $service, $needs := $fleet }}
  {{- range .calls }}{{ include "custody.allowCall" (list $ $policies $service . 8443) }}{{ end }}
  {{- range $commands }}{{ include "custody.allowCall" (list $ $policies . $service 8443) }}{{ end }}
  {{- range .stores }}
    {{- if or (eq . "database") (get $stores .).url }}{{ include "custody.allowStore" (list $ $policies $service .) }}{{ end }}
  {{- end }}
  {{- include "custody.allowStore" (list $ $policies (print "migrate-" $service) "database") }}
  {{- if $.Values.monitoring.otlpUrl }}{{ include "custody.allow" (list $policies $service "egress" $egress.collector) }}{{ end }}
  {{- /* A rule with no peers would admit everyone. */}}
  {{- with $clients }}
    {{- include "custody.allow" (list $policies $service "ingress" (list (dict "from" . "ports" (list (dict "port" 8443))))) }}
  {{- end }}
  {{- with $.Values.networkPolicy.scrapers }}
    {{- include "custody.allow" (list $policies $service "ingress" (list (dict "from" . "ports" (list (dict "port" 9090))))) }}
  {{- end }}
{{- end }}
{{- if .Values.cleanUp.schedule }}{{ include "custody.allowCall" (list $ $policies "clean-up" "journal" 8443) }}{{ end }}
{{- include "custody.allow" (list $policies "credential-broker" "egress" $egress.outside) }}
{{- if .Values.evaluation.enabled }}
  {{- /* No selector names the API server. These are its ports in the common distributions. */}}
  {{- $ports := list (dict "port" 443) (dict "port" 6443) (dict "port" 8443) (dict "port" 16443) }}
  {{- include "custody.allow" (list $policies "secrets" "egress" (list (dict "ports" $ports))) }}
{{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "custody.metadata" (list . "default-deny") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "custody.selector" (list . "") | nindent 6 }}
  policyTypes: [Ingress, Egress]
  egress: {{- toYaml $egress.dns | nindent 4 }}
{{- range $component, $rules := $policies }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "custody.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "custody.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- end }}

{{- /* Takes the policies, a component, a direction, and rules to add. */}}
{{- define "custody.allow" }}
{{- $policies := index . 0 }}
{{- $policy := get $policies (index . 1) | default dict }}
{{- $_ := set $policy (index . 2) (concat (get $policy (index . 2) | default list) (index . 3)) }}
{{- $_ := set $policies (index . 1) $policy }}
{{- end }}

{{- /* Takes the root context, the policies, the calling component, the one that it calls, and the port. */}}
{{- define "custody.allowCall" }}
{{- $ports := list (dict "port" (index . 4)) }}
{{- $from := dict "podSelector" (dict "matchLabels" (include "custody.selector" (list (first .) (index . 2)) | fromYaml)) }}
{{- $to := dict "podSelector" (dict "matchLabels" (include "custody.selector" (list (first .) (index . 3)) | fromYaml)) }}
{{- include "custody.allow" (list (index . 1) (index . 2) "egress" (list (dict "to" (list $to) "ports" $ports))) }}
{{- include "custody.allow" (list (index . 1) (index . 3) "ingress" (list (dict "from" (list $from) "ports" $ports))) }}
{{- end }}

{{- /* Takes the root context, the policies, a component, and the store that it uses. */}}
{{- define "custody.allowStore" }}
{{- $ := first . }}
{{- if $.Values.evaluation.enabled }}
  {{- $store := get (include "custody.evaluationStores" $ | fromYaml) (last .) }}
  {{- include "custody.allowCall" (concat (initial .) (list $store.component $store.port)) }}
{{- else }}
  {{- include "custody.allow" (list (index . 1) (index . 2) "egress" (get $.Values.networkPolicy.egress (last .))) }}
{{- end }}
{{- end }}
