{{- /* The files of contracts.files. */ -}}
{{- with .Values.contracts.files -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "gatekeeper.name" $ }}-contracts
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "gatekeeper.labels" $ | nindent 4 }}
{{- $data := dict }}
{{- range $path, $text := . }}
{{- $key := include "gatekeeper.fileKey" $path }}
{{- if hasKey $data $key }}
{{- fail (printf "contracts.files: %s and another path would both have the key %s; rename one" $path $key) }}
{{- end }}
{{- $_ := set $data $key $text }}
{{- end }}
data: {{- toYaml $data | nindent 2 }}
{{- end }}
