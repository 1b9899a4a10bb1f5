{{- /* The project's dashboard. The file is a link to rules/dashboard.json, which `helm package` replaces with a copy. */ -}}
{{- if .Values.dashboard.enabled -}}
{{- $dashboard := .Files.Get "files/dashboard.json" -}}
{{- $_ := (fromJson $dashboard).panels | required "files/dashboard.json must be a link to rules/dashboard.json: clone with core.symlinks=true" -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gatekeeper.name" . }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gatekeeper.with" (list (include "gatekeeper.labels" .) .Values.dashboard.labels) | nindent 4 }}
  {{- with .Values.dashboard.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data: {{- dict "kafka-gatekeeper.json" $dashboard | toYaml | nindent 2 }}
{{- end }}
