# A trial that needs nothing but the images and a default storage class. It is not for real data.
#
#   helm install custody helm/custody -f helm/custody/evaluation.yaml --wait

evaluation:
  enabled: true

certificates:
  source: evaluation

defaults:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  # For `kubectl port-forward`.
  dnsNames: [localhost]

services:
  retrieval:
    resources:
      requests: {cpu: 100m, memory: 256Mi}
