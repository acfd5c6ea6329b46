{{/*
A process's settings, and the files that they name. "custody.serving" and "custody.migrating" take the root context and
a service, and give YAML: `settings` is the TOML, and `folders` has the sources of each folder under /etc/custody.

The TOML goes in an annotation of the pod. In a ConfigMap, an upgrade would change it under the old pods, and one that
restarted might not understand it.
*/}}

{{/* The sources of a folder with tls.crt, tls.key and ca.crt. A pod waits for a key that is listed and missing. */}}
{{- define "custody.tlsFolder" -}}
{{- $ := first . -}}
- secret:
    name: {{ include "custody.name" . }}-tls
    items:
      - {key: tls.crt, path: tls.crt}
      - {key: tls.key, path: tls.key}
{{- with $.Values.certificates.caConfigMap }}
- configMap:
    name: {{ quote . }}
    items:
{{- end }}
      - {key: ca.crt, path: ca.crt}
{{- end }}

{{/* Mounts a store's CA and secret in `folders`, and names them in the table `into`. */}}
{{- define "custody.addStoreFiles" -}}
{{- $sources := list }}
{{- $_ := set .into "ca" "/etc/custody/tls/ca.crt" }}
{{- with .ca }}
  {{- $sources = append $sources (dict "configMap" (dict "name" . "items" (list (dict "key" "ca.crt" "path" "ca.crt")))) }}
  {{- $_ := set $.into "ca" (printf "/etc/custody/%s/ca.crt" $.store) }}
{{- end }}
{{- with .secret }}
  {{- $sources = append $sources (dict "secret" (dict "name" . "items" (list (dict "key" $.key "path" $.key)))) }}
  {{- $_ := set $.into $.setting (printf "/etc/custody/%s/%s" $.store $.key) }}
{{- end }}
{{- with $sources }}{{ $_ := set $.folders $.store . }}{{ end }}
{{- end }}

{{/* Gives `settings` and `folders` the identity's certificate and its database. `server` has the host and port. */}}
{{- define "custody.addLogin" -}}
{{- $named := list .root .identity }}
{{- $database := (include "custody.stores" .root | fromYaml).database }}
{{- $role := include "custody.role" $named }}
{{- $file := dict "path" "settings.toml" "fieldRef" (dict "fieldPath" "metadata.annotations['custody/settings']") }}
{{- $_ := set .folders "settings" (list (dict "downwardAPI" (dict "items" (list $file)))) }}
{{- $_ := set .folders "tls" (include "custody.tlsFolder" $named | fromYamlArray) }}
{{- $_ := set .settings "tls" (dict "certificate" "/etc/custody/tls/tls.crt" "key" "/etc/custody/tls/tls.key" "ca" "/etc/custody/tls/ca.crt") }}
{{- $url := printf "postgres://%s@%s:%d/%s" $role .server.host (int .server.port) $database.name }}
{{- $_ := set .settings "database" (dict "url" $url "wait" "10m") }}
{{- if eq (toString $database.verify) "ca" }}{{ $_ := set .settings.database "verify" "ca" }}{{ end }}
{{- if $database.allowFsyncOff }}{{ $_ := set .settings.database "allow_fsync_off" true }}{{ end }}
{{- include "custody.addStoreFiles" (dict "store" "database" "into" .settings.database "folders" .folders "ca" $database.caConfigMap "secret" $database.passwordSecret "key" $role "setting" "password_file") }}
{{- end }}

{{/* Helm reads every number as a float, which TOML would keep. */}}
{{- define "custody.makeIntegers" -}}
{{- range $key, $value := . }}
  {{- if kindIs "map" $value }}
    {{- include "custody.makeIntegers" $value }}
  {{- else if and (kindIs "float64" $value) (eq $value (floor $value)) }}
    {{- $_ := set $ $key (int64 $value) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "custody.migrating" -}}
{{- $ := first . }}
{{- $settings := dict }}
{{- $folders := dict }}
{{- $database := (include "custody.stores" $ | fromYaml).database }}
{{- include "custody.addLogin" (dict "root" $ "identity" (print (last .) "-owner") "server" $database "settings" $settings "folders" $folders) }}
{{- dict "settings" (toToml $settings) "folders" $folders | toYaml }}
{{- end }}

