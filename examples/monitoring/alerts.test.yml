# promtool test rules alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 30s

tests:
  - name: a process that is gone
    interval: 30s
    input_series:
      - { series: 'up{job="weir", instance="gone"}', values: 1 0x10 }
      - { series: 'up{job="weir", instance="restarted"}', values: 1 0 1x10 }
    alert_rule_test:
      - { eval_time: 1m, alertname: WeirDown }
      - eval_time: 2m
        alertname: WeirDown
        exp_alerts:
          - exp_labels: { severity: critical, job: weir, instance: gone }
            exp_annotations: { summary: gone cannot be scraped }

  - name: a stall is told from idleness and from hard work
    interval: 30s
    input_series:
      - { series: 'weir_committed_epoch{instance="idle"}', values: 7x20 }
      - { series: 'weir_pending_epochs{instance="idle"}', values: 0x20 }
      - { series: 'weir_committed_epoch{instance="busy"}', values: 7+100x20 }
      - { series: 'weir_pending_epochs{instance="busy"}', values: 2x20 }
      - { series: 'weir_committed_epoch{instance="stalled"}', values: 7x20 }
      - { series: 'weir_pending_epochs{instance="stalled"}', values: 0 1x19 }
      - { series: 'weir_ready{instance="full"}', values: 1 0x19 }
    alert_rule_test:
      - { eval_time: 1m, alertname: WeirCommitsStalled }
      - eval_time: 5m
        alertname: WeirCommitsStalled
        exp_alerts:
          - exp_labels: { severity: critical, instance: stalled }
            exp_annotations: { summary: stalled has work that it is not committing }
          - exp_labels: { severity: critical, instance: full }
            exp_annotations: { summary: full has work that it is not committing }

  - name: a job fails and heals
    interval: 1m
    input_series:
      - { series: 'weir_job_state{name="spend", state="failed"}', values: 0 1x4 0x5 }
      - { series: 'weir_job_state{name="spend", state="live"}', values: 1 0x4 1x5 }
    alert_rule_test:
      - eval_time: 3m
        alertname: WeirJobFailed
        exp_alerts:
          - exp_labels: { severity: critical, name: spend, state: failed }
            exp_annotations: { summary: spend has failed }
      - { eval_time: 8m, alertname: WeirJobFailed }

  - name: only a job that should be catching up lags
    interval: 1m
    input_series:
      - { series: 'weir_job_lag_seconds{name="slow"}', values: 0+60x20 }
      - { series: 'weir_job_state{name="slow", state="log"}', values: 1x20 }
      - { series: 'weir_job_lag_seconds{name="scanning"}', values: 0+60x20 }
      - { series: 'weir_job_state{name="scanning", state="log"}', values: 0x20 }
    alert_rule_test:
      - { eval_time: 8m, alertname: WeirJobLagging }
      - eval_time: 15m
        alertname: WeirJobLagging
        exp_alerts:
          - exp_labels: { severity: warning, name: slow }
            exp_annotations: { summary: slow is 15m 0s behind }

  - name: a backfill is stuck, and others are slow, done or paused
    interval: 1m
    input_series:
      - { series: 'weir_backfill_progress_ratio{name="stuck"}', values: 0.1 0.25x30 }
      - { series: 'weir_backfill_progress_ratio{name="slow"}', values: 0+0.0001x30 }
      - { series: 'weir_backfill_progress_ratio{name="done"}', values: 1x30 }
      - { series: 'weir_backfill_progress_ratio{name="paused"}', values: 0.5x30 }
      - { series: 'weir_job_state{name="paused", state="paused"}', values: 1x30 }
    alert_rule_test:
      - { eval_time: 12m, alertname: WeirBackfillStuck }
      - eval_time: 20m
        alertname: WeirBackfillStuck
        exp_alerts:
          - exp_labels: { severity: warning, name: stuck }
            exp_annotations: { summary: The backfill of stuck stands at 25% }

  - name: pinned log grows by a GiB a minute
    interval: 1m
    input_series:
      - { series: 'weir_pinned_bytes{name="out"}', values: 0+1073741824x20 }
      - { series: 'weir_pinned_bytes{name="spend"}', values: 1024x20 }
    alert_rule_test:
      - { eval_time: 10m, alertname: WeirLogPinned }
      - eval_time: 12m
        alertname: WeirLogPinned
        exp_alerts:
          - exp_labels: { severity: warning, name: out }
            exp_annotations: { summary: out pins 12GiB of log }
