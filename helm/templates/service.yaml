{{- /* An address for each gate, to scrape it by. */ -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "gatekeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gatekeeper.labels" . | nindent 4 }}
    app.kubernetes.io/component: gate
spec:
  clusterIP: None
  {{- /* A gate is unready during an outage, which is when its metrics are needed most. */}}
  publishNotReadyAddresses: true
  selector: {{- include "gatekeeper.gateSelector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
