# For `promtool test rules`. One sample a minute; `0+60x90` is 0, 60, 120 and so on, 91 times.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
- name: a hold fires after an hour, or a day if it is for use
  interval: 1m
  input_series:
  - {series: 'teardown_oldest_held_seconds{job="kube-teardown",policy="a",reason="Forbidden"}', values: 0+60x90}
  - {series: 'teardown_oldest_held_seconds{job="kube-teardown",policy="b",reason="IsBeingUsed"}', values: 81600+60x90}
  promql_expr_test:
  - {expr: 'ALERTS{alertname="TeardownHeldTooLong"}', eval_time: 60m, exp_samples: []}
  - expr: count by (policy) (ALERTS{alertname="TeardownHeldTooLong",alertstate="firing"})
    eval_time: 61m
    exp_samples: [{labels: '{policy="a"}', value: 1}]
  - expr: count by (policy) (ALERTS{alertname="TeardownHeldTooLong",alertstate="firing"})
    eval_time: 81m
    exp_samples: [{labels: '{policy="a"}', value: 1}, {labels: '{policy="b"}', value: 1}]

- name: a tripped breaker fires at once, and a delay never does
  interval: 1m
  input_series:
  - {series: 'teardown_breaker_tripped{job="kube-teardown",policy="a"}', values: 0 1 0}
  - {series: 'teardown_oldest_held_seconds{job="kube-teardown",policy="a",reason="Delayed"}', values: 90000x2}
  - {series: 'up{job="kube-teardown"}', values: 1x2}
  promql_expr_test:
  - expr: ALERTS{alertstate="firing"}
    eval_time: 1m
    exp_samples: [{labels: 'ALERTS{alertname="TeardownBreakerTripped",alertstate="firing",severity="critical",policy="a"}', value: 1}]
  - {expr: 'ALERTS{alertstate="firing"}', eval_time: 2m, exp_samples: []}

- name: a fault fires after ten minutes, and ends with its cause
  interval: 1m
  input_series:
  - {series: 'teardown_policy_ready{job="kube-teardown",policy="broken"}', values: 0x15 1x5}
  - {series: 'teardown_policy_ready{job="kube-teardown",policy="slow"}', values: 0x5 1x15}
  - {series: 'teardown_subjects{job="kube-teardown",policy="broken",state="unguarded"}', values: 3x15 0x5}
  - {series: 'teardown_subjects{job="kube-teardown",policy="slow",state="guarded"}', values: 3x20}
  - {series: 'teardown_watches_failing{job="kube-teardown",resource="shops"}', values: 1x15 0x5}
  - {series: 'teardown_watches_failing{job="kube-teardown",resource="orders"}', values: 1x2 0x18}
  - {series: 'up{job="kube-teardown"}', values: 1x20}
  promql_expr_test:
  - {expr: 'ALERTS{alertstate="firing"}', eval_time: 9m, exp_samples: []}
  - expr: ALERTS
    eval_time: 10m
    exp_samples:
    - {labels: 'ALERTS{alertname="TeardownPolicyNotReady",alertstate="firing",severity="warning",policy="broken"}', value: 1}
    - {labels: 'ALERTS{alertname="TeardownSubjectsUnguarded",alertstate="firing",severity="warning",policy="broken"}', value: 1}
    - {labels: 'ALERTS{alertname="TeardownWatchFailing",alertstate="firing",severity="warning",resource="shops"}', value: 1}
  - {expr: ALERTS, eval_time: 17m, exp_samples: []}

- name: a takeover is quiet; a shard with no leader, or with no replica up, is not
  interval: 1m
  input_series:
  - {series: 'leader_election_master_status{job="kube-teardown",name="a",pod="1"}', values: 1x2 0x8}
  - {series: 'leader_election_master_status{job="kube-teardown",name="a",pod="2"}', values: 0x3 1x7}
  - {series: 'leader_election_master_status{job="kube-teardown",name="b",pod="3"}', values: 0x10}
  - {series: 'leader_election_master_status{job="other",name="other"}', values: 0x10}
  - {series: 'up{job="kube-teardown",service="a",pod="1"}', values: 0x10}
  - {series: 'up{job="kube-teardown",service="a",pod="2"}', values: 1x10}
  - {series: 'up{job="kube-teardown",service="c",pod="4"}', values: 0x10}
  promql_expr_test:
  - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
  - expr: count by (name, service) (ALERTS{alertname="TeardownNoLeader",alertstate="firing"})
    eval_time: 9m
    exp_samples: [{labels: '{name="b"}', value: 1}, {labels: '{service="c"}', value: 1}]

