# Prometheus in docker-compose.yml: it scrapes every replica of the gate, and evaluates the project's alerts.
global:
  scrape_interval: 5s
  evaluation_interval: 5s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: gatekeeper
    # The name has one address for each replica.
    dns_sd_configs: [{names: [gate], type: A, port: 9464, refresh_interval: 5s}]
