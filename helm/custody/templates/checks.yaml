{{- /* Refuses values that are wrong together. values.schema.json checks each by itself. */}}
{{- $values := .Values }}
{{- $certificates := $values.certificates }}

{{- if not (regexMatch "^[a-z][a-z0-9-]{0,39}$" (include "custody.fullname" .)) }}
  {{- fail "the release's name must start with a letter, have no dot, and be at most 32 characters, or 40 if it holds \"custody\"" }}
{{- end }}

{{- $used := dict "database" $values.database.host "valkey" $values.valkey.url "objects" $values.objects.url "vault" $values.vault.url }}
{{- if $values.evaluation.enabled }}
  {{- range $store, $address := $used }}
    {{- if $address }}{{ fail (printf "evaluation.enabled brings its own stores; leave %s unset" $store) }}{{ end }}
  {{- end }}
  {{- if or (ne $certificates.source "evaluation") $certificates.caConfigMap }}
    {{- fail "evaluation.enabled needs certificates.source=evaluation and no certificates.caConfigMap; use -f evaluation.yaml" }}
  {{- end }}
{{- else }}
  {{- if not $used.database }}{{ fail "database.host is required; for a trial that brings its own stores, use -f evaluation.yaml" }}{{ end }}
  {{- if not $used.objects }}{{ fail "objects.url is required" }}{{ end }}
  {{- if not $values.trail.keySecret }}{{ fail "trail.keySecret is required; values.yaml says how to make it" }}{{ end }}
  {{- if eq $certificates.source "evaluation" }}{{ fail "certificates.source=evaluation needs evaluation.enabled" }}{{ end }}
{{- end }}

{{- if and (eq (toString $values.database.verify) "ca") (not $values.database.caConfigMap) }}
  {{- fail "database.verify=ca needs database.caConfigMap, with an authority that signs for this server alone" }}
{{- end }}

{{- if and (eq $certificates.source "cert-manager") (not $certificates.issuer.name) }}
  {{- fail "certificates.issuer.name is required, unless you bring the certificates with certificates.source=secrets" }}
{{- end }}

{{- if $values.networkPolicy.enabled }}
  {{- range $name, $address := set $used "collector" $values.monitoring.otlpUrl }}
    {{- if and $address (not (get $values.networkPolicy.egress $name)) }}
      {{- fail (printf "networkPolicy.egress.%s needs a rule, or the fleet cannot reach %s" $name $address) }}
    {{- end }}
  {{- end }}
  {{- if and $values.monitoring.podMonitor (not $values.networkPolicy.scrapers) }}
    {{- fail "networkPolicy.scrapers must name your Prometheus, or monitoring.podMonitor reaches nothing" }}
  {{- end }}
  {{- range $name, $client := $values.clients }}
    {{- if not $client.podLabels }}{{ fail (printf "clients.%s.podLabels is required, for the network policy" $name) }}{{ end }}
  {{- end }}
{{- end }}

{{- $holders := dict }}
{{- range $name, $identity := include "custody.identities" . | fromYaml }}
  {{- with get $holders $identity.uri }}{{ fail (printf "%s and %s would both be %s; rename the client" . $name $identity.uri) }}{{ end }}
  {{- $_ := set $holders $identity.uri $name }}
  {{- $elsewhere := and $identity.secret (ne $identity.namespace $.Release.Namespace) }}
  {{- if and $elsewhere (eq $certificates.source "cert-manager") (eq $certificates.issuer.kind "Issuer") }}
    {{- fail (printf "clients.%s is in another namespace, so certificates.issuer must be a ClusterIssuer" (trimPrefix "client-" $name)) }}
  {{- end }}
{{- end }}

{{- range $option, $_ := $values.objects.options }}
  {{- if regexMatch "secret|token$|password|(access|account|master|sas|customer)_key($|_base64)" (lower $option) }}
    {{- fail (printf "objects.options.%s is a secret; put it in objects.credentialsSecret" $option) }}
  {{- end }}
{{- end }}

{{- $taken := dict
  "listen" "" "status_listen" "" "peers" "" "service.replica_url" "" "tls" "certificates" "workloads" "clients"
  "database.url" "database" "database.transaction_pooling" "database.pgbouncer" "telemetry.otlp_url" "monitoring.otlpUrl"
  "service.ledger" "objects.ledgerUrl" "service.ledger_mirror" "objects.ledgerMirrorUrl" "service.checkpoint_keys" "trail.keySecret"
  "service.valkey" "valkey" "service.objects" "objects" "service.vault.url" "vault.url" "service.vault.login" "vault.login" }}
{{- range $service, $_ := include "custody.fleet" . | fromYaml }}
  {{- $own := include "custody.own" (list $ $service) | fromYaml }}
  {{- range $setting, $instead := $taken }}
    {{- $found := $own.settings }}
    {{- range splitList "." $setting }}{{ $found = and (kindIs "map" $found) (get $found .) }}{{ end }}
    {{- if $found }}
      {{- fail (printf "the chart makes %s's setting %s%s" $service $setting (and $instead (print "; use the value " $instead))) }}
    {{- end }}
  {{- end }}
  {{- $most := int $own.autoscaling.maxReplicas }}
  {{- if and $most (or (lt $most (int $own.replicas)) (lt (int $own.replicas) 1)) }}
    {{- fail (printf "%s's replicas must be from 1 to its autoscaling.maxReplicas" $service) }}
  {{- end }}
{{- end }}
