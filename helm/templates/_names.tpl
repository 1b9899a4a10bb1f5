{{/* The names and labels of a release's objects. */}}

{{/* A StatefulSet's name goes into a label with 11 more characters, and a label holds 63. */}}
{{- define "gatekeeper.name" -}}
{{- $name := contains "gatekeeper" .Release.Name | ternary .Release.Name (printf "%s-gatekeeper" .Release.Name) -}}
{{- $name = .Values.fullnameOverride | default $name | replace "." "-" -}}
{{- if gt (len $name) 52 -}}
{{- $name = printf "%s-%s" (trunc 43 $name | trimSuffix "-") (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "gatekeeper.releaseSelector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "gatekeeper.gateSelector" -}}
{{ include "gatekeeper.releaseSelector" . }}
app.kubernetes.io/component: gate
{{- end -}}

{{- define "gatekeeper.consoleSelector" -}}
{{ include "gatekeeper.releaseSelector" . }}
app.kubernetes.io/component: console
{{- end -}}

{{- define "gatekeeper.labels" -}}
{{ include "gatekeeper.releaseSelector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end -}}

{{/* The chart's labels, as YAML, with the user's. Selectors rest on the chart's, so those win. */}}
{{- define "gatekeeper.with" -}}
{{- merge (first . | fromYaml) (last . | default dict) | toYaml -}}
{{- end -}}

{{- define "gatekeeper.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (.Values.serviceAccount.create | ternary (include "gatekeeper.name" .) "default") -}}
{{- end -}}