- name: no replica at all
  interval: 1m
  input_series:
  - {series: 'up{job="other"}', values: 1x10}
  promql_expr_test:
  - expr: count(ALERTS{alertname="TeardownNoLeader",alertstate="firing",severity="critical"})
    eval_time: 5m
    exp_samples: [{labels: '{}', value: 1}]

- name: leftovers fire for an hour, and a restart's reset does not
  interval: 1m
  input_series:
  - {series: 'teardown_objects_left_behind_total{job="kube-teardown",policy="a"}', values: 0x5 2x70}
  - {series: 'teardown_objects_left_behind_total{job="kube-teardown",policy="b"}', values: 4x5 0x70}
  promql_expr_test:
  - {expr: 'ALERTS{alertname="TeardownObjectsLeftBehind"}', eval_time: 5m, exp_samples: []}
  - expr: count by (policy) (ALERTS{alertname="TeardownObjectsLeftBehind",alertstate="firing"})
    eval_time: 7m
    exp_samples: [{labels: '{policy="a"}', value: 1}]
  - {expr: 'ALERTS{alertname="TeardownObjectsLeftBehind"}', eval_time: 70m, exp_samples: []}

- name: a missed subject fires for an hour, unless it got a record
  interval: 1m
  input_series:
  - {series: 'teardown_missed_total{job="kube-teardown",policy="a"}', values: 0x5 1x70}
  - {series: 'teardown_missed_total{job="kube-teardown",policy="b"}', values: 0x5 1x70}
  - {series: 'teardown_missed_recorded_total{job="kube-teardown",policy="a"}', values: 0x76}
  - {series: 'teardown_missed_recorded_total{job="kube-teardown",policy="b"}', values: 0x5 1x70}
  promql_expr_test:
  - {expr: 'ALERTS{alertname="TeardownMissed"}', eval_time: 5m, exp_samples: []}
  - expr: count by (policy) (ALERTS{alertname="TeardownMissed",alertstate="firing"})
    eval_time: 7m
    exp_samples: [{labels: '{policy="a"}', value: 1}]
  - {expr: 'ALERTS{alertname="TeardownMissed"}', eval_time: 70m, exp_samples: []}

- name: a trash that drops entries fires for an hour, and one that fails after three minutes
  interval: 1m
  input_series:
  - {series: 'teardown_trash_dropped_total{job="kube-teardown",reason="refused"}', values: 0x5 3x70}
  - {series: 'teardown_trash_dropped_total{job="kube-teardown",reason="evicted"}', values: 0x76}
  - {series: 'teardown_trash_gap_timestamp_seconds{job="kube-teardown"}', values: 0x7 480x68}
  - {series: 'teardown_trash_failing{job="kube-teardown"}', values: 0 1 1 0x3 1x10}
  promql_expr_test:
  - {expr: 'ALERTS{alertname=~"TeardownTrash.*",alertstate="firing"}', eval_time: 5m, exp_samples: []}
  - expr: count by (reason) (ALERTS{alertname="TeardownTrashDropping",alertstate="firing"})
    eval_time: 7m
    exp_samples: [{labels: '{reason="refused"}', value: 1}]
  - expr: count(ALERTS{alertname="TeardownTrashDropping",alertstate="firing",reason="missed"})
    eval_time: 9m
    exp_samples: [{labels: '{}', value: 1}]
  - expr: count(ALERTS{alertname="TeardownTrashFailing",alertstate="firing"})
    eval_time: 12m
    exp_samples: [{labels: '{}', value: 1}]
  - {expr: 'ALERTS{alertname="TeardownTrashDropping"}', eval_time: 70m, exp_samples: []}
