# Values that turn on every part of the chart, on top of the least that it needs.
image: {digest: "sha256:0000000000000000000000000000000000000000000000000000000000000000", pullSecrets: [pull]}
kafka:
  properties:
    message.max.bytes: 2000000
    sasl.password: ${file:/etc/gatekeeper/secrets/kafka-login/password}
secrets: [kafka-login]
env:
  - name: REGISTRY_PASSWORD
    valueFrom:
      secretKeyRef: {name: registry-login, key: password}
gate: {breaker: 1000000, registerSchemas: false}
clusterName: east
staticMembership: {enabled: true}
listenHost: "::"
disruptionBudget: {maxUnavailable: 25%}
serviceMonitor: {enabled: true, labels: {release: monitoring}}
prometheusRule: {enabled: true, labels: {release: monitoring}}
dashboard: {enabled: true, annotations: {grafana_folder: Kafka}}
networkPolicy:
  enabled: true
  egress:
    - to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: kafka}}}]
      ports: [{port: 9092}, {port: 8081}]
autoscaling:
  enabled: true
  lagPerReplica: 1000000
  prometheusUrl: http://prometheus.monitoring:9090
  authModes: bearer
  triggerAuthentication: prometheus-login
console: {enabled: true}
serviceAccount: {annotations: {example.com/role: gate}}
podLabels: {team: rides}
podAnnotations: {example.com/note: "1"}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: streaming, operator: Exists}]
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - {weight: 1, preference: {matchExpressions: [{key: streaming, operator: Exists}]}}
extraVolumes: [{name: authority, configMap: {name: authority}}]
extraVolumeMounts: [{name: authority, mountPath: /etc/authority}]
