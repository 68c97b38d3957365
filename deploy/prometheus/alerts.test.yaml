# promtool test rules deploy/prometheus/alerts.test.yaml
# A check without exp_alerts requires that the alert is silent.
rule_files: [alerts.yaml]
tests:
  - name: one replica loses the log, and later the other goes down
    interval: 1m
    input_series:
      - {series: 'loe_ready_workers{job="loe-serve", instance="a"}', values: 1 0x20}
      - {series: 'loe_ready_workers{job="loe-serve", instance="b"}', values: 1x9 stale}
      - {series: 'up{job="loe-serve", instance="b"}', values: 1x9 0x10}
    alert_rule_test:
      - {eval_time: 3m, alertname: LoeReplicaNotReady}
      - {eval_time: 8m, alertname: LoeNoReplicaReady}
      - eval_time: 8m
        alertname: LoeReplicaNotReady
        exp_alerts:
          - exp_labels: {severity: warning, job: loe-serve, instance: a}
            exp_annotations: {summary: "a is down, or cannot write the audit log."}
      - eval_time: 12m
        alertname: LoeNoReplicaReady
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica can record a decision."}
      - eval_time: 16m
        alertname: LoeReplicaNotReady
        exp_alerts:
          - exp_labels: {severity: warning, job: loe-serve, instance: a}
            exp_annotations: {summary: "a is down, or cannot write the audit log."}
          - exp_labels: {severity: warning, job: loe-serve, instance: b}
            exp_annotations: {summary: "b is down, or cannot write the audit log."}

  - name: a short failover is silent, and lasting failures are not
    interval: 1m
    input_series:
      - {series: 'loe_commit_failures_total{job="loe-serve", instance="a"}', values: 0 40x10}
      - {series: 'loe_commit_failures_total{job="loe-serve", instance="b"}', values: 0+5x10}
    alert_rule_test:
      - eval_time: 7m
        alertname: LoeCommitsFailing
        exp_alerts:
          - exp_labels: {severity: critical, job: loe-serve, instance: b}
            exp_annotations: {summary: "The audit log keeps refusing the commits of b."}

  - name: callers' mistakes are not failures of the service
    interval: 1m
    input_series:
      - {series: 'loe_decisions_total{job="loe-serve"}', values: 0+1000x40}
      - {series: 'loe_errors_total{job="loe-serve", status="INVALID_ARGUMENT"}', values: 0+500x40}
      - {series: 'loe_errors_total{job="loe-serve", status="UNAVAILABLE"}', values: 0x20 0+100x20}
    alert_rule_test:
      - {eval_time: 19m, alertname: LoeCallsFailing}
      - eval_time: 39m
        alertname: LoeCallsFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The service fails more than 1% of requests."}

  - name: every call fails
    interval: 1m
    input_series:
      - {series: 'loe_errors_total{job="loe-serve", status="UNAVAILABLE"}', values: 0+100x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: LoeCallsFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "The service fails more than 1% of requests."}

  - name: decisions slow down
    interval: 1m
    input_series:
      - {series: 'loe_request_seconds_bucket{job="loe-serve", method="Decide", le="0.25"}', values: 0+100x19 2000+90x20}
      - {series: 'loe_request_seconds_bucket{job="loe-serve", method="Decide", le="0.5"}', values: 0+100x40}
      - {series: 'loe_request_seconds_bucket{job="loe-serve", method="Decide", le="+Inf"}', values: 0+100x40}
    alert_rule_test:
      - {eval_time: 19m, alertname: LoeSlowDecisions}
      - eval_time: 39m
        alertname: LoeSlowDecisions
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "More than 1% of decisions take over 250 ms."}

  - name: one replica refuses a release
    interval: 1m
    input_series:
      - {series: 'loe_reload_failing{job="loe-serve", instance="a", kind="models"}', values: 0 1x20}
      - {series: 'loe_reload_failing{job="loe-serve", instance="b", kind="models"}', values: 0 1 0x20}
      - {series: 'loe_model_workers{job="loe-serve", instance="a", model="loans", digest="old"}', values: 1x20}
      - {series: 'loe_model_workers{job="loe-serve", instance="b", model="loans", digest="new"}', values: 1x20}
      - {series: 'loe_model_workers{job="loe-serve", instance="a", model="cards", digest="same"}', values: 1x20}
      - {series: 'loe_model_workers{job="loe-serve", instance="b", model="cards", digest="same"}', values: 1x20}
    alert_rule_test:
      - eval_time: 7m
        alertname: LoeFilesRefused
        exp_alerts:
          - exp_labels: {severity: warning, job: loe-serve, instance: a, kind: models}
            exp_annotations: {summary: "a refused its new models files, and still uses the old ones."}
      - {eval_time: 7m, alertname: LoeModelVersionsDiffer}
      - eval_time: 16m
        alertname: LoeModelVersionsDiffer
        exp_alerts:
          - exp_labels: {severity: warning, model: loans}
            exp_annotations: {summary: "Replicas serve different versions of loans."}

  - name: a shadow's file goes missing
    interval: 1m
    input_series:
      - {series: 'loe_trial_stopped{job="loe-serve", champion="loans", rival="next", role="shadow"}', values: 0x9 1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: LoeTrialStopped}
      - eval_time: 26m
        alertname: LoeTrialStopped
        exp_alerts:
          - exp_labels: {severity: warning, champion: loans, rival: next, role: shadow}
            exp_annotations: {summary: "The shadow next is not running beside loans."}

  - name: one death is silent, and many are not
    interval: 1m
    input_series:
      - {series: 'loe_worker_deaths_total{job="loe-serve", instance="a"}', values: 0x5 1x10}
      - {series: 'loe_worker_deaths_total{job="loe-serve", instance="b"}', values: 0+1x15}
    alert_rule_test:
      - eval_time: 15m
        alertname: LoeWorkersDying
        exp_alerts:
          - exp_labels: {severity: warning, job: loe-serve, instance: b}
            exp_annotations: {summary: "Workers of b keep dying."}

  - name: one job succeeds and the other never does
    interval: 1h
    input_series:
      - {series: 'kube_cronjob_created{cronjob="loe-checkpoint"}', values: 0x28}
      - {series: 'kube_cronjob_created{cronjob="loe-monitor"}', values: 0x28}
      - {series: 'kube_cronjob_status_last_successful_time{cronjob="loe-monitor"}', values: 0x23 86400x4}
    alert_rule_test:
      - {eval_time: 25h, alertname: LoeDailyJobNotSucceeding}
      - eval_time: 27h
        alertname: LoeDailyJobNotSucceeding
        exp_alerts:
          - exp_labels: {severity: warning, cronjob: loe-checkpoint}
            exp_annotations: {summary: "loe-checkpoint found a problem, or has not run for a day. Read its last pod's log."}
