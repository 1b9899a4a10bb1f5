{{- /* The way from console.publicUrl to the console's Service. */ -}}
{{- if and .Values.console.enabled (.Values.console.ingress).enabled -}}
{{- $ingress := .Values.console.ingress -}}
{{- $host := include "gatekeeper.consoleHost" . -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "gatekeeper.name" . }}-console
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gatekeeper.labels" . | nindent 4 }}
  {{- with $ingress.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with $ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if hasPrefix "https:" (include "gatekeeper.consoleUrl" .) }}
  tls:
    - hosts: [{{ quote $host }}]
      {{- with $ingress.tlsSecret }}
      secretName: {{ quote . }}
      {{- end }}
  {{- end }}
  rules:
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service: {name: {{ include "gatekeeper.name" . }}-console, port: {name: http}}
{{- end }}
