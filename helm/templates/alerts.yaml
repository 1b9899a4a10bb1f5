{{- /* The project's alerts. The file is a link to rules/alerts.yaml, which `helm package` replaces with a copy. */ -}}
{{- if .Values.prometheusRule.enabled -}}
{{- $rules := .Files.Get "files/alerts.yaml" -}}
{{- with .Values.prometheusRule.repositoryUrl -}}
{{- $rules = replace "runbook_url: " (printf "runbook_url: %s/" (trimSuffix "/" .)) $rules -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "gatekeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gatekeeper.with" (list (include "gatekeeper.labels" .) .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups: {{- (fromYaml $rules).groups | required "files/alerts.yaml must be a link to rules/alerts.yaml: clone with core.symlinks=true" | toYaml | nindent 4 }}
{{- end }}
