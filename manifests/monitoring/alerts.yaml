# `spec` is a plain rule file, for a Prometheus that runs without the operator.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: kube-teardown
  namespace: kube-teardown
  labels:
    app.kubernetes.io/name: kube-teardown
spec:
  groups:
  - name: kube-teardown
    rules:
    - alert: TeardownHeldTooLong
      # Use and a pause are someone's choice, so they are given a day. A delay ends by itself.
      expr: |
        max by (policy, reason) (teardown_oldest_held_seconds{job="kube-teardown", reason!~"IsBeingUsed|Paused|Delayed"}) > 3600
        or
        max by (policy, reason) (teardown_oldest_held_seconds{job="kube-teardown", reason!="Delayed"}) > 86400
      labels: {severity: warning}
      annotations:
        summary: "Policy {{ $labels.policy }} has held a deletion for too long: {{ $labels.reason }}."
        runbook: docs/runbook.md#teardownheldtoolong
    - alert: TeardownBreakerTripped
      expr: max by (policy) (teardown_breaker_tripped{job="kube-teardown"}) == 1
      labels: {severity: critical}
      annotations:
        summary: "Too many subjects of policy {{ $labels.policy }} were deleted at once, and their teardowns wait for a person."
        runbook: docs/runbook.md#teardownbreakertripped
    - alert: TeardownPolicyNotReady
      expr: max by (policy) (teardown_policy_ready{job="kube-teardown"}) == 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: "Policy {{ $labels.policy }} is not in force."
        runbook: docs/runbook.md#teardownpolicynotready
    - alert: TeardownSubjectsUnguarded
      expr: max by (policy) (teardown_subjects{job="kube-teardown", state="unguarded"}) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: "Policy {{ $labels.policy }} cannot guard some of its subjects."
        runbook: docs/runbook.md#teardownsubjectsunguarded
    - alert: TeardownNoLeader
      # A Lease that nobody holds; a shard whose replicas are all down; no replica at all.
      expr: |
        max by (name) (leader_election_master_status{job="kube-teardown"}) == 0
        or
        max by (service) (up{job="kube-teardown"}) == 0
        or
        absent(up{job="kube-teardown"})
      for: 5m
      labels: {severity: critical}
      annotations:
        summary: No replica is acting, so deletions of guarded objects wait.
        runbook: docs/runbook.md#teardownnoleader
    - alert: TeardownWatchFailing
      expr: max by (resource) (teardown_watches_failing{job="kube-teardown"}) > 0
      for: 10m
      labels: {severity: warning}
      annotations:
        summary: "The controller cannot watch {{ $labels.resource }}."
        runbook: docs/runbook.md#teardownwatchfailing
    - alert: TeardownObjectsLeftBehind
      expr: sum by (policy) (increase(teardown_objects_left_behind_total{job="kube-teardown"}[1h])) > 0
      labels: {severity: warning}
      annotations:
        summary: "A teardown under policy {{ $labels.policy }} ended with objects still there."
        runbook: docs/runbook.md#teardownobjectsleftbehind
    - alert: TeardownMissed
      expr: |
        sum by (policy) (increase((
          teardown_missed_total{job="kube-teardown"} - teardown_missed_recorded_total{job="kube-teardown"}
        )[1h:1m])) > 0
      labels: {severity: warning}
      annotations:
        summary: "A subject of policy {{ $labels.policy }} went without its teardown. Run: teardown scan"
        runbook: docs/runbook.md#teardownmissed
    - alert: TeardownTrashDropping
      expr: >-
        sum by (reason) (increase(teardown_trash_dropped_total{job="kube-teardown"}[1h])) > 0
        or label_replace(
        max(teardown_trash_gap_timestamp_seconds{job="kube-teardown"} > 0) > time() - 3600,
        "reason", "missed", "", "")
      labels: {severity: warning}
      annotations:
        summary: "Deletions were {{ $labels.reason }}, so the trash cannot undo them."
        runbook: docs/runbook.md#teardowntrashdropping
    - alert: TeardownTrashFailing
      expr: max(teardown_trash_failing{job="kube-teardown"}) > 0
      # The server's history is sure to last for five minutes.
      for: 3m
      labels: {severity: warning}
      annotations:
        summary: The trash cannot watch some kinds, or cannot write, so it may miss deletions.
        runbook: docs/runbook.md#teardowntrashfailing
