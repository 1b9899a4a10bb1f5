# Gatekeeper's alerts. Add this file to Prometheus's `rule_files`; docs/runbooks.md says what to do about each.
#
# Every alert has the labels `contract`, `team` and `on_call` (from the contract's owner), `severity` (page or warning)
# and `concerns` (data or gate). Replicas are merged by `namespace` and `contract`, so they raise one alert between
# them. Shadow gates are left out before anything is merged, and raise none.
#
# Whatever may change while an alert lasts, such as the guess at its cause or the console's address, is looked up in an
# annotation. As a label it would end the alert and begin another.
groups:
  # One group, because the rules of a group run in order and the alerts read what is recorded first.
  - name: gatekeeper
    rules:
      - record: instance:kafka_gatekeeper_enforcing:info
        expr: group by (job, instance, contract) (kafka_gatekeeper_shadow == 0)

      - record: contract:kafka_gatekeeper_seen:timestamp
        expr: |
          time() * group by (namespace, contract, team, on_call) (
            kafka_gatekeeper_contract_info and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )

      # The owner last seen. It outlives the gates, so that GatekeeperDown has a team, and it is one series even while
      # replicas disagree during a rollout, so that no join fails.
      - record: contract:kafka_gatekeeper_owner:info
        expr: |
          group by (namespace, contract, team, on_call) (
            topk by (namespace, contract) (1, max_over_time(contract:kafka_gatekeeper_seen:timestamp[7d]))
          )

      - record: contract:kafka_gatekeeper_console_seen:timestamp
        expr: |
          time() * group by (namespace, contract, url) (
            kafka_gatekeeper_console_info and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )

      # The incidents that stop records, with the number of replicas that give each kind of cause.
      - record: incident:kafka_gatekeeper_cause:count
        expr: |
          count by (namespace, contract, incident, field, reason, cause) (
            kafka_gatekeeper_incident_info{action=~"quarantine|halt"}
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )

      - record: contract:kafka_gatekeeper_waiting:max
        expr: |
          max by (namespace, contract, dependency) (
            kafka_gatekeeper_waiting and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )

      # Absent while any partition's lag is NaN, which means not known. A NaN here would spoil `deriv` for ten minutes.
      - record: contract:kafka_gatekeeper_lag_records:sum
        expr: |
          sum by (namespace, contract) (
            max by (namespace, contract, partition) (
              kafka_gatekeeper_lag_records and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
            )
          ) >= 0

      - record: contract:kafka_gatekeeper_records:increase10m
        expr: |
          sum by (namespace, contract, verdict) (
            increase(kafka_gatekeeper_records_total[10m])
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )

      # Fewer than ten records make no share worth telling anyone about.
      - record: contract:kafka_gatekeeper_quarantined:ratio10m
        expr: |
          sum by (namespace, contract) (contract:kafka_gatekeeper_records:increase10m{verdict="quarantined"} >= 10)
          / sum by (namespace, contract) (contract:kafka_gatekeeper_records:increase10m)

      # NaN from any replica makes the sum NaN, which compares as neither too low nor too high.
      - record: contract:kafka_gatekeeper_volume_records:sum
        expr: |
          sum by (namespace, contract, period) (
            kafka_gatekeeper_volume_records and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )

      - record: contract:kafka_gatekeeper_volume_limit_records:max
        expr: |
          max by (namespace, contract, bound) (
            kafka_gatekeeper_volume_limit_records
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )

      # A partition that moves is counted once. Absent while no replica knows, since NaN compares as false.
      - record: partition:kafka_gatekeeper_waiting_records:max
        expr: |
          max by (namespace, contract, partition) (
            kafka_gatekeeper_waiting_records >= 0
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )

      - record: partition:kafka_gatekeeper_waiting_incident_records:max
        expr: |
          max by (namespace, contract, partition) (
            kafka_gatekeeper_waiting_incident_records >= 0
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )

      # Each partition's last known count stands through a restart or a rebalance: records do not stop waiting for that.
      - record: contract:kafka_gatekeeper_waiting_records:sum
        expr: sum by (namespace, contract) (last_over_time(partition:kafka_gatekeeper_waiting_records:max[1h]))

      # Pages

      # The second half is for incidents that no gate names: an older release names none, and a gate only so many.
      - alert: GatekeeperIncidentOpen
        expr: |
          (
            group by (namespace, contract, incident, field, reason) (incident:kafka_gatekeeper_cause:count)
            or on (namespace, contract, field, reason) max by (namespace, contract, field, reason) (
              kafka_gatekeeper_open_incidents > 0
              and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
            )
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 1m
        labels: {severity: page, concerns: data}
        annotations:
          summary: "{{ $labels.contract }}: an incident is stopping records ({{ $labels.reason }}{{ with $labels.field }} on {{ . }}{{ end }})"
          description: "The console's page shows who sent the records, and what to do. So do `gatekeeper quarantine summary` and `gatekeeper quarantine repair`."
          cause: >-
            {{ with printf `incident:kafka_gatekeeper_cause:count{namespace=%q, contract=%q, incident=%q, cause!="unknown"}`
            $labels.namespace $labels.contract $labels.incident | query -}}
            {{ . | sortByLabel "cause" | first | label "cause" }}{{ else }}unknown{{ end }}
          console_url: &console_url >-
            {{ with printf `topk(1, max_over_time(contract:kafka_gatekeeper_console_seen:timestamp{namespace=%q, contract=%q}[2h]))`
            $labels.namespace $labels.contract | query -}}
            {{ . | first | label "url" }}{{ else }}http://127.0.0.1:9465{{ end -}}
            /{{ $labels.contract }}{{ with $labels.incident }}/{{ . }}{{ end }}
          runbook_url: docs/runbooks.md#gatekeeperincidentopen

      - alert: GatekeeperMostRecordsQuarantined
        expr: |
          (contract:kafka_gatekeeper_quarantined:ratio10m > 0.5)
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 2m
        labels: {severity: page, concerns: data}
        annotations:
          summary: "{{ $labels.contract }}: {{ $value | humanizePercentage }} of records are being quarantined"
          console_url: *console_url
          runbook_url: docs/runbooks.md#gatekeepermostrecordsquarantined

      - alert: GatekeeperPartitionHalted
        expr: |
          sum by (namespace, contract) (
            kafka_gatekeeper_halted_partitions > 0
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 1m
        labels: {severity: page, concerns: data}
        annotations:
          summary: "{{ $labels.contract }}: halted on {{ $value }} of its partitions"
          console_url: *console_url
          runbook_url: docs/runbooks.md#gatekeeperpartitionhalted

      # The newest record judged says nothing about the producer while the gate is behind or cut off.
      - alert: GatekeeperProducerSilent
        expr: |
          (
            time() - max by (namespace, contract) (
              kafka_gatekeeper_last_record_timestamp_seconds
              and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
            )
            > max by (namespace, contract) (
              kafka_gatekeeper_silence_limit_seconds
              and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
            )
            and on (namespace, contract) contract:kafka_gatekeeper_lag_records:sum == 0
            unless on (namespace, contract) contract:kafka_gatekeeper_waiting:max == 1
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 2m
        labels: {severity: page, concerns: data}
        annotations:
          summary: "{{ $labels.contract }}: no record for {{ $value | humanizeDuration }}"
          console_url: *console_url
          runbook_url: docs/runbooks.md#gatekeeperproducersilent

      # A gate that fails as it starts answers a scrape now and then, so being scraped does not count as being up.
      - alert: GatekeeperDown
        expr: |
          contract:kafka_gatekeeper_owner:info
          unless on (namespace, contract) (
            kafka_gatekeeper_assigned_partitions > 0
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )
          unless on (namespace, contract) contract:kafka_gatekeeper_waiting:max == 1
          unless on (namespace, contract) (
            (kafka_gatekeeper_start_failed == 1 or kafka_gatekeeper_stalled == 1)
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )
        for: 3m
        labels: {severity: page, concerns: gate}
        annotations:
          summary: "{{ $labels.contract }}: no gate is guarding the topic"
          runbook_url: docs/runbooks.md#gatekeeperdown

      - alert: GatekeeperWaiting
        expr: |
          (contract:kafka_gatekeeper_waiting:max == 1)
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 3m
        labels: {severity: page, concerns: gate}
        annotations:
          summary: "{{ $labels.contract }}: the gate is waiting for {{ $labels.dependency }}"
          runbook_url: docs/runbooks.md#gatekeeperwaiting

      - alert: GatekeeperStalled
        expr: |
          max by (namespace, contract) (
            kafka_gatekeeper_stalled == 1
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 3m
        labels: {severity: page, concerns: gate}
        annotations:
          summary: "{{ $labels.contract }}: the gate has stalled, and new clients have not cured it"
          runbook_url: docs/runbooks.md#gatekeeperstalled

      - alert: GatekeeperCannotStart
        expr: |
          max by (namespace, contract) (
            kafka_gatekeeper_start_failed == 1
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 3m
        labels: {severity: page, concerns: gate}
        annotations:
          summary: "{{ $labels.contract }}: the gate cannot start"
          runbook_url: docs/runbooks.md#gatekeepercannotstart

      # A gate finds a loss as it starts, usually before its first scrape, and `increase` does not see a first value.
      - alert: GatekeeperSourceRecordsLost
        expr: |
          group by (namespace, contract) (
            (
              increase(kafka_gatekeeper_lost_offsets_total[1h]) > 0
              or (
                max_over_time(kafka_gatekeeper_lost_offsets_total[1h]) > 0
                unless last_over_time(kafka_gatekeeper_lost_offsets_total[5m] offset 1h)
              )
            )
            and on (job, instance, contract) max_over_time(kafka_gatekeeper_shadow[1h]) == 0
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        labels: {severity: page, concerns: gate}
        annotations:
          summary: "{{ $labels.contract }}: source records were deleted before they were judged"
          runbook_url: docs/runbooks.md#gatekeepersourcerecordslost

      # Warnings

      # It begins with GatekeeperIncidentOpen, which should inhibit it, so it is already firing when the incident closes.
      # Records that broke a rule one at a time raise it only once they are many.
      - alert: GatekeeperRecordsWaiting
        expr: |
          (
            contract:kafka_gatekeeper_waiting_records:sum >= 1000
            or contract:kafka_gatekeeper_waiting_records:sum
              and on (namespace, contract) last_over_time(partition:kafka_gatekeeper_waiting_incident_records:max[1h]) > 0
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 1m
        labels: {severity: warning, concerns: data}
        annotations:
          summary: "{{ $labels.contract }}: {{ $value | printf `%.0f` }} quarantined records wait for a decision"
          console_url: *console_url
          runbook_url: docs/runbooks.md#gatekeeperrecordswaiting

      - alert: GatekeeperQuarantineShareHigh
        expr: |
          (contract:kafka_gatekeeper_quarantined:ratio10m > 0.01)
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 15m
        labels: {severity: warning, concerns: data}
        annotations:
          summary: "{{ $labels.contract }}: {{ $value | humanizePercentage }} of records are being quarantined"
          console_url: *console_url
          runbook_url: docs/runbooks.md#gatekeeperquarantinesharehigh

      - alert: GatekeeperDriftWarning
        expr: |
          max by (namespace, contract, field, reason) (
            kafka_gatekeeper_open_warnings > 0
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 5m
        labels: {severity: warning, concerns: data}
        annotations:
          summary: "{{ $labels.contract }}: {{ $labels.field }} has changed ({{ $labels.reason }}), and is still forwarded"
          console_url: *console_url
          runbook_url: docs/runbooks.md#gatekeeperdriftwarning

      - alert: GatekeeperFreshnessMissed
        expr: |
          (
            sum by (namespace, contract, percentile) (
              increase(kafka_gatekeeper_freshness_missed_total[15m])
              and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
            )
            / on (namespace, contract) group_left () sum by (namespace, contract) (
              increase(kafka_gatekeeper_freshness_seconds_count[15m])
              and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
            )
            > 1 - min by (namespace, contract, percentile) (
              kafka_gatekeeper_freshness_target_ratio
              and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
            )
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 5m
        labels: {severity: warning, concerns: data}
        annotations:
          summary: "{{ $labels.contract }}: {{ $value | humanizePercentage }} of records miss the p{{ $labels.percentile }} freshness limit"
          console_url: *console_url
          runbook_url: docs/runbooks.md#gatekeeperfreshnessmissed

      - alert: GatekeeperVolumeLow
        expr: |
          (
            contract:kafka_gatekeeper_volume_records:sum{period="previous"}
            < on (namespace, contract) contract:kafka_gatekeeper_volume_limit_records:max{bound="min"}
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 2m
        labels: {severity: warning, concerns: data}
        annotations:
          summary: "{{ $labels.contract }}: the last period had {{ $value | humanize }} records, under the promised minimum"
          console_url: *console_url
          runbook_url: docs/runbooks.md#gatekeepervolumelow

      - alert: GatekeeperVolumeHigh
        expr: |
          (
            max by (namespace, contract) (contract:kafka_gatekeeper_volume_records:sum)
            > on (namespace, contract) contract:kafka_gatekeeper_volume_limit_records:max{bound="max"}
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 2m
        labels: {severity: warning, concerns: data}
        annotations:
          summary: "{{ $labels.contract }}: {{ $value | humanize }} records in one period, over the promised maximum"
          console_url: *console_url
          runbook_url: docs/runbooks.md#gatekeepervolumehigh

      - alert: GatekeeperQuarantineExpiring
        expr: |
          (
            min by (namespace, contract) (
              kafka_gatekeeper_quarantine_expiry_timestamp_seconds
              and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
            )
            - time() < 3 * 86400
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 15m
        labels: {severity: warning, concerns: data}
        annotations:
          summary: "{{ $labels.contract }}: quarantined records that still wait will be deleted within three days"
          console_url: *console_url
          runbook_url: docs/runbooks.md#gatekeeperquarantineexpiring

      # Records that wait for their window are lag too, so it must also be more than a minute's work.
      - alert: GatekeeperLagGrowing
        expr: |
          (
            contract:kafka_gatekeeper_lag_records:sum > 1000
            and deriv(contract:kafka_gatekeeper_lag_records:sum[10m]) > 0
            and contract:kafka_gatekeeper_lag_records:sum
              > sum by (namespace, contract) (contract:kafka_gatekeeper_records:increase10m) / 10
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 15m
        labels: {severity: warning, concerns: gate}
        annotations:
          summary: "{{ $labels.contract }}: the gate is {{ $value | humanize }} records behind, and losing ground"
          runbook_url: docs/runbooks.md#gatekeeperlaggrowing

      - alert: GatekeeperContractReloadFailed
        expr: |
          max by (namespace, contract) (
            kafka_gatekeeper_contract_reload_failed == 1
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 2m
        labels: {severity: warning, concerns: gate}
        annotations:
          summary: "{{ $labels.contract }}: the new contract is unusable, and the old one stays in force"
          runbook_url: docs/runbooks.md#gatekeepercontractreloadfailed

      # The file may not even say whose it is, so this goes to the owners of the contracts beside it.
      - alert: GatekeeperContractNotAdded
        expr: |
          max by (namespace, contract) (
            kafka_gatekeeper_contract_info and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
            and on (job, instance) kafka_gatekeeper_unusable_contract_files > 0
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 2m
        labels: {severity: warning, concerns: gate}
        annotations:
          summary: "{{ $labels.contract }}: a new file beside this contract is unusable"
          runbook_url: docs/runbooks.md#gatekeepercontractnotadded

      - alert: GatekeeperSchemaNotRegistered
        expr: |
          max by (namespace, contract) (
            kafka_gatekeeper_unregistered_schemas > 0
            and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        for: 5m
        labels: {severity: warning, concerns: gate}
        annotations:
          summary: "{{ $labels.contract }}: the registry will not take a schema under the validated topic's subject"
          runbook_url: docs/runbooks.md#gatekeeperschemanotregistered

      # A worker that keeps dying restarts no pod, so nothing else would tell of it.
      - alert: GatekeeperWorkersFailing
        expr: |
          max by (namespace, contract) (
            kafka_gatekeeper_contract_info and on (job, instance, contract) instance:kafka_gatekeeper_enforcing:info
            and on (job, instance) increase(kafka_gatekeeper_worker_replacements_total[30m]) >= 3
          )
          * on (namespace, contract) group_left (team, on_call) contract:kafka_gatekeeper_owner:info
        labels: {severity: warning, concerns: gate}
        annotations:
          summary: "{{ $labels.contract }}: workers keep ending, and being replaced"
          runbook_url: docs/runbooks.md#gatekeeperworkersfailing
