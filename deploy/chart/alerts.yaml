groups:
  - name: slipway
    rules:
      - alert: SlipwayObjectFailed
        expr: max by (lifecycle) (slipway_objects{state="Failed"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: '{{ $value }} {{ $labels.lifecycle }} objects have failed, and need a person'
          runbook_url: docs/runbook.md#slipwayobjectfailed
      - alert: SlipwayWorkStuck
        expr: max by (lifecycle, state) (slipway_oldest_object_seconds{state=~"Pending|Working|Retrying|Waiting|Deleting"}) > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'A {{ $labels.lifecycle }} object has been {{ $labels.state }} for over 30 minutes'
          runbook_url: docs/runbook.md#slipwayworkstuck
      - alert: SlipwayWatchStale
        expr: max by (resource) (slipway_watch_age_seconds) > 180
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'A worker has not heard of {{ $labels.resource }} for minutes'
          runbook_url: docs/runbook.md#slipwaywatchstale
      - alert: SlipwayTemporalDown
        expr: max(slipway_temporal_up) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'No worker can reach Temporal'
          runbook_url: docs/runbook.md#slipwaytemporaldown
      - alert: SlipwayNoWorker
        expr: absent(slipway_temporal_up)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: 'No worker reports metrics'
          runbook_url: docs/runbook.md#slipwaynoworker
      - alert: SlipwayWorkflowTasksFailing
        expr: sum(rate(temporal_workflow_task_execution_failed[10m])) > 0
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: 'Workers keep failing to advance a workflow'
          runbook_url: docs/runbook.md#slipwayworkflowtasksfailing
