{{/* What the gate's pods and the console's have in common. */}}

{{/* The value of GATEKEEPER_X. Being in the pod's spec, a change to it replaces the pods. */}}
{{- define "gatekeeper.properties" -}}
{{- $under := .propertiesUnder | default "" -}}
{{- range $key, $value := .Values.kafka.properties -}}
{{- $secret := regexMatch "password|passphrase|secret|user\\.info|key\\.pem|auth\\.token|oauthbearer\\.config|jaas" $key -}}
{{- if and $secret (not (regexMatch "\\$\\{(env|file):" (toString $value))) -}}
{{- fail (printf "%skafka.properties: %s would be readable in the pod's spec; list its Secret under `%[1]ssecrets`, and write ${file:/etc/gatekeeper/secrets/NAME/KEY}" $under $key) -}}
{{- end -}}
{{- if has $key (list "transactional.id" "group.instance.id") -}}
{{- fail (printf "%skafka.properties: the chart gives each pod its own %s; see clusterName and staticMembership" $under $key) -}}
{{- end -}}
{{- /* Helm reads every number as a float, and would print a million as 1e+06. */ -}}
{{ $key }}={{ kindIs "string" $value | ternary $value (toJson $value) }}
{{ end -}}
{{- end -}}

{{- define "gatekeeper.env" -}}
- name: GATEKEEPER_BOOTSTRAP_SERVERS
  value: {{ required "kafka.bootstrapServers is needed" .Values.kafka.bootstrapServers | quote }}
{{- with .Values.kafka.schemaRegistry }}
- name: GATEKEEPER_SCHEMA_REGISTRY
  value: {{ quote . }}
{{- end }}
{{- with .Values.kafka.awsMskIam }}
- name: GATEKEEPER_AWS_MSK_IAM
  value: {{ quote . }}
{{- end }}
{{- with .Values.awsRegion }}
- name: AWS_REGION
  value: {{ quote . }}
{{- end }}
- name: GATEKEEPER_GROUP
  value: {{ .Values.gate.group | quote }}
{{- with include "gatekeeper.properties" . }}
- name: GATEKEEPER_X
  value: {{ quote . }}
{{- end }}
- name: POLARS_MAX_THREADS
  value: {{ .Values.polarsThreads | quote }}
{{- with .Values.env }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{/* As it is written before a port. */}}
{{- define "gatekeeper.listenHost" -}}
{{- contains ":" .Values.listenHost | ternary (printf "[%s]" .Values.listenHost) .Values.listenHost -}}
{{- end -}}

{{- define "gatekeeper.container" -}}
{{- $repository := required "image.repository is needed: build the Dockerfile, and push it to a registry of yours" .Values.image.repository -}}
{{- if .Values.image.digest -}}
image: {{ printf "%s@%s" $repository .Values.image.digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" $repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  {{- /* Never by subPath, which would stop the files from following their ConfigMap. */}}
  - {name: contracts, mountPath: /etc/gatekeeper/contracts, readOnly: true}
  - {name: tmp, mountPath: /tmp}
  {{- range $index, $name := .Values.secrets }}
  - {name: secret-{{ $index }}, mountPath: /etc/gatekeeper/secrets/{{ $name }}, readOnly: true}
  {{- end }}
  {{- with .Values.extraVolumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}

{{- define "gatekeeper.pod" -}}
serviceAccountName: {{ include "gatekeeper.serviceAccount" . | quote }}
automountServiceAccountToken: false
{{- /* A Service would otherwise add variables, and those of one named gatekeeper start as the gate's own do. */}}
enableServiceLinks: false
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- range $key := list "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
volumes:
  - name: contracts
    configMap:
      name: {{ .Values.contracts.existingConfigMap | default (printf "%s-contracts" (include "gatekeeper.name" .)) | quote }}
      {{- with .Values.contracts.files }}
      items:
        {{- range $path, $_ := . }}
        - {key: {{ include "gatekeeper.fileKey" $path | quote }}, path: {{ $path | quote }}}
        {{- end }}
      {{- end }}
  - name: tmp
    emptyDir: {sizeLimit: 1Gi}
  {{- range $index, $name := .Values.secrets }}
  - name: secret-{{ $index }}
    secret: {secretName: {{ $name | quote }}, defaultMode: 288} {{- /* 0440 */}}
  {{- end }}
  {{- with .Values.extraVolumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end -}}
