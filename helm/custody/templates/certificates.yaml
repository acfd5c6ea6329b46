{{- if eq .Values.certificates.source "cert-manager" }}
{{- range $name, $identity := include "custody.identities" . | fromYaml }}
{{- if .secret }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ include "custody.name" (list $ $name) }}
  namespace: {{ quote .namespace }}
  labels: {{- include "custody.labels" (list $ $name) | nindent 4 }}
spec:
  secretName: {{ .secret }}
  commonName: {{ .commonName }}
  uris: [{{ quote .uri }}]
  {{- with .dnsNames }}
  dnsNames: {{- toYaml . | nindent 4 }}
  {{- end }}
  usages: [digital signature, client auth{{ if .dnsNames }}, server auth{{ end }}]
  duration: {{ $.Values.certificates.duration }}
  privateKey: {algorithm: ECDSA, size: 256, encoding: PKCS8, rotationPolicy: Always}
  issuerRef: {{- toYaml $.Values.certificates.issuer | nindent 4 }}
{{- end }}
{{- end }}
{{- end }}
