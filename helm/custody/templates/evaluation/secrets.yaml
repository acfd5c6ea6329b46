{{- /*
Helm cannot put a URI in a certificate, so a Job makes them. The release owns the Secrets, empty, and the Job fills in
those that need it. So their values survive an upgrade or a rollback, and are in no manifest or release record.
*/}}
{{- if .Values.evaluation.enabled }}
{{- $named := list . "secrets" }}
{{- $ca := include "custody.name" (list . "ca") }}
{{- $minio := include "custody.name" (list . "minio") }}
{{- $trail := include "custody.name" (list . "trail") }}
{{- $secrets := dict .Release.Namespace (list $ca $minio $trail) }}
{{- $lines := list }}
{{- range include "custody.identities" . | fromYaml }}
  {{- if .secret }}
    {{- $_ := set $secrets .namespace (append (get $secrets .namespace | default list) .secret) }}
    {{- $names := prepend (.dnsNames | default list) (print "URI:" .uri) | join ",DNS:" }}
    {{- $uses := empty .dnsNames | ternary "clientAuth" "clientAuth,serverAuth" }}
    {{- $lines = append $lines (printf "%s %s %s %s %s\n" .namespace .secret .commonName $uses $names) }}
  {{- end }}
{{- end }}
{{- $data := dict "secrets.sh" (.Files.Get "files/evaluation/secrets.sh") "identities" (join "" $lines) }}

{{- range $namespace, $names := $secrets }}
{{- $metadata := set (include "custody.metadata" $named | fromYaml) "namespace" $namespace }}
{{- range $names }}
---
apiVersion: v1
kind: Secret
metadata: {{- set (deepCopy $metadata) "name" . | toYaml | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, patch]
    resourceNames: {{- toYaml $names | nindent 6 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $metadata.name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $metadata.name }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
---
{{ include "custody.serviceAccount" $named }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "custody.metadata" $named | nindent 2 }}
data: {{- toYaml $data | nindent 2 }}
---
{{ include "custody.job" (dict
  "root" . "component" "secrets" "target" "evaluation" "scratch" true
  "folders" (dict "scripts" (list (dict "configMap" (dict "name" (include "custody.name" $named)))))
  "container" (dict "command" (list "sh" "/etc/custody/scripts/secrets.sh" .Release.Namespace $ca $minio $trail))
  "spec" (dict "restartPolicy" "Never" "automountServiceAccountToken" true)
  "annotations" (dict "checksum/scripts" (toJson $data | sha256sum))) }}
{{- end }}
