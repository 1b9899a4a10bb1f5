{{- /* The gates. A StatefulSet, so that a pod keeps its name and with it its transactional id. It has no disk. */ -}}
{{- $member := list .Values.clusterName .Release.Namespace "${env:POD_NAME}" | compact | join "." -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "gatekeeper.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gatekeeper.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  serviceName: {{ include "gatekeeper.name" . }}
  {{- /* In order, one unready pod would keep the others from being made, and a bad release from being replaced. */}}
  podManagementPolicy: Parallel
  {{- /* The group settles before a rollout takes the next pod. */}}
  minReadySeconds: 10
  selector:
    matchLabels: {{- include "gatekeeper.gateSelector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gatekeeper.with" (list (include "gatekeeper.gateSelector" .) .Values.podLabels) | nindent 8 }}
      annotations:
        checksum/names-and-topics: {{ include "gatekeeper.namesAndTopics" . | sha256sum | quote }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "gatekeeper.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ .Values.terminationGracePeriodSeconds }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "gatekeeper.gateSelector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      containers:
        - name: gate
          {{- include "gatekeeper.container" . | nindent 10 }}
          args:
            - run
            {{- include "gatekeeper.contractArguments" . | trim | nindent 12 }}
            - --wait
            - {{ printf "--listen=%s:9464" (include "gatekeeper.listenHost" .) | quote }}
            - {{ printf "--start=%s" .Values.gate.start | quote }}
            - --log-level={{ .Values.gate.logLevel }}
            {{- if .Values.gate.shadow }}
            - --shadow
            {{- end }}
            {{- if not .Values.gate.registerSchemas }}
            - --no-register-schemas
            {{- end }}
            {{- with .Values.gate.breaker }}
            - --breaker={{ int64 . }}
            {{- end }}
            {{- if gt (int .Values.gate.workers) 1 }}
            - --workers={{ int .Values.gate.workers }}
            {{- end }}
            {{- /* Either way the transactional id starts with GROUP.MEMBER, which one prefixed ACL covers. */}}
            {{- if .Values.staticMembership.enabled }}
            - -X
            - {{ printf "group.instance.id=%s" $member | quote }}
            {{- $stated := default dict .Values.kafka.properties }}
            {{- if not (or (eq (get $stated "group.protocol") "consumer") (hasKey $stated "session.timeout.ms")) }}
            - -X
            - session.timeout.ms={{ mul .Values.staticMembership.sessionTimeoutSeconds 1000 }}
            {{- end }}
            {{- else }}
            - -X
            - {{ printf "transactional.id=%s.%s" .Values.gate.group $member | quote }}
            {{- end }}
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            {{- with include "gatekeeper.consoleUrl" . }}
            - name: GATEKEEPER_CONSOLE_URL
              value: {{ quote . }}
            {{- end }}
            {{- include "gatekeeper.env" . | nindent 12 }}
          ports:
            - {name: metrics, containerPort: 9464}
          {{- /* /healthz fails only for what a restart cures. /readyz fails in an outage too, so it restarts nothing. */}}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          resources: {{- toYaml .Values.resources | nindent 12 }}
