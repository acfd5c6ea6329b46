{{- if .Values.evaluation.enabled }}
{{- $broker := get (include "custody.identities" . | fromYaml) "credential-broker" }}
{{- range include "custody.evaluationStores" . | fromYaml }}
{{- $named := list $ .component }}
{{- $name := include "custody.name" $named }}
{{- $script := $.Files.Get (printf "files/evaluation/%s.sh" .component) }}
{{- $folders := dict "scripts" (list (dict "configMap" (dict "name" $name))) "tls" (include "custody.tlsFolder" $named | fromYamlArray) }}
{{- $container := dict
  "command" (list "sh" "/etc/custody/scripts/start.sh" (printf "0.0.0.0:%d" (int .port)))
  "ports" (list (dict "name" "store" "containerPort" .port))
  "startupProbe" (dict "periodSeconds" 2 "failureThreshold" 150)
  "resources" (dict "requests" (dict "cpu" "50m" "memory" "128Mi") "limits" (dict "memory" "1Gi")) }}
{{- $keeps := ne .component "valkey" }}
{{- if $keeps }}{{ $_ := set $container "volumeMounts" (list (dict "name" "data" "mountPath" "/data")) }}{{ end }}
{{- if eq .component "vault" }}
  {{- $_ := set $container "args" (list (include "custody.host" $named) $broker.uri) }}
  {{- $_ := set $container.startupProbe "exec" (dict "command" (list "test" "-e" "/tmp/ready")) }}
{{- else }}
  {{- $_ := set $container.startupProbe "tcpSocket" (dict "port" "store") }}
{{- end }}
{{- if eq .component "minio" }}
  {{- $items := list (dict "key" "user" "path" "user") (dict "key" "password" "path" "password") }}
  {{- $_ := set $folders "minio" (list (dict "secret" (dict "name" $name "items" $items))) }}
{{- end }}
---
{{ include "custody.serviceAccount" $named }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "custody.metadata" $named | nindent 2 }}
data: {{- dict "start.sh" $script | toYaml | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata: {{- include "custody.metadata" $named | nindent 2 }}
spec:
  selector: {{- include "custody.selector" $named | nindent 4 }}
  ports:
    - {name: store, port: {{ .port }}, targetPort: store}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "custody.metadata" $named | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "custody.selector" $named | nindent 6 }}
  template:
    {{- include "custody.pod" (dict
      "root" $ "component" .component "target" "evaluation" "scratch" true "folders" $folders "container" $container
      "annotations" (dict "checksum/scripts" (sha256sum $script))) | nindent 4 }}
  {{- if $keeps }}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete, whenScaled: Retain}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $.Values.evaluation.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote $.Values.evaluation.storage }}}
  {{- end }}
{{- end }}
{{- end }}
