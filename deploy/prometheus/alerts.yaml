# Alerts for replicas that are scraped under the job name loe-serve. docs/serve/deployment.md says what to do about each.
groups:
  - name: loe-serve
    rules:
      - alert: LoeNoReplicaReady
        expr: absent(loe_ready_workers{job="loe-serve"} > 0)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica can record a decision.

      - alert: LoeReplicaNotReady
        expr: up{job="loe-serve"} == 0 or loe_ready_workers{job="loe-serve"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down, or cannot write the audit log."

      - alert: LoeCommitsFailing
        expr: increase(loe_commit_failures_total{job="loe-serve"}[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The audit log keeps refusing the commits of {{ $labels.instance }}."

      # The share is of all attempts: when every call fails, there are no decisions to divide by.
      - alert: LoeCallsFailing
        expr: |
          sum(rate(loe_errors_total{job="loe-serve", status=~"UNAVAILABLE|INTERNAL|RESOURCE_EXHAUSTED"}[5m]))
          / (
            sum(rate(loe_errors_total{job="loe-serve"}[5m]))
            + (sum(rate(loe_decisions_total{job="loe-serve"}[5m])) or vector(0))
          ) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: The service fails more than 1% of requests.

      - alert: LoeSlowDecisions
        expr: |
          histogram_quantile(0.99,
            sum by (le) (rate(loe_request_seconds_bucket{job="loe-serve", method="Decide"}[5m]))
          ) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of decisions take over 250 ms.

      - alert: LoeFilesRefused
        expr: loe_reload_failing{job="loe-serve"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new {{ $labels.kind }} files, and still uses the old ones."

      - alert: LoeModelVersionsDiffer
        expr: count by (model) (sum by (model, digest) (loe_model_workers{job="loe-serve"}) > 0) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Replicas serve different versions of {{ $labels.model }}."

      - alert: LoeTrialStopped
        expr: sum by (champion, rival, role) (loe_trial_stopped{job="loe-serve"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }} {{ $labels.rival }} is not running beside {{ $labels.champion }}."

      - alert: LoeWorkersDying
        expr: increase(loe_worker_deaths_total{job="loe-serve"}[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "Workers of {{ $labels.instance }} keep dying."

  # These read the metrics of kube-state-metrics, and stay silent without it.
  - name: loe-serve-jobs
    rules:
      # A job that has never succeeded has no time of success, so its age counts from its creation.
      - alert: LoeDailyJobNotSucceeding
        expr: |
          time() - max by (namespace, cronjob) (
            {__name__=~"kube_cronjob_status_last_successful_time|kube_cronjob_created", cronjob=~"loe-checkpoint|loe-monitor"}
          ) > 26 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cronjob }} found a problem, or has not run for a day. Read its last pod's log."
