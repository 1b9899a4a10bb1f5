# The chart's settings. An image, Kafka and contracts must be given; docs/deployment.md has an example.

image:
  # Where you pushed the image that the Dockerfile builds. None is published.
  repository: ""
  # The chart's appVersion if empty. A digest, as sha256:…, wins over it.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

kafka:
  bootstrapServers: ""
  # Contracts with `wire: json` or `wire: glue` need none.
  schemaRegistry: ""
  # The region of an Amazon MSK cluster, to sign in to it by IAM. serviceAccount.annotations can name the role.
  awsMskIam: ""
  # Properties of librdkafka and of the registry's client. A secret must be a reference:
  #   sasl.password: ${file:/etc/gatekeeper/secrets/kafka-login/password}
  properties: {}

# AWS_REGION, in which `wire: glue` finds its registry.
awsRegion: ""

# Names of Secrets. Each is mounted at /etc/gatekeeper/secrets/NAME, with a file for each key.
secrets: []
# Further variables, as in a container. ${env:NAME} in a property reads one.
env: []

contracts:
  # Contracts with their schemas, profiles and pandera modules, as path: text. A path may have folders in it.
  files: {}
  # Or a ConfigMap of your own, with a key for each file.
  existingConfigMap: ""
  # The files to run. If empty, every .yaml and .yml file.
  run: []

# These are the flags of `gatekeeper run`.
gate:
  group: gatekeeper.{name}
  start: earliest
  shadow: false
  registerSchemas: true
  # 0 is off.
  breaker: 0
  logLevel: info
  # Processes in each pod, to use that many cores. Multiply `resources` by it. See docs/reference/workers.md.
  workers: 1

# Once replicas × gate.workers passes the source's partitions, some stand idle.
replicas: 2
# Part of each transactional id. Set it where two Kubernetes clusters run this release against one Kafka.
clusterName: ""
staticMembership:
  # A pod that restarts keeps its partitions and causes no rebalance, but they stand still until it is back.
  enabled: false
  # How long they may stand still. Under group.protocol=consumer the broker sets this.
  sessionTimeoutSeconds: 45

# For the whole pod, and sized for one worker, which uses one core at most. There is no CPU limit, because being
# throttled lengthens transactions.
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 1Gi}
# For each worker. Without a CPU limit, polars would start threads for every core of the node.
polarsThreads: 1
# A gate gives its last transaction up to 25 seconds.
terminationGracePeriodSeconds: 40
# Where metrics, probes and a console with a Service listen. In a cluster that has only IPv6, "::".
listenHost: 0.0.0.0

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Needs the Prometheus Operator. `labels` are those that your Prometheus selects by.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}
# The alerts cover every gate that a Prometheus scrapes, so enable them in one release only.
prometheusRule:
  enabled: false
  labels: {}
  # Where your copy of the repository is browsed. It goes before docs/runbooks.md in each alert's link.
  repositoryUrl: ""
# A ConfigMap for the sidecar of Grafana's chart. One release is enough here too.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}
  annotations: {}

networkPolicy:
  enabled: false
  # The peers that may read the metrics. If empty, none may.
  metricsFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
  # Egress rules that reach every broker, the registry and any token endpoint, such as STS. DNS is allowed besides.
  egress: []
  # The peers that may reach the console's Service, such as the pods of your ingress controller.
  consoleFrom: []
  # Further egress rules for the console alone, such as to the OpenID provider.
  consoleEgress: []

# Needs KEDA, and a Prometheus that scrapes the gates with the labels `namespace` and `pod`.
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 6
  # Records that wait for their window are lag too, so keep this well above window.size × partitions.
  lagPerReplica: 100000
  prometheusUrl: ""
  # For a Prometheus with a login: KEDA's authModes, and the name of a TriggerAuthentication.
  authModes: ""
  triggerAuthentication: ""

# Without `service` or `ingress`, it listens on its pod's loopback alone and is reached by `kubectl port-forward`.
console:
  enabled: false
  # Where browsers reach it, such as https://gatekeeper.example.com. The gates' alerts link there.
  publicUrl: ""
  service:
    enabled: false
    annotations: {}
  # For the host of publicUrl, with TLS if that is https. It brings the Service with it.
  ingress:
    enabled: false
    className: ""
    annotations: {}
    # The Secret with the certificate. If empty, the controller chooses one.
    tlsSecret: ""
    # With trustedProxy: your word that the controller signs users in, and overwrites the two headers.
    signsUsersIn: false

  # Lets operators repair, release, accept, dismiss and resume. Behind a Service it needs oidc or trustedProxy.
  actions: false
  # A second operator approves whatever changes values, or settles more than this many records.
  approveOver: null
  # The groups, or values of oidc.roleClaim, that may act, and those that may only look: anyone signed in, if empty.
  operators: []
  viewers: []
  # A Secret with the keys `session-key`, of 32 random characters or more, and, for oidc, `client-secret`.
  existingSecret: ""
  # Register PUBLIC_URL/-/callback with the provider.
  oidc:
    issuer: ""
    clientId: ""
    # Asked for besides openid, profile and email.
    scopes: []
    # groups if empty.
    roleClaim: ""
    # The claim that holds a user's name, where the usual ones do not.
    nameClaim: ""
  # Or a proxy that signs users in. Whatever connects from these addresses or ranges can name any user.
  trustedProxy:
    addresses: []
    # X-Forwarded-User and X-Forwarded-Groups if empty.
    userHeader: ""
    groupsHeader: ""

  # A login of its own, since acting needs other rights than a gate has. Each that is set replaces the gates' whole.
  kafka:
    properties: {}
  secrets: []
  env: []
  serviceAccountName: ""

  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 1Gi}

fullnameOverride: ""
serviceAccount:
  create: true
  name: ""
  # For an AWS role on EKS: {eks.amazonaws.com/role-arn: "arn:aws:iam::111122223333:role/gatekeeper"}
  annotations: {}
# Where the platform assigns the ids, as OpenShift does, set the three to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile: {type: RuntimeDefault}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
# If empty, the gates are spread over nodes and zones where that is possible.
topologySpreadConstraints: []
extraVolumes: []
extraVolumeMounts: []
