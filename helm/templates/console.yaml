{{- /* The console. It shows records and has no login, so only those who may forward a port can reach it. */ -}}
{{- if .Values.console.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "gatekeeper.name" . }}-console
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gatekeeper.labels" . | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "gatekeeper.consoleSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gatekeeper.with" (list (include "gatekeeper.consoleSelector" .) .Values.podLabels) | nindent 8 }}
      annotations:
        {{- /* Unlike a gate it reads its contracts once, and must not go on showing a field that became sensitive. */}}
        checksum/contracts: {{ toJson .Values.contracts.files | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "gatekeeper.pod" . | nindent 6 }}
      containers:
        - name: console
          {{- include "gatekeeper.container" . | nindent 10 }}
          args:
            - console
            {{- include "gatekeeper.contractArguments" . | trim | nindent 12 }}
            - --listen=127.0.0.1:9465
          env:
            {{- include "gatekeeper.env" . | nindent 12 }}
          resources: {{- toYaml .Values.console.resources | nindent 12 }}
{{- end }}
