{{- /* The console's address inside the cluster. */ -}}
{{- if include "gatekeeper.consoleServed" . -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "gatekeeper.name" . }}-console
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "gatekeeper.labels" . | nindent 4 }}
    app.kubernetes.io/component: console
  {{- with (.Values.console.service).annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  selector: {{- include "gatekeeper.consoleSelector" . | nindent 4 }}
  ports:
    - {name: http, port: 9465, targetPort: http}
{{- end }}
