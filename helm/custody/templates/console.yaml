{{- /* The test has this account too. */ -}}
{{ include "custody.serviceAccount" (list . "operator") }}
{{- if .Values.console.enabled }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "custody.metadata" (list . "console") | nindent 2 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "custody.selector" (list . "console") | nindent 6 }}
  template:
    {{- include "custody.commandPod" (dict
      "root" . "component" "console" "target" "cli" "scratch" true "roles" (include "custody.consoleRoles" . | fromYaml)
      "container" (dict "command" (list "sleep" "infinity")) "spec" (dict "terminationGracePeriodSeconds" 1)) | nindent 4 }}
{{- end }}
