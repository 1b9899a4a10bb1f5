# A whole stack to try the gate in. Nothing here has a secret login, so every port is published on loopback alone.
# The console is at http://127.0.0.1:9465/. Sign in as operator, approver or viewer, each with the password demo.
#
#   docker compose up --build --detach --wait
#   DEMO_UNIT=fahrenheit docker compose up --detach producer    # break the stream; leave the variable out to mend it
#   DEMO_APPROVE_OVER=100 docker compose up --detach console    # have a second operator approve
#   docker compose down --volumes
name: kafka-gatekeeper

x-gatekeeper: &gatekeeper
  build: .
  environment: &connection
    GATEKEEPER_BOOTSTRAP_SERVERS: kafka:19092
    # The demo's producer writes Avro. A contract with `wire: json` does not use this.
    GATEKEEPER_SCHEMA_REGISTRY: http://registry:8081
    POLARS_MAX_THREADS: "1"
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-checked: &checked
  interval: 5s
  timeout: 10s
  retries: 5
  start_period: 2m

services:
  kafka:
    image: apache/kafka:4.4.0
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: INSIDE://0.0.0.0:19092,HOST://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: INSIDE://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: INSIDE:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      # These default to three brokers, and with one no transaction would ever begin.
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    # A lone broker that is killed can lose track of a transaction.
    stop_grace_period: 1m
    healthcheck:
      <<: *checked
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]
      # Each check starts a JVM.
      interval: 15s
      timeout: 30s

  registry:
    image: confluentinc/cp-schema-registry:8.0.0
    environment:
      SCHEMA_REGISTRY_HOST_NAME: registry
      SCHEMA_REGISTRY_LISTENERS: http://0.0.0.0:8081
      SCHEMA_REGISTRY_KAFKASTORE_BOOTSTRAP_SERVERS: PLAINTEXT://kafka:19092
      SCHEMA_REGISTRY_KAFKASTORE_TOPIC_REPLICATION_FACTOR: "1"
    ports: ["127.0.0.1:8081:8081"]
    depends_on:
      kafka: {condition: service_healthy}
    healthcheck:
      <<: *checked
      test: [CMD, curl, --fail, --silent, "http://127.0.0.1:8081/subjects"]

  # A gate does not start without its source topic. Sending nothing creates it, and registers its schema.
  setup:
    <<: *gatekeeper
    command: [demo, produce, --count, "0"]
    restart: "no"
    depends_on:
      registry: {condition: service_healthy}

  producer:
    <<: *gatekeeper
    command: [demo, produce, --rate, "50", --unit, "${DEMO_UNIT:-celsius}"]
    depends_on:
      setup: {condition: service_completed_successfully}

  gate:
    <<: *gatekeeper
    command: [run, /etc/gatekeeper/contracts, --wait, --listen, "0.0.0.0:9464"]
    environment:
      <<: *connection
      # Where its alerts link to.
      GATEKEEPER_CONSOLE_URL: &console-url http://127.0.0.1:9465
    # The folder, since an editor that replaces a file would leave a mounted file behind.
    volumes: &contracts ["./compose/contracts:/etc/gatekeeper/contracts:ro"]
    # It gives its last transaction up to 25 seconds.
    stop_grace_period: 40s
    depends_on:
      setup: {condition: service_completed_successfully}
    healthcheck:
      <<: *checked
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9464/readyz')"]

  # It shares the proxy's network and listens on their loopback, so nothing but the proxy can reach it and name a user.
  console:
    <<: *gatekeeper
    network_mode: service:proxy
    command: [console, /etc/gatekeeper/contracts, --listen, "127.0.0.1:9466", --actions]
    environment:
      <<: *connection
      GATEKEEPER_PUBLIC_URL: *console-url
      GATEKEEPER_TRUSTED_PROXY: 127.0.0.1
      GATEKEEPER_OPERATORS: operators
      GATEKEEPER_APPROVE_OVER: ${DEMO_APPROVE_OVER:-}
      GATEKEEPER_COMMAND_PREFIX: docker compose exec console
    volumes: *contracts
    stop_grace_period: 40s
    depends_on:
      gate: {condition: service_healthy}
      # A proxy that restarts has a new network.
      proxy: {condition: service_started, restart: true}
    healthcheck:
      <<: *checked
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9465/-/healthy')"]

  proxy:
    image: caddy:2.11.2-alpine
    volumes: ["./compose/Caddyfile:/etc/caddy/Caddyfile:ro"]
    ports: ["127.0.0.1:9465:9465"]
    read_only: true
    tmpfs: [/config, /data]
    cap_drop: [ALL]
    # The image's program is marked with this capability, and does not start without it.
    cap_add: [NET_BIND_SERVICE]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    healthcheck:
      <<: *checked
      test: [CMD, nc, -z, 127.0.0.1, "9465"]

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./rules/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]
    healthcheck:
      <<: *checked
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/gatekeeper.json
      # It has no business outside this stack.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PLUGIN_ADMIN_ENABLED: "false"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ./compose/grafana/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./compose/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/gatekeeper.yaml:ro
      - ./rules/dashboard.json:/etc/grafana/dashboards/gatekeeper.json:ro
    ports: ["127.0.0.1:3000:3000"]
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *checked
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  kafka:
