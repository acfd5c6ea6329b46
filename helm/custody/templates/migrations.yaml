{{- /* Each schema's owner has an identity of its own, which no serving pod holds. */}}
{{- range $service, $_ := include "custody.fleet" . | fromYaml }}
{{- $owner := print $service "-owner" }}
{{- $migrating := include "custody.migrating" (list $ $service) | fromYaml }}
---
{{ include "custody.serviceAccount" (list $ $owner) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "custody.metadata" (list $ $owner) | nindent 2 }}
data: {{- dict "settings.toml" $migrating.settings | toYaml | nindent 2 }}
---
{{ include "custody.job" (dict
  "root" $ "component" (print "migrate-" $service) "account" $owner "target" $service
  "own" (include "custody.own" (list $ $service) | fromYaml) "folders" $migrating.folders
  "container" (dict "args" (list "migrate" "--settings" "/etc/custody/settings/settings.toml"))
  "spec" (dict "restartPolicy" "Never") "annotations" (dict "checksum/settings" (sha256sum $migrating.settings))) }}
{{- end }}