{{- define "custody.serving" -}}
{{- $ := first . }}
{{- $service := last . }}
{{- $fleet := include "custody.fleet" $ | fromYaml }}
{{- $stores := include "custody.stores" $ | fromYaml }}
{{- $settings := dict "listen" "0.0.0.0:8443" "status_listen" "0.0.0.0:9090" "drain_delay" "5s" "peers" dict }}
{{- $folders := dict }}

{{- $pooled := $stores.database.pgbouncer.host }}
{{- $server := empty $pooled | ternary $stores.database $stores.database.pgbouncer }}
{{- include "custody.addLogin" (dict "root" $ "identity" $service "server" $server "settings" $settings "folders" $folders) }}
{{- if $pooled }}{{ $_ := set $settings.database "transaction_pooling" true }}{{ end }}
{{- with $.Values.monitoring.otlpUrl }}{{ $_ := set $settings "telemetry" (dict "otlp_url" .) }}{{ end }}
{{- range without (list "journal" "audit") $service }}
  {{- $_ := set $settings.peers . (include "custody.url" (list $ .)) }}
{{- end }}

{{- $workloads := list }}
{{- range $name, $identity := include "custody.identities" $ | fromYaml }}
  {{- $peer := get $fleet $name }}
  {{- if and $identity.role (or (not $peer) (has $service $peer.calls)) }}
    {{- $workloads = append $workloads (pick $identity "uri" "role" "tenants") }}
  {{- end }}
{{- end }}
{{- $_ := set $settings "workloads" $workloads }}

{{- $section := dict }}
{{- if has "objects" (get $fleet $service).stores }}
  {{- $_ := set $section "objects" (pick $stores.objects "url" "options") }}
  {{- include "custody.addStoreFiles" (dict "store" "objects" "into" $section.objects "folders" $folders "ca" $stores.objects.caConfigMap "secret" $stores.objects.credentialsSecret "key" "credentials.toml" "setting" "credentials") }}
{{- end }}
{{- if and (eq $service "journal") $.Values.objects.ledgerUrl }}
  {{- $_ := set $section "ledger" (set (deepCopy $section.objects) "url" $.Values.objects.ledgerUrl) }}
{{- end }}
{{- if and (eq $service "journal") $.Values.objects.ledgerMirrorUrl }}
  {{- $_ := set $section "ledger_mirror" (set (deepCopy $section.objects) "url" $.Values.objects.ledgerMirrorUrl) }}
{{- end }}
{{- if and (eq $service "journal") $stores.valkey.url }}
  {{- $_ := set $section "valkey" (pick $stores.valkey "url") }}
  {{- include "custody.addStoreFiles" (dict "store" "valkey" "into" $section.valkey "folders" $folders "ca" $stores.valkey.caConfigMap "secret" $stores.valkey.passwordSecret "key" "password" "setting" "password_file") }}
{{- else if eq $service "retrieval" }}
  {{- $_ := set $settings.peers "credential_broker" (include "custody.url" (list $ "credential-broker")) }}
  {{- $_ := set $section "model" (dict "folder" "/opt/model" "reranker" "/opt/reranker" "onnx_runtime" "/opt/onnxruntime/libonnxruntime.so") }}
{{- else if eq $service "audit" }}
  {{- $keys := $.Values.trail.keySecret | default (include "custody.name" (list $ "trail")) }}
  {{- $_ := set $folders "trail" (list (dict "secret" (dict "name" $keys "items" (list (dict "key" "keys.pem" "path" "keys.pem"))))) }}
  {{- $_ := set $section "checkpoint_keys" "/etc/custody/trail/keys.pem" }}
{{- else if eq $service "credential-broker" }}
  {{- $_ := set $section "replica_name" (include "custody.host" .) }}
  {{- if $stores.vault.url }}
    {{- $_ := set $section "vault" (pick $stores.vault "url" "login") }}
    {{- include "custody.addStoreFiles" (dict "store" "vault" "into" $section.vault "folders" $folders "ca" $stores.vault.caConfigMap) }}
  {{- end }}
{{- end }}
{{- with $section }}{{ $_ := set $settings "service" . }}{{ end }}

{{- $settings = mergeOverwrite $settings (include "custody.own" . | fromYaml).settings }}
{{- include "custody.makeIntegers" $settings }}
{{- dict "settings" (toToml $settings) "folders" $folders | toYaml }}
{{- end }}
