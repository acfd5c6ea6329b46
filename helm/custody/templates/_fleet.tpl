{{/* What the fleet is made of. Each gives YAML, for fromYaml. */}}

{{/* The services that each one calls, and the stores that it uses. Network policies and `workloads` follow this. */}}
{{- define "custody.fleet" -}}
journal: {calls: [audit], stores: [database, valkey, objects]}
retrieval: {calls: [journal, audit, credential-broker], stores: [database]}
sandbox-snapshot: {calls: [journal, audit], stores: [database, objects]}
audit: {calls: [journal], stores: [database, objects]}
credential-broker: {calls: [journal, audit, credential-broker], stores: [database, vault]}
{{- end }}

{{/* A service's values over the defaults. It takes the root context and the service. */}}
{{- define "custody.own" -}}
{{- $ := first . -}}
{{ mergeOverwrite (deepCopy $.Values.defaults) (get $.Values.services (last .) | default dict | deepCopy) | toYaml }}
{{- end }}

{{/* The values of the four stores, which in an evaluation point at its own. */}}
{{- define "custody.stores" -}}
{{- if .Values.evaluation.enabled -}}
database:
  host: {{ include "custody.host" (list . "postgres") }}
  port: 5432
  name: custody
  pgbouncer: {}
valkey:
  url: rediss://{{ include "custody.host" (list . "valkey") }}:6379
objects:
  url: s3://custody
  options:
    aws_endpoint: https://{{ include "custody.host" (list . "minio") }}:9000
    aws_region: us-east-1
  credentialsSecret: {{ include "custody.name" (list . "minio") }}
vault:
  url: https://{{ include "custody.host" (list . "vault") }}:8200
  login: cert
{{- else -}}
{{ pick .Values "database" "valkey" "objects" "vault" | toYaml }}
{{- end }}
{{- end }}

{{/* The component and port that stand for each store in an evaluation. */}}
{{- define "custody.evaluationStores" -}}
database: {component: postgres, port: 5432}
valkey: {component: valkey, port: 6379}
objects: {component: minio, port: 9000}
vault: {component: vault, port: 8200}
{{- end }}

{{/* The roles for which the console has a certificate. A gateway can read any member's data, so only a trial has one. */}}
{{- define "custody.consoleRoles" -}}
operator: CUSTODY_OPERATOR
{{- if .Values.evaluation.enabled }}
gateway: CUSTODY
worker: CUSTODY_WORKER
{{- end }}
{{- end }}

{{/*
Every identity, by name. One with a `secret` needs a certificate there, and one with a `role` may call the services.
The stores take a common name for a user, so only those that log in have one with an underscore.
*/}}
{{- define "custody.identities" -}}
{{- $all := dict }}
{{- range $service, $_ := include "custody.fleet" . | fromYaml }}
  {{- $owner := print $service "-owner" }}
  {{- $own := include "custody.own" (list $ $service) | fromYaml }}
  {{- $_ := set $all $service (dict "commonName" (include "custody.role" (list $ $service)) "role" $service "dnsNames" $own.dnsNames) }}
  {{- $_ := set $all $owner (dict "commonName" (include "custody.role" (list $ $owner))) }}
{{- end }}
{{- range $role, $_ := include "custody.consoleRoles" . | fromYaml }}
  {{- $_ := set $all $role (dict "role" $role) }}
{{- end }}
{{- if .Values.evaluation.enabled }}
  {{- range include "custody.evaluationStores" . | fromYaml }}
    {{- $_ := set $all .component (dict "dnsNames" list) }}
  {{- end }}
{{- end }}
{{- range $identity, $one := $all }}
  {{- $name := include "custody.name" (list $ $identity) }}
  {{- $host := include "custody.host" (list $ $identity) }}
  {{- if hasKey $one "dnsNames" }}
    {{- $_ := set $one "dnsNames" (concat (list $host (print $host ".cluster.local")) $one.dnsNames) }}
  {{- end }}
  {{- $uri := printf "spiffe://%s/ns/%s/sa/%s" $.Values.certificates.trustDomain $.Release.Namespace $name }}
  {{- $_ := merge $one (dict "uri" $uri "namespace" $.Release.Namespace "secret" (print $name "-tls") "commonName" $identity "tenants" (list "*")) }}
{{- end }}
{{- range $name, $client := .Values.clients }}
  {{- $identity := print "client-" $name }}
  {{- $one := merge (deepCopy $client) (dict "namespace" $.Release.Namespace "commonName" $identity) }}
  {{- if not $one.uri }}
    {{- $_ := set $one "uri" (printf "spiffe://%s/ns/%s/sa/%s" $.Values.certificates.trustDomain $one.namespace $name) }}
    {{- $_ := set $one "secret" (print (include "custody.name" (list $ $identity)) "-tls") }}
  {{- end }}
  {{- $_ := set $all $identity $one }}
{{- end }}
{{- toYaml $all }}
{{- end }}
