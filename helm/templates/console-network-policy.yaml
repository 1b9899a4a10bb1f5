{{- /* What the console alone may do, beyond what network-policy.yaml allows every pod. Policies add up. */ -}}
{{- $policy := .Values.networkPolicy -}}
{{- $served := include "gatekeeper.consoleServed" . -}}
{{- if and $policy.enabled .Values.console.enabled (or $served $policy.consoleEgress) -}}
{{- if and $served (not $policy.consoleFrom) -}}
{{- fail "networkPolicy.consoleFrom is empty, so nothing could reach the console's Service; name your ingress controller or proxy" -}}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "gatekeeper.name" . }}-console
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gatekeeper.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "gatekeeper.consoleSelector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
  {{- if $served }}
  ingress:
    - from: {{- toYaml $policy.consoleFrom | nindent 8 }}
      ports: [{port: 9465, protocol: TCP}]
  {{- end }}
  {{- with $policy.consoleEgress }}
  egress: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
