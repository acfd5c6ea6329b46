{{- range $service, $_ := include "custody.fleet" . | fromYaml }}
{{- $named := list $ $service }}
{{- $own := include "custody.own" $named | fromYaml }}
{{- $serving := include "custody.serving" $named | fromYaml }}
{{- $selector := include "custody.selector" $named | fromYaml }}
{{- $container := include "custody.serviceContainer" $named | fromYaml | merge (pick $own "resources" "volumeMounts") }}
{{- $spread := list }}
{{- range $own.topologySpreadConstraints }}
  {{- $spread = append $spread (merge . (dict "labelSelector" (dict "matchLabels" $selector))) }}
{{- end }}
{{- $token := and (eq $service "credential-broker") (eq (include "custody.stores" $ | fromYaml).vault.login "kubernetes") }}
{{- $spec := merge (dict "topologySpreadConstraints" $spread "automountServiceAccountToken" $token) (pick $own "terminationGracePeriodSeconds" "volumes") }}
---
{{ include "custody.serviceAccount" $named }}
  {{- with $own.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "custody.metadata" $named | nindent 2 }}
spec:
  selector: {{- toYaml $selector | nindent 4 }}
  ports:
    - {name: grpc, port: 8443, targetPort: grpc, appProtocol: tls}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "custody.metadata" $named | nindent 2 }}
spec:
  {{- if not $own.autoscaling.maxReplicas }}
  replicas: {{ int $own.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  minReadySeconds: 5
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    {{- include "custody.pod" (dict
      "root" $ "component" $service "target" $service "own" $own "folders" $serving.folders "container" $container
      "spec" $spec "annotations" (dict "custody/settings" $serving.settings)) | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "custody.metadata" $named | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $own.maxUnavailable }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- if $own.autoscaling.maxReplicas }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "custody.metadata" $named | nindent 2 }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "custody.name" $named }}}
  minReplicas: {{ int $own.replicas }}
  maxReplicas: {{ int $own.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: {{ int $own.autoscaling.cpuPercent }}}
{{- end }}
{{- end }}

{{- /* The kubelet has no client certificate, so it probes the status port. */}}
{{- define "custody.serviceContainer" -}}
args: [serve, --settings, /etc/custody/settings/settings.toml]
ports:
  - {name: grpc, containerPort: 8443}
  - {name: status, containerPort: 9090}
readinessProbe:
  httpGet: {path: /readyz, port: status}
  periodSeconds: 2
  timeoutSeconds: 2
livenessProbe:
  httpGet: {path: /livez, port: status}
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6
{{- if eq (last .) "credential-broker" }}
env:
  - name: POD_IP
    valueFrom:
      fieldRef: {fieldPath: status.podIP}
  - {name: CUSTODY__SERVICE__REPLICA_URL, value: "https://$(POD_IP):8443"}
{{- end }}
{{- end }}
