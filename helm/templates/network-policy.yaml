{{- /* Lets in only the scrapers, and lets out only DNS and what the values name. It covers the console too. */ -}}
{{- if .Values.networkPolicy.enabled -}}
{{- if not .Values.networkPolicy.egress -}}
{{- fail "networkPolicy.egress is empty, which would cut the gates off from Kafka and the registry" -}}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "gatekeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gatekeeper.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "gatekeeper.releaseSelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- /* A rule with an empty `from` would let in everyone. */}}
  {{- with .Values.networkPolicy.metricsFrom }}
  ingress:
    - from: {{- toYaml . | nindent 8 }}
      ports: [{port: 9464, protocol: TCP}]
  {{- end }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml .Values.networkPolicy.egress | nindent 4 }}
{{- end }}
