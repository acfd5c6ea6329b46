{{- $pod := include "custody.commandPod" (dict
  "root" . "component" "doctor" "target" "cli" "roles" (pick (include "custody.consoleRoles" . | fromYaml) "operator")
  "container" (dict "args" (list "doctor")) "spec" (dict "restartPolicy" "Never")
  "annotations" (dict "helm.sh/hook" "test" "helm.sh/hook-delete-policy" "before-hook-creation")) | fromYaml }}
{{- $_ := merge $pod.metadata (include "custody.metadata" (list . "doctor") | fromYaml) -}}
apiVersion: v1
kind: Pod
{{ toYaml $pod }}
