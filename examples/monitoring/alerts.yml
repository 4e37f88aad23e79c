# docs/operations.md has a section for each alert.
groups:
  - name: weir
    rules:
      - alert: WeirDown
        expr: up{job="weir"} == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      # An idle graph commits nothing either, but has no epoch pending.
      - alert: WeirCommitsStalled
        expr: (weir_pending_epochs > 0 and changes(weir_committed_epoch[1m]) == 0) or weir_ready == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has work that it is not committing"

      - alert: WeirJobFailed
        expr: weir_job_state{state="failed"} == 1
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.name }} has failed"

      # A job that scans or is paused is behind on purpose, and one that has failed has its own alert.
      - alert: WeirJobLagging
        expr: weir_job_lag_seconds > 300 and ignoring (state) weir_job_state{state="log"} == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} is {{ $value | humanizeDuration }} behind"

      - alert: WeirBackfillStuck
        expr: >-
          weir_backfill_progress_ratio < 1 and changes(weir_backfill_progress_ratio[5m]) == 0
          unless ignoring (state) weir_job_state{state="paused"} == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The backfill of {{ $labels.name }} stands at {{ $value | humanizePercentage }}"

      # Half of the default max_log_bytes.
      - alert: WeirLogPinned
        expr: weir_pinned_bytes > 5 * 2^30
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} pins {{ $value | humanize1024 }}B of log"
