# An example of routing Gatekeeper's alerts. Merge it into your own configuration, and give each receiver its
# pagerduty_configs, slack_configs or the like: a receiver that has none drops what it gets. `rides-pager` and
# `rides-chat` show how to pass on an alert's link to the console.
route:
  receiver: platform-chat
  group_by: [namespace, contract, severity]
  routes:
    # Trouble with the gate itself goes to those who run it, and to the contract's owner as well.
    - matchers: ['alertname =~ "Gatekeeper.*"', 'concerns = "gate"']
      receiver: platform-chat
      continue: true
      routes:
        - matchers: ['severity = "page"']
          receiver: platform-pager

    # One such block for each `owner.team`.
    - matchers: ['alertname =~ "Gatekeeper.*"', 'team = "rides-backend"']
      receiver: rides-chat
      routes:
        - matchers: ['severity = "page"', 'concerns = "data"']
          receiver: rides-pager

    # A team that has no block yet must not lose its pages.
    - matchers: ['alertname =~ "Gatekeeper.*"', 'severity = "page"', 'concerns = "data"']
      receiver: platform-pager

# One cause, one notification.
inhibit_rules:
  - source_matchers: ['alertname = "GatekeeperIncidentOpen"']
    target_matchers: ['alertname =~ "GatekeeperMostRecordsQuarantined|GatekeeperQuarantineShareHigh"']
    equal: [namespace, contract]
  - source_matchers: ['alertname = "GatekeeperMostRecordsQuarantined"']
    target_matchers: ['alertname = "GatekeeperQuarantineShareHigh"']
    equal: [namespace, contract]
  # What waits is news once the flood is over, and is told then.
  - source_matchers: ['alertname =~ "GatekeeperIncidentOpen|GatekeeperMostRecordsQuarantined"']
    target_matchers: ['alertname = "GatekeeperRecordsWaiting"']
    equal: [namespace, contract]
  - source_matchers: ['alertname =~ "GatekeeperPartitionHalted|GatekeeperWaiting|GatekeeperStalled"']
    target_matchers: ['alertname = "GatekeeperLagGrowing"']
    equal: [namespace, contract]

receivers:
  - name: platform-pager
  - name: platform-chat
  - name: rides-pager
    pagerduty_configs:
      - routing_key_file: /etc/alertmanager/rides-pagerduty-key
        description: "{{ (index .Alerts 0).Annotations.summary }}"
        client: Gatekeeper
        client_url: "{{ (index .Alerts 0).Annotations.console_url }}"
  - name: rides-chat
    slack_configs:
      - api_url_file: /etc/alertmanager/rides-slack-url
        channel: "#rides"
        send_resolved: true
        text: |-
          {{ range .Alerts }}{{ .Annotations.summary }}
          {{- with .Annotations.cause }}, likely cause: {{ . }}{{ end }}
          {{- with .Annotations.console_url }} <{{ . }}|Open in the console>{{ end }}
          {{ end }}
