{{- /* Has the Prometheus Operator scrape every gate. */ -}}
{{- if .Values.serviceMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "gatekeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gatekeeper.with" (list (include "gatekeeper.labels" .) .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "gatekeeper.gateSelector" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .Values.serviceMonitor.interval }}
{{- end }}
