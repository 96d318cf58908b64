# Each rule looks at one job, so that a healthy release does not hide a dead one. The chart puts its own job in.
groups:
  - name: slipway
    rules:
      - alert: SlipwayObjectFailed
        expr: max by (job, lifecycle) (slipway_objects{job="slipway", state="Failed"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} {{ $labels.lifecycle }} objects have failed, and need a person'
          runbook_url: docs/runbook.md#slipwayobjectfailed
      - alert: SlipwayPowerVSFailed
        # The counter appears with the first failure, which `increase` alone would miss.
        expr: >-
          sum by (job, workflow_type) (
          temporal_workflow_failed{job="slipway", workflow_type=~".*PowerVS.*"}
          unless temporal_workflow_failed{job="slipway"} offset 1h
          or increase(temporal_workflow_failed{job="slipway", workflow_type=~".*PowerVS.*"}[1h])
          ) > 0
        labels: { severity: warning }
        annotations:
          summary: 'A {{ $labels.workflow_type }} run has failed in the last hour, and needs a person'
          runbook_url: docs/runbook.md#slipwaypowervsfailed
      - alert: SlipwayWorkStuck
        expr: max by (job, lifecycle, state) (slipway_oldest_object_seconds{job="slipway", state=~"Pending|Working|Retrying|Waiting|Deleting"}) > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'A {{ $labels.lifecycle }} object has been {{ $labels.state }} for over 30 minutes'
          runbook_url: docs/runbook.md#slipwayworkstuck
      - alert: SlipwayWatchStale
        expr: max by (job, resource) (slipway_watch_age_seconds{job="slipway"}) > 180
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'A worker has not heard of {{ $labels.resource }} for minutes'
          runbook_url: docs/runbook.md#slipwaywatchstale
      - alert: SlipwayTemporalDown
        expr: max by (job) (slipway_temporal_up{job="slipway"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'No worker of {{ $labels.job }} can reach Temporal'
          runbook_url: docs/runbook.md#slipwaytemporaldown
      - alert: SlipwayNoWorker
        expr: absent(slipway_temporal_up{job="slipway"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'No worker of {{ $labels.job }} reports metrics'
          runbook_url: docs/runbook.md#slipwaynoworker
      - alert: SlipwayWorkflowTasksFailing
        # Temporal spaces the attempts out to 10 minutes, so the window is longer, and `for` is longer still.
        expr: sum by (job) (rate(temporal_workflow_task_execution_failed{job="slipway"}[15m])) > 0
        for: 20m
        labels: { severity: critical }
        annotations:
          summary: 'Workers keep failing to advance a workflow'
          runbook_url: docs/runbook.md#slipwayworkflowtasksfailing
