rule_files: [../pghuge.rules.yml]
tests:
  # A pool that is short for one result pages nobody, and one that stays short does.
  - interval: 5m
    input_series:
      - series: pghuge_cluster_would_fail{instance="db1", name="17/main", event="boot"}
        values: 0 1 0 1 1 1 1
    alert_rule_test:
      - { alertname: PghugeClusterWouldStayDown, eval_time: 20m }
      - alertname: PghugeClusterWouldStayDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: { instance: db1, name: 17/main, event: boot, severity: critical }
            exp_annotations:
              summary: PostgreSQL 17/main on db1 would stay down after its next boot
              description: "Do not restart it. `sudo pghuge check --json` has the cause and the way out."

  # The file of a timer that has stopped goes on saying "ok".
  - interval: 5m
    input_series:
      - series: pghuge_check_state{instance="db1"}
        values: 0+0x12
      - series: pghuge_check_timestamp_seconds{instance="db1"}
        values: 0+0x12
    alert_rule_test:
      - { alertname: PghugeCheckBlind, eval_time: 40m }
      - alertname: PghugeCheckBlind
        eval_time: 50m
        exp_alerts:
          - exp_labels: { instance: db1, severity: warning }
            exp_annotations:
              summary: pghuge check on db1 fails or no longer runs
              description: "See `systemctl status pghuge-check.timer pghuge-check.service`."

  # What a server has lost pages someone, and what it is only slow to show does not.
  - interval: 5m
    input_series:
      - series: pghuge_finding{instance="db1", name="17/main", id="service-lost", severity="blocker"}
        values: 1+0x4
      - series: pghuge_finding{instance="db2", name="17/main", id="service-lost", severity="info"}
        values: 1+0x4
    alert_rule_test:
      - alertname: PghugeServiceLost
        eval_time: 15m
        exp_alerts:
          - exp_labels: { instance: db1, name: 17/main, id: service-lost, severity: critical }
            exp_annotations:
              summary: pghuge finds service-lost for PostgreSQL 17/main on db1
              description: "`sudo pghuge check --json` has the cause and the way out."

  # A server that is down pages someone at once, and not with the advice for one that runs.
  - interval: 5m
    input_series:
      - series: pghuge_finding{instance="db1", name="17/main", id="cluster-down", severity="blocker"}
        values: 1+0x6
      - series: pghuge_cluster_would_fail{instance="db1", name="17/main", event="start"}
        values: 1+0x6
    alert_rule_test:
      - { alertname: PghugeClusterWouldStayDown, eval_time: 30m }
      - alertname: PghugeClusterDown
        eval_time: 0m
        exp_alerts:
          - exp_labels: { instance: db1, name: 17/main, id: cluster-down, severity: critical }
            exp_annotations:
              summary: PostgreSQL 17/main on db1 is down
              description: "`sudo pghuge rescue` starts it if it lacks huge pages, and otherwise says how to start it."
