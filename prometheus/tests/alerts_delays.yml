# The clock starts at 0, and samples are a minute apart.
rule_files: [../rules/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a run is slow past twice the median, 600 s, of its like
    interval: 1m
    input_series:
      - {series: 'datapilot_run_info{run="r", pipeline="p", compute="c", storage="s", samples="8", status="running"}', values: 1x30}
      - {series: 'datapilot_run_start_timestamp_seconds{run="r", pipeline="p", compute="c", storage="s", samples="8"}', values: 0x30}
      - {series: 'datapilot_run_info{run="a", compared="true"}', values: 1x30}
      - {series: 'datapilot_run_info{run="b", compared="true"}', values: 1x30}
      - {series: 'datapilot_run_info{run="outlier", compared="true"}', values: 1x30}
      - {series: 'datapilot_run_info{run="resumed", compared="true"}', values: 1x30}
      - {series: 'datapilot_run_caveat_info{run="resumed", reason="resumed"}', values: 1x30}
      - {series: 'datapilot_run_info{run="failed", compared="false"}', values: 1x30}
      - {series: 'datapilot_run_wall_seconds{run="a", pipeline="p", compute="c", storage="s", samples="8"}', values: 400x30}
      - {series: 'datapilot_run_wall_seconds{run="b", pipeline="p", compute="c", storage="s", samples="8"}', values: 600x30}
      - {series: 'datapilot_run_wall_seconds{run="outlier", pipeline="p", compute="c", storage="s", samples="8"}', values: 90000x30}
      - {series: 'datapilot_run_wall_seconds{run="resumed", pipeline="p", compute="c", storage="s", samples="8"}', values: 5x30}
      - {series: 'datapilot_run_wall_seconds{run="failed", pipeline="p", compute="c", storage="s", samples="8"}', values: 5x30}
      # More samples, and no history of its own.
      - {series: 'datapilot_run_info{run="larger", pipeline="p", compute="c", storage="s", samples="64", status="running"}', values: 1x30}
      - {series: 'datapilot_run_start_timestamp_seconds{run="larger", pipeline="p", compute="c", storage="s", samples="64"}', values: 0x30}
    alert_rule_test:
      - {eval_time: 20m, alertname: DatapilotRunSlow}
      - eval_time: 21m
        alertname: DatapilotRunSlow
        exp_alerts:
          - exp_labels: {run: r, pipeline: p, compute: c, storage: s, samples: "8", severity: warning}
            exp_annotations:
              summary: Run r is far slower than usual
              description: It has taken 21m 0s, over twice the median for p on c with s and 8 samples.
              dashboard_url: http://localhost:3000/d/datapilot-run?var-run=r
              runbook_url: http://localhost:10470/runbook#datapilotrunslow

  - name: two runs are no history, and a slow run that has just ended fires once there are three
    interval: 1m
    input_series:
      - {series: 'datapilot_run_wall_seconds{run="r", pipeline="p"}', values: 5000x30}
      - {series: 'datapilot_run_end_timestamp_seconds{run="r", pipeline="p"}', values: 0x30}
      - {series: 'datapilot_run_info{run="a", compared="true"}', values: 1x30}
      - {series: 'datapilot_run_info{run="b", compared="true"}', values: 1x30}
      - {series: 'datapilot_run_info{run="c", compared="true"}', values: _x5 1x25}
      - {series: 'datapilot_run_wall_seconds{run="a", pipeline="p"}', values: 100x30}
      - {series: 'datapilot_run_wall_seconds{run="b", pipeline="p"}', values: 100x30}
      - {series: 'datapilot_run_wall_seconds{run="c", pipeline="p"}', values: _x5 100x25}
    alert_rule_test:
      - {eval_time: 4m, alertname: DatapilotRunSlow}
      - {eval_time: 18m, alertname: DatapilotRunSlow}
    promql_expr_test:
      - expr: count by (run) (ALERTS{alertname="DatapilotRunSlow"})
        eval_time: 5m
        exp_samples: [{labels: '{run="r"}', value: 1}]

  - name: a job pends for over an hour, and then starts
    interval: 1m
    input_series:
      - {series: 'datapilot_run_info{run="r", status="running"}', values: 1x80}
      - {series: 'datapilot_run_pending_since_timestamp_seconds{run="r"}', values: 0x69 stale}
      - {series: 'datapilot_job_info{run="r", job="big", status="pending"}', values: 1x69 stale}
      - {series: 'datapilot_run_info{run="over", status="failed"}', values: 1x80}
      - {series: 'datapilot_run_pending_since_timestamp_seconds{run="over"}', values: 0x80}
    alert_rule_test:
      - {eval_time: 60m, alertname: DatapilotJobPending}
      - eval_time: 61m
        alertname: DatapilotJobPending
        exp_alerts:
          - exp_labels: {run: r, severity: warning}
            exp_annotations:
              summary: A job of run r is still waiting for a node
              description: "The longest wait is 1h 1m 0s.\nJob big is pending."
              dashboard_url: http://localhost:3000/d/datapilot-run?var-run=r
              runbook_url: http://localhost:10470/runbook#datapilotjobpending
      - {eval_time: 73m, alertname: DatapilotJobPending}

  - name: the open jobs of a listing from last year are neither slow nor pending
    interval: 1m
    input_series:
      - {series: 'datapilot_run_info{run="r", pipeline="p", status="running"}', values: 1x5}
      - {series: 'datapilot_run_start_timestamp_seconds{run="r", pipeline="p"}', values: -31536000x5}
      - {series: 'datapilot_run_pending_since_timestamp_seconds{run="r", pipeline="p"}', values: -31536000x5}
      - {series: 'datapilot_run_info{run="a", compared="true"}', values: 1x5}
      - {series: 'datapilot_run_info{run="b", compared="true"}', values: 1x5}
      - {series: 'datapilot_run_info{run="c", compared="true"}', values: 1x5}
      - {series: 'datapilot_run_wall_seconds{run="a", pipeline="p"}', values: 100x5}
      - {series: 'datapilot_run_wall_seconds{run="b", pipeline="p"}', values: 100x5}
      - {series: 'datapilot_run_wall_seconds{run="c", pipeline="p"}', values: 100x5}
    alert_rule_test:
      - {eval_time: 3m, alertname: DatapilotRunSlow}
      - {eval_time: 3m, alertname: DatapilotJobPending}
