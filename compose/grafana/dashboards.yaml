# Has Grafana in docker-compose.yml load rules/dashboard.json.
apiVersion: 1
providers:
  - name: gatekeeper
    type: file
    options: {path: /etc/grafana/dashboards}
