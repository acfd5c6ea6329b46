{{- if .Values.cleanUp.schedule }}
{{- $named := list . "clean-up" }}
{{- $arguments := list "retention" "cleanup" "--apply" "--all-tenants" "--max-count" (int .Values.cleanUp.maxCount | toString) }}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "custody.metadata" $named | nindent 2 }}
spec:
  schedule: {{ quote .Values.cleanUp.schedule }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      template:
        {{- include "custody.commandPod" (dict
          "root" . "component" "clean-up" "target" "cli" "roles" (pick (include "custody.consoleRoles" . | fromYaml) "operator")
          "container" (dict "args" $arguments) "spec" (dict "restartPolicy" "Never")) | nindent 8 }}
{{- end }}
