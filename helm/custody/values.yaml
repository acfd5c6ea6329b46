# docs/kubernetes.md is the manual. production.yaml is an example to copy, and evaluation.yaml a trial.
# No value holds a secret: one that ends in "Secret" names a Secret in the release's namespace.
# Each caConfigMap names a ConfigMap there, with PEM certificates under the key ca.crt.

# An image is <registry>/custody-<target>:<tag>, for each target of the Dockerfile.
image:
  # Where you pushed them. Empty for images that are already on the nodes.
  registry: ""
  # Empty for the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

certificates:
  # cert-manager: the chart asks `issuer` for each certificate.
  # secrets: you bring a Secret for each, with tls.crt, tls.key and ca.crt.
  # evaluation: a Job signs them with a CA of its own. It needs evaluation.enabled.
  source: cert-manager
  # Give the fleet an issuer of its own: whoever can use it can pose as any service.
  issuer:
    name: ""
    kind: Issuer
    group: cert-manager.io
  # How long cert-manager's certificates last. It renews them after two thirds of this.
  duration: 720h
  # An identity is spiffe://<trustDomain>/ns/<namespace>/sa/<name>.
  trustDomain: custody.local
  # The authorities that the fleet trusts. Empty for the ca.crt of each certificate's Secret.
  # To rotate the CA you need this, to hold the old one and the new together.
  caConfigMap: ""

# Your workloads, by name. Each gets a certificate in the Secret <release>-client-<name>-tls,
# a role in every service, and a way through the network policies.
clients: {}
#  chat:
#    role: gateway            # gateway, worker or operator
#    tenants: [acme]          # or ["*"] for all
#    podLabels: {app: chat}   # the pods that may connect
#    namespace: assistant     # if it is not the release's; that needs a ClusterIssuer
#    uri: spiffe://…          # only if it has a certificate already; the chart then makes none

# PostgreSQL with pgvector, prepared with the SQL that `custody db bootstrap` prints.
database:
  # Required. The server's certificate must have this name.
  host: ""
  port: 5432
  name: custody
  # Empty if the fleet's CA signed the server's certificate. The same goes for the other stores.
  caConfigMap: ""
  # "ca" accepts any certificate from caConfigMap's authority, for a server whose certificate has no name.
  verify: full
  # For a host that reports fsync=off and makes commits durable another way.
  allowFsyncOff: false
  # Empty to log in by certificate. Otherwise it has a key for each role, such as custody_journal
  # and custody_journal_owner, and each pod mounts only its own.
  passwordSecret: ""
  # With a host, the services go through PgBouncer in transaction mode. Migrations connect directly.
  pgbouncer:
    host: ""
    port: 6432

# The journal's wake-ups and presence, with persistence off. Without it, watches poll and there is no presence.
valkey:
  # rediss://[user@]host:port
  url: ""
  caConfigMap: ""
  # Empty to log in by certificate. Otherwise it has the key `password`.
  passwordSecret: ""

# The bucket of the Library's files, of snapshots, and of the audit trail's checkpoints.
objects:
  # Required: s3://bucket/prefix, gs://bucket/prefix or az://container/prefix.
  url: ""
  # A bucket for the ledger, which keeps a restore from undoing erasures and revocations. It is reached with the
  # same options. Never restore it from a backup. Empty for the folder ledger/ under `url`.
  ledgerUrl: ""
  # Another bucket, reached likewise, that gets a copy of the ledger. Set this or `ledgerUrl`, so that losing one
  # bucket does not lose both the data and the ledger.
  ledgerMirrorUrl: ""
  # Options that are not secret, such as aws_region and aws_endpoint.
  options: {}
  # Trusted besides the public authorities.
  caConfigMap: ""
  # It has the key credentials.toml, a TOML file of the secret options. Empty for workload identity:
  # give serviceAccountAnnotations to the services journal, sandbox-snapshot and audit.
  credentialsSecret: ""

