# Alerts on the metrics of `pghuge check --format prometheus`. The timer runs it every
# five minutes. A server that is down alerts at once, and the other rules wait for more than one result.
# docs/runbook.md has a section for each.
groups:
  - name: pghuge
    rules:
      - alert: PghugeClusterDown
        expr: pghuge_finding{id=~"cluster-down|left-stopped"} == 1
        labels:
          severity: critical
        annotations:
          summary: "PostgreSQL {{ $labels.name }} on {{ $labels.instance }} is down"
          description: "`sudo pghuge rescue` starts it if it lacks huge pages, and otherwise says how to start it."

      - alert: PghugeClusterWouldStayDown
        expr: pghuge_cluster_would_fail == 1 unless on (instance, name) pghuge_finding{id=~"cluster-down|left-stopped"}
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "PostgreSQL {{ $labels.name }} on {{ $labels.instance }} would stay down after its next {{ $labels.event }}"
          description: "Do not restart it. `sudo pghuge check --json` has the cause and the way out."

      - alert: PghugeServiceLost
        expr: pghuge_finding{severity="blocker", id=~"service-lost|would-be-lost|clients-paused|failover-paused|last-resort"} == 1
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "pghuge finds {{ $labels.id }} for PostgreSQL {{ $labels.name }} on {{ $labels.instance }}"
          description: "`sudo pghuge check --json` has the cause and the way out."

      - alert: PghugeWarning
        expr: pghuge_finding{severity="warning"} == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "pghuge finds {{ $labels.id }} on {{ $labels.instance }}"
          description: "`sudo pghuge check --json` has the cause and the way out."

      - alert: PghugeClusterExposed
        expr: pghuge_cluster_verdict{verdict="exposed"} == 1
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "PostgreSQL {{ $labels.name }} on {{ $labels.instance }} is large and on small pages under a preempting kernel"
          description: "`sudo pghuge plan` shows what moving it to huge pages takes."

      - alert: PghugeCheckBlind
        expr: pghuge_check_state == 3 or time() - pghuge_check_timestamp_seconds > 1800
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "pghuge check on {{ $labels.instance }} fails or no longer runs"
          description: "See `systemctl status pghuge-check.timer pghuge-check.service`."
