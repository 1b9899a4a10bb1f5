# Values for a console that is shared: behind an Ingress, with OpenID Connect, actions and a Kafka login of its own.
console:
  enabled: true
  publicUrl: https://Gatekeeper.example.com/
  service: {annotations: {example.com/note: "1"}}
  ingress:
    enabled: true
    className: public
    annotations: {cert-manager.io/cluster-issuer: public}
    tlsSecret: console-tls
  actions: true
  approveOver: 1000000
  operators: [on-call, "Data platform: leads"]
  viewers: [staff]
  existingSecret: console-login
  oidc:
    issuer: https://login.example.com/realms/staff
    clientId: gatekeeper
    scopes: [roles]
    roleClaim: roles
    nameClaim: upn
  kafka:
    properties:
      sasl.password: ${file:/etc/gatekeeper/secrets/console-kafka/password}
  secrets: [console-kafka]
  env: [{name: SSL_CERT_DIR, value: /etc/authority}]
  serviceAccountName: console
networkPolicy:
  consoleFrom: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ingress}}}]
  consoleEgress: [{ports: [{port: 443}]}]
