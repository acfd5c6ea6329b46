{{/*
The metadata and spec of every pod: one container, at the restricted level, with a read-only root. It takes:

  root, component   the root context, and the pod's label
  account           the component whose service account it has, if not its own
  target            the Dockerfile's target
  own               the values that place it, if not the defaults
  folders           the sources of each folder under /etc/custody. No file has a subPath, which would never change.
  scratch           true for a /tmp that can be written
  container, spec, annotations   the rest
*/}}
{{- define "custody.pod" -}}
{{- $values := .root.Values }}
{{- $own := .own | default $values.defaults }}
{{- $container := deepCopy .container }}
{{- $spec := deepCopy (.spec | default dict) }}
{{- $mounts := $container.volumeMounts | default list }}
{{- $volumes := $spec.volumes | default list }}
{{- range $name, $sources := .folders }}
  {{- $mounts = append $mounts (dict "name" $name "mountPath" (print "/etc/custody/" $name) "readOnly" true) }}
  {{- $volumes = append $volumes (dict "name" $name "projected" (dict "defaultMode" 0440 "sources" $sources)) }}
{{- end }}
{{- if .scratch }}
  {{- $mounts = append $mounts (dict "name" "scratch" "mountPath" "/tmp") }}
  {{- $volumes = append $volumes (dict "name" "scratch" "emptyDir" dict) }}
{{- end }}
{{- range $key, $value := pick $own "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- if $value }}{{ $_ := set $spec $key $value }}{{ end }}
{{- end }}
{{- $_ := set $container "volumeMounts" $mounts }}
{{- $_ := set $container "resources" ($container.resources | default (include "custody.smallResources" . | fromYaml)) }}
{{- $_ := set $spec "volumes" $volumes }}
{{- $_ := set $spec "automountServiceAccountToken" (eq (toString $spec.automountServiceAccountToken) "true") -}}
metadata:
  labels: {{- merge (include "custody.labels" (list .root .component) | fromYaml) $own.podLabels | toYaml | nindent 4 }}
  {{- with merge (dict) (.annotations | default dict) $own.podAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: {{ include "custody.name" (list .root (.account | default .component)) }}
  enableServiceLinks: false
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: {{ .component }}
      image: {{ include "custody.image" (list .root .target) | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      terminationMessagePolicy: FallbackToLogsOnError
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      {{- toYaml $container | nindent 6 }}
  {{- toYaml $spec | nindent 2 }}
{{- end }}

{{- define "custody.smallResources" -}}
requests: {cpu: 10m, memory: 64Mi}
limits: {memory: 512Mi}
{{- end }}

{{- define "custody.serviceAccount" -}}
apiVersion: v1
kind: ServiceAccount
automountServiceAccountToken: false
metadata: {{- include "custody.metadata" . | nindent 2 }}
{{- end }}

{{/*
An ordinary Job, of the pod that the same arguments make. A hook would run either before the Secrets that it needs or
after the wait for services that need it. A Job cannot be changed, so its name has the revision, and a digest of the
pod for tools that always render revision 1.
*/}}
{{- define "custody.job" -}}
{{- $pod := include "custody.pod" . }}
{{- $named := list .root .component }}
{{- $suffix := printf "-%d-%s" .root.Release.Revision (sha256sum $pod | trunc 5) -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "custody.name" $named | trunc (sub 63 (len $suffix) | int) | trimSuffix "-" }}{{ $suffix }}
  namespace: {{ .root.Release.Namespace | quote }}
  labels: {{- include "custody.labels" $named | nindent 4 }}
spec:
  template: {{- $pod | nindent 4 }}
{{- end }}

{{/* A pod of the `custody` command, pointed at the fleet. It also takes `roles`, as "custody.consoleRoles" gives them. */}}
{{- define "custody.commandPod" -}}
{{- $env := list (dict "name" "CUSTODY_CA" "value" "/etc/custody/operator/ca.crt") }}
{{- range $service, $_ := include "custody.fleet" .root | fromYaml }}
  {{- $variable := printf "CUSTODY_%s_URL" ($service | upper | replace "-" "_") }}
  {{- $env = append $env (dict "name" $variable "value" (include "custody.url" (list $.root $service))) }}
{{- end }}
{{- $folders := dict }}
{{- range $role, $prefix := .roles }}
  {{- $_ := set $folders $role (include "custody.tlsFolder" (list $.root $role) | fromYamlArray) }}
  {{- $env = append $env (dict "name" (print $prefix "_CERT") "value" (printf "/etc/custody/%s/tls.crt" $role)) }}
  {{- $env = append $env (dict "name" (print $prefix "_KEY") "value" (printf "/etc/custody/%s/tls.key" $role)) }}
{{- end }}
{{- $_ := set .container "env" $env }}
{{- include "custody.pod" (merge (dict "account" "operator" "folders" $folders) .) }}
{{- end }}
