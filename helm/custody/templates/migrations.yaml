{{- /* Each schema's owner has an identity of its own, which no serving pod holds. */}}
{{- range $service, $_ := include "custody.fleet" . | fromYaml }}
{{- $owner := print $service "-owner" }}
{{- $migrating := include "custody.migrating" (list $ $service) | fromYaml }}
---
{{ include "custody.serviceAccount" (list $ $owner) }}
---
{{ include "custody.job" (dict
  "root" $ "component" (print "migrate-" $service) "account" $owner "target" $service
  "own" (include "custody.own" (list $ $service) | fromYaml) "folders" $migrating.folders
  "container" (dict "args" (list "migrate" "--settings" "/etc/custody/settings/settings.toml"))
  "spec" (dict "restartPolicy" "Never") "annotations" (dict "custody/settings" $migrating.settings)) }}
{{- end }}
