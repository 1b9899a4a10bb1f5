{{/* Where the contracts come from, which of them run, and which changes to them need new pods. */}}

{{/* A ConfigMap's key cannot hold a slash. The volume puts each file back at its path. */}}
{{- define "gatekeeper.fileKey" -}}
{{- replace "/" "__" . -}}
{{- end -}}

{{/* As a JSON list. It is empty for a whole ConfigMap of the user's, whose keys are not known here. */}}
{{- define "gatekeeper.contractFiles" -}}
{{- $contracts := .Values.contracts -}}
{{- if eq (empty $contracts.files) (empty $contracts.existingConfigMap) -}}
{{- fail "give either contracts.files or contracts.existingConfigMap" -}}
{{- end -}}
{{- $run := default list $contracts.run -}}
{{- if $contracts.files -}}
{{- range $run -}}
{{- if not (hasKey $contracts.files .) -}}
{{- fail (printf "contracts.run names %s, which is not in contracts.files" .) -}}
{{- end -}}
{{- end -}}
{{- range $path, $_ := $contracts.files -}}
{{- if and (not $contracts.run) (regexMatch "(?i)\\.ya?ml$" $path) -}}
{{- $run = append $run $path -}}
{{- end -}}
{{- end -}}
{{- if not $run -}}
{{- fail "contracts.files holds no .yaml or .yml file; name the contracts in contracts.run" -}}
{{- end -}}
{{- end -}}
{{- toJson $run -}}
{{- end -}}

{{/* Files are named one by one, because a ConfigMap's folders are links and a search does not follow those. */}}
{{- define "gatekeeper.contractArguments" -}}
{{- range include "gatekeeper.contractFiles" . | fromJsonArray }}
- /etc/gatekeeper/contracts/{{ . }}
{{- else }}
- /etc/gatekeeper/contracts
{{- end }}
{{- end -}}

{{/* A running gate loads any other change by itself, and keeps its old contract if the new one is unusable. */}}
{{- define "gatekeeper.namesAndTopics" -}}
{{- range $path := include "gatekeeper.contractFiles" . | fromJsonArray -}}
{{- $contract := get (default dict $.Values.contracts.files) $path | fromYaml -}}
{{- with $contract.Error -}}
{{- fail (printf "contracts.files: %s is not YAML; `gatekeeper lint` says where: %s" $path .) -}}
{{- end -}}
{{- pick $contract "name" "topic" | toJson -}}
{{- end -}}
{{- end -}}
