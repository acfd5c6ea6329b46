# An example of production values. Copy it, and put in your own names and addresses.

certificates:
  issuer: {name: custody, kind: ClusterIssuer}

clients:
  chat:
    role: gateway
    tenants: ["*"]
    namespace: assistant
    podLabels: {app: chat}
  agent:
    role: worker
    tenants: ["*"]
    namespace: assistant
    podLabels: {app: agent}

database:
  host: postgres.example.internal
  caConfigMap: stores-ca

valkey:
  url: rediss://valkey.example.internal:6379
  caConfigMap: stores-ca

objects:
  url: s3://custody
  ledgerMirrorUrl: s3://custody-ledger
  options:
    aws_endpoint: https://s3.example.internal:9000
    aws_region: us-east-1
  caConfigMap: stores-ca
  credentialsSecret: custody-objects

trail:
  keySecret: custody-trail

vault:
  url: https://vault.example.internal:8200
  caConfigMap: stores-ca

networkPolicy:
  egress:
    database:
      - to: [{ipBlock: {cidr: 10.20.1.0/24}}]
        ports: [{port: 5432}]
    valkey:
      - to: [{ipBlock: {cidr: 10.20.2.0/24}}]
        ports: [{port: 6379}]
    objects:
      - to: [{ipBlock: {cidr: 10.20.3.0/24}}]
        ports: [{port: 9000}]
    vault:
      - to: [{ipBlock: {cidr: 10.20.4.0/24}}]
        ports: [{port: 8200}]
  scrapers:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}

monitoring:
  podMonitor: true
  alerts: true
  dashboard: true

services:
  journal:
    autoscaling: {maxReplicas: 6}
  retrieval:
    autoscaling: {maxReplicas: 6}
