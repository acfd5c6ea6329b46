{{/* Names and labels. All but the first take a list: the root context, and a component such as "journal". */}}

{{- define "custody.fullname" -}}
{{ contains "custody" .Release.Name | ternary .Release.Name (print .Release.Name "-custody") }}
{{- end }}

{{- define "custody.name" -}}
{{ include "custody.fullname" (first .) }}-{{ last . }}
{{- end }}

{{- define "custody.host" -}}
{{ include "custody.name" . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{- define "custody.url" -}}
https://{{ include "custody.host" . }}:8443
{{- end }}

{{- define "custody.image" -}}
{{- $ := first . -}}
{{ with $.Values.image.registry }}{{ . }}/{{ end }}custody-{{ last . }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}
{{- end }}

{{/* The database role of "journal" or "journal-owner". */}}
{{- define "custody.role" -}}
custody_{{ last . | replace "-" "_" }}
{{- end }}

{{/* With an empty component, it selects every pod of the release. */}}
{{- define "custody.selector" -}}
app.kubernetes.io/name: custody
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
{{- with last . }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "custody.labels" -}}
{{- $ := first . -}}
{{ include "custody.selector" . }}
app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ $.Release.Service }}
helm.sh/chart: {{ print $.Chart.Name "-" $.Chart.Version | replace "+" "_" }}
{{- end }}

{{/* The metadata of an object that has its component's name. */}}
{{- define "custody.metadata" -}}
name: {{ include "custody.name" . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "custody.labels" . | nindent 2 }}
{{- end }}