trail:
  # Required. It has the key keys.pem, with the Ed25519 keys that sign the audit trail's checkpoints:
  #   openssl genpkey -algorithm ed25519 -out keys.pem
  #   kubectl create secret generic custody-trail --from-file keys.pem
  keySecret: ""

# A CronJob that removes what has outlived its tenant's retention window.
cleanUp:
  # In UTC, such as "17 3 * * *". Empty for none, and nothing is then removed until someone applies a clean-up.
  schedule: ""
  # The most conversations and items of one tenant that a run takes.
  maxCount: 10000

# Where the broker remembers credentials. Without it, nothing is remembered.
vault:
  # https://host:port
  url: ""
  # Trusted besides the public authorities.
  caConfigMap: ""
  # cert, for the broker's certificate, or kubernetes, for its service account's token.
  # The role, mount and namespace go in services.credential-broker.settings.service.vault.
  login: cert

# Everything is denied but the fleet's own calls, the clients' calls, and what is listed here.
networkPolicy:
  enabled: true
  # Lists of NetworkPolicy egress rules, each with `to` and `ports`. A policy cannot name a host,
  # so each store that you use, and the collector, needs a rule. Only the pods that use it get it.
  egress:
    database: []
    valkey: []
    objects: []
    vault: []
    collector: []
    dns:
      - to:
          - namespaceSelector:
              matchLabels: {kubernetes.io/metadata.name: kube-system}
        ports:
          - {protocol: UDP, port: 53}
          - {protocol: TCP, port: 53}
    # The APIs that the broker calls: by default, any public IPv4 address.
    outside:
      - to:
          - ipBlock:
              cidr: 0.0.0.0/0
              except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        ports:
          - {protocol: TCP}
  # NetworkPolicy peers that may read /metrics.
  scrapers: []

monitoring:
  # An OTLP/gRPC collector, for traces and metrics.
  otlpUrl: ""
  # For the Prometheus operator: a PodMonitor, and files/alerts.yaml as a PrometheusRule.
  podMonitor: false
  alerts: false
  # files/dashboard.json, in a ConfigMap with the label grafana_dashboard.
  dashboard: false
  # Added to those three, for your Prometheus to select them by.
  labels: {}

# A pod with the `custody` command and an operator's certificate, for `kubectl exec`.
console:
  enabled: true

# For every service. The same keys under services.<name> go over these: maps merge, and lists replace.
defaults:
  replicas: 2
  # With maxReplicas, an autoscaler keeps from `replicas` to that many.
  autoscaling:
    maxReplicas: 0
    cpuPercent: 70
  # The disruption budget: a number or a percentage.
  maxUnavailable: 1
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}
  # Anything in docs/settings.md that has no value of its own here, such as {limits: {page_items: 500}}.
  settings: {}
  # It must be longer than the settings drain_delay (5s here) and drain (8s) together.
  terminationGracePeriodSeconds: 30
  # Further names in the certificate, for callers from outside the cluster.
  dnsNames: []
  serviceAccountAnnotations: {}
  # For files that your settings name, such as another model.
  volumes: []
  volumeMounts: []
  # The chart adds each one's labelSelector.
  topologySpreadConstraints:
    - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
    - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway}
  # The rest also apply to the chart's other pods.
  podLabels: {}
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""

services:
  journal: {}
  retrieval:
    resources:
      requests: {cpu: 500m, memory: 512Mi}
      # The index can take 1 GiB, and each of two documents' parsers 512 MiB.
      limits: {memory: 3Gi}
  sandbox-snapshot:
    resources:
      limits: {memory: 2Gi}
  audit: {}
  credential-broker: {}

# Runs PostgreSQL, Valkey, MinIO and Vault in the release, for a trial. `helm uninstall` deletes their data.
evaluation:
  enabled: false
  # Of each of the three volumes.
  storage: 5Gi
  # Empty for the cluster's default.
  storageClass: ""
