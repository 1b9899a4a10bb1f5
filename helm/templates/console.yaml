{{- /* The console's pod. Without a Service, only those who may forward a port can reach it. */ -}}
{{- if .Values.console.enabled -}}
{{- include "gatekeeper.consoleRefusals" . -}}
{{- $console := .Values.console -}}
{{- $name := printf "%s-console" (include "gatekeeper.name" .) -}}

{{- /* What the templates that it shares with the gates are given: the values, with its own login in place of theirs. */ -}}
{{- $values := deepCopy .Values -}}
{{- $own := dict "Values" $values "Release" .Release "Chart" .Chart -}}
{{- with ($console.kafka).properties -}}
{{- $_ := set $values.kafka "properties" . -}}
{{- $_ := set $own "propertiesUnder" "console." -}}
{{- end -}}
{{- $_ := set $values "secrets" ($console.secrets | default .Values.secrets) -}}
{{- $_ := set $values "env" ($console.env | default .Values.env) -}}
{{- $_ := set $values.serviceAccount "name" ($console.serviceAccountName | default .Values.serviceAccount.name) -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gatekeeper.labels" . | nindent 4 }}
spec:
  {{- /* Two consoles would each run jobs, and each know only its own. */}}
  replicas: 1
  {{- /* The old pod is stopped first. Type Recreate would fail a server-side upgrade of a release with the default type. */}}
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  selector:
    matchLabels: {{- include "gatekeeper.consoleSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gatekeeper.with" (list (include "gatekeeper.consoleSelector" .) .Values.podLabels) | nindent 8 }}
      annotations:
        {{- /* A changed file takes minutes to reach a running pod, which would go on showing a field that became sensitive. */}}
        checksum/contracts: {{ toJson .Values.contracts.files | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "gatekeeper.pod" $own | nindent 6 }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      containers:
        - name: console
          {{- include "gatekeeper.container" $own | nindent 10 }}
          args:
            - console
            {{- include "gatekeeper.contractArguments" . | trim | nindent 12 }}
            {{- include "gatekeeper.consoleFlags" . | fromJsonArray | toYaml | nindent 12 }}
          env:
            {{- /* A variable, which an image that lacks the flag ignores. */}}
            - name: GATEKEEPER_COMMAND_PREFIX
              value: kubectl --namespace {{ .Release.Namespace }} exec deployment/{{ $name }} --
            {{- with $console.existingSecret }}
            - name: GATEKEEPER_SESSION_KEY
              valueFrom:
                secretKeyRef: {name: {{ quote . }}, key: session-key}
            {{- end }}
            {{- if eq (include "gatekeeper.consoleSignIn" .) "oidc" }}
            - name: GATEKEEPER_OIDC_CLIENT_SECRET
              valueFrom:
                secretKeyRef: {name: {{ quote $console.existingSecret }}, key: client-secret}
            {{- end }}
            {{- include "gatekeeper.env" $own | nindent 12 }}
          {{- /* A kubelet cannot reach the pod's loopback. */}}
          {{- if include "gatekeeper.consoleServed" . }}
          ports:
            - {name: http, containerPort: 9465}
          {{- /* It passes in an outage of Kafka too, which is when the pages are needed to say so. */}}
          startupProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /-/healthy, port: http}
            periodSeconds: 10
            timeoutSeconds: 10
            failureThreshold: 3
          {{- end }}
          resources: {{- toYaml $console.resources | nindent 12 }}
{{- end }}
