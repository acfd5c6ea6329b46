# Prometheus rules. docs/operations.md has a runbook entry under each alert's name.
groups:
  - name: custody
    rules:
      - alert: CustodyServiceDown
        # A replica that is gone reports nothing. The first part sees that in each namespace for an hour,
        # and the second for as long as no namespace has the service.
        expr: |
          (
            max by (namespace, service) (max_over_time(custody_ready[1h]))
            unless max by (namespace, service) (custody_ready == 1)
          ) or on (service) (
            absent(custody_ready{service="journal"})
            or absent(custody_ready{service="retrieval"})
            or absent(custody_ready{service="sandbox-snapshot"})
            or absent(custody_ready{service="audit"})
            or absent(custody_ready{service="credential-broker"})
          )
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.service }} is ready."

      - alert: CustodyErrors
        expr: |
          sum by (namespace, service) (
            rate(rpc_server_call_duration_seconds_count{rpc_response_status_code=~"INTERNAL|UNAVAILABLE|UNKNOWN|DATA_LOSS"}[5m])
          )
          / sum by (namespace, service) (rate(rpc_server_call_duration_seconds_count[5m])) > 0.02
          and on (namespace, service) custody_ready
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} fails {{ $value | humanizePercentage }} of its calls."

      - alert: CustodySlowCalls
        # It leaves out the calls that wait by design, or take as long as their data or an outside API.
        expr: |
          histogram_quantile(0.95, sum by (namespace, service, rpc_method, le) (
            rate(rpc_server_call_duration_seconds_bucket{
              service=~"journal|retrieval|audit",
              rpc_method!~".*(WatchEntries|UploadItem|PullIndexWork|PullParcel|WaitUntilSearchable|RebuildIndex|QueueIndexRebuild)"
            }[5m])
          )) > 1
          and on (namespace, service) custody_ready
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "One in twenty calls to {{ $labels.rpc_method }} takes over {{ $value | humanizeDuration }}."

      - alert: CustodyShedding
        expr: |
          sum by (namespace, service) (
            rate(rpc_server_call_duration_seconds_count{reason=~"OVERLOADED|RATE_LIMITED"}[5m])
          )
          / sum by (namespace, service) (rate(rpc_server_call_duration_seconds_count[5m])) > 0.01
          and on (namespace, service) custody_ready
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} turns away {{ $value | humanizePercentage }} of its calls."

      - alert: CustodyPoolExhausted
        expr: |
          avg_over_time(custody_db_connections{state="used"}[5m]) / ignoring (state) custody_db_connections_limit > 0.7
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} at {{ $labels.instance }} uses most of its database connections."

      - alert: CustodyAuditLag
        expr: max by (namespace, service) (custody_outbox_lag_seconds{consumer="audit"}) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "An event of {{ $labels.service }} has waited {{ $value | humanizeDuration }} for the audit trail."

      - alert: CustodyIndexLag
        expr: max by (namespace, service, consumer) (custody_outbox_lag_seconds{consumer=~"retrieval|documents|embedder"}) > 600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Search is {{ $value | humanizeDuration }} behind, at the {{ $labels.consumer }} step."

      - alert: CustodyWorkFailing
        expr: |
          max by (namespace, service) (custody_outbox_failed_rows) > 0
          or max by (namespace, service) (custody_job_failing_items) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Some background work of {{ $labels.service }} fails each time it is tried."

      - alert: CustodyVaultLag
        expr: max by (namespace, service) (custody_outbox_lag_seconds{consumer="vault"}) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A secret has waited {{ $value | humanizeDuration }} to be removed from Vault."

      - alert: CustodyOrderLag
        expr: max by (namespace, service) (custody_outbox_lag_seconds{consumer=~"orders|parcels.journal|parcels.retrieval|parcels.sandbox_snapshot|parcels.audit|parcels.credential_broker"}) > 86400
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "An erasure or a clean-up has been unfinished for {{ $value | humanizeDuration }}."

      - alert: CustodyCertificateExpiring
        # Under a fifth of its life is left, and under 30 days. cert-manager renews at a third.
        expr: |
          min by (namespace, service, certificate) (
            custody_certificate_expiry_seconds < 30 * 86400
            and custody_certificate_expiry_seconds < 0.2 * custody_certificate_lifetime_seconds
          )
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The {{ $labels.certificate }} certificate of {{ $labels.service }} has {{ $value | humanizeDuration }} left."

      - alert: CustodyReloadFailing
        expr: max by (namespace, service) (custody_reload_failing) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} cannot use a certificate or a password that has changed, and keeps the old one."

      - alert: CustodyValkeyUnlinked
        expr: min by (namespace, service) (custody_valkey_linked) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A replica of the journal cannot reach Valkey, so its watches poll."

      - alert: CustodyBucketDamage
        expr: |
          sum by (namespace, service) (increase(custody_snapshot_damaged_reads_total[1h])) > 0
          or sum by (namespace, service) (increase(custody_library_damaged_reads_total[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "Data of {{ $labels.service }} is damaged or missing in the bucket."

      - alert: CustodyUnknownOutcomes
        expr: sum by (namespace, service) (increase(custody_broker_unknown_outcomes_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The broker sent a write to an outside API, and does not know whether it was done."
