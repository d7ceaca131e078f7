# Run with: promtool test rules alerts_failures.yml
# The clock starts at 0, so a failure whose value is 600 happened at 10m. Samples are a minute apart.
rule_files: [../rules/alerts.yml]
evaluation_interval: 1m

tests:
  - name: the first failure ever, of a job that no scrape saw alive, fires at once and resolves
    interval: 1m
    input_series:
      - series: datapilot_job_failure_timestamp_seconds{run="r", pipeline="p", job="align", step="ALIGN", attempt="2", node="n1", exit_code="137", status="failed", handling="final"}
        values: _x10 590x30
      - series: datapilot_job_failure_info{run="r", job="align", attempt="2", reason="out_of_memory"}
        values: _x10 1x30
      - series: datapilot_job_failure_info{run="r", job="align", attempt="1", reason="preempted"}
        values: _x10 1x30
      - series: datapilot_run_jobs{run="r", status="failed"}
        values: _x10 1x30
    alert_rule_test:
      - {eval_time: 9m, alertname: DatapilotJobFailed}
      - &first
        eval_time: 10m
        alertname: DatapilotJobFailed
        exp_alerts:
          - exp_labels: {run: r, pipeline: p, severity: critical}
            exp_annotations:
              summary: A job failed in run r
              description: "Job align failed on n1 with exit code 137. Step: ALIGN. Reason: out of memory.\nFailed attempts in the run so far: 1."
              dashboard_url: http://localhost:3000/d/datapilot-run?var-run=r
              runbook_url: http://localhost:10470/runbook#datapilotjobfailed
      - {<<: *first, eval_time: 24m}
      - {eval_time: 28m, alertname: DatapilotJobFailed}
      - {eval_time: 10m, alertname: DatapilotJobLost}

  - name: an old import, and an old failure that returns with a restarted exporter, stay quiet
    interval: 1m
    input_series:
      - series: datapilot_job_failure_timestamp_seconds{run="imported", status="failed", handling="final"}
        values: _x60 100x10
      - series: datapilot_run_info{run="imported", status="failed"}
        values: _x60 1x10
      - series: datapilot_run_failure_timestamp_seconds{run="imported"}
        values: _x60 100x10
      - series: datapilot_job_failure_timestamp_seconds{run="restarted", status="failed", handling="final"}
        values: 0x57 stale _ 0x10
    alert_rule_test:
      - {eval_time: 60m, alertname: DatapilotJobFailed}
      - {eval_time: 61m, alertname: DatapilotJobFailed}
      - {eval_time: 61m, alertname: DatapilotRunFailed}

  - name: a restart does not end an alert, which would notify again on its return
    interval: 1m
    input_series:
      - series: datapilot_job_failure_timestamp_seconds{run="r", status="failed", handling="final"}
        values: 0x3 stale 0x5
    promql_expr_test:
      - expr: count(ALERTS{alertname="DatapilotJobFailed", alertstate="firing"})
        eval_time: 4m
        exp_samples: [{labels: "{}", value: 1}]

  - name: many failures are one alert that names the latest, and another site's namesake stays apart
    interval: 1m
    input_series:
      - {series: 'datapilot_job_failure_timestamp_seconds{site="a", run="r", job="j1", status="failed", handling="final"}', values: 1x5}
      - {series: 'datapilot_job_failure_timestamp_seconds{site="a", run="r", job="j2", status="failed", handling="final"}', values: 2x5}
      - {series: 'datapilot_job_failure_timestamp_seconds{site="a", run="r", job="j3", status="failed", handling="final"}', values: 4x5}
      - {series: 'datapilot_job_failure_timestamp_seconds{site="a", run="r", job="j4", status="failed", handling="final"}', values: 3x5}
      - {series: 'datapilot_run_jobs{site="a", run="r", status="failed"}', values: 500x5}
      - {series: 'datapilot_run_jobs{site="b", run="r", status="failed"}', values: 7x5}
    alert_rule_test:
      - eval_time: 1m
        alertname: DatapilotJobFailed
        exp_alerts:
          - exp_labels: {site: a, run: r, severity: critical}
            exp_annotations:
              summary: A job failed in run r
              description: "Job j3 failed.\nJob j4 failed.\nJob j2 failed.\nFailed attempts in the run so far: 500."
              dashboard_url: http://localhost:3000/d/datapilot-run?var-run=r
              runbook_url: http://localhost:10470/runbook#datapilotjobfailed

  - name: retried and ignored failures only warn, and are named without honor_labels too
    interval: 1m
    input_series:
      - series: datapilot_job_failure_timestamp_seconds{run="r", job="datapilot", exported_job="a", exit_code="137", status="failed", handling="retried"}
        values: 2x5
      - series: datapilot_job_failure_info{run="r", job="datapilot", exported_job="a", reason="signal"}
        values: 1x5
      - series: datapilot_job_failure_timestamp_seconds{run="r", job="datapilot", exported_job="b", status="failed", handling="ignored"}
        values: 1x5
    alert_rule_test:
      - eval_time: 1m
        alertname: DatapilotJobFailed
        exp_alerts:
          - exp_labels: {run: r, severity: warning}
            exp_annotations:
              summary: A job failed in run r, which carries on
              description: "Job a failed with exit code 137 and was retried. Reason: signal.\nJob b failed and was ignored.\n"
              dashboard_url: http://localhost:3000/d/datapilot-run?var-run=r
              runbook_url: http://localhost:10470/runbook#datapilotjobfailed

  - name: runs that fail or are lost
    interval: 1m
    input_series:
      - {series: 'datapilot_run_info{run="r", status="failed"}', values: _x5 1x30}
      - {series: 'datapilot_run_failure_timestamp_seconds{run="r"}', values: _x5 300x30}
      - {series: 'datapilot_job_failure_timestamp_seconds{run="r", job="a", status="failed", handling="final"}', values: _x5 300x30}
      - {series: 'datapilot_run_info{run="gone", status="lost"}', values: _x5 1x30}
      - {series: 'datapilot_run_failure_timestamp_seconds{run="gone"}', values: _x5 300x30}
      - {series: 'datapilot_job_failure_timestamp_seconds{run="gone", job="b", node="n2", status="lost", handling="final"}', values: _x5 300x30}
      - {series: 'datapilot_run_jobs{run="gone", status="lost"}', values: _x5 1x30}
      - {series: 'datapilot_run_info{run="fine", status="succeeded"}', values: _x5 1x30}
      - {series: 'datapilot_run_end_timestamp_seconds{run="fine"}', values: _x5 300x30}
    alert_rule_test:
      - {eval_time: 4m, alertname: DatapilotRunFailed}
      - {eval_time: 4m, alertname: DatapilotRunLost}
      - eval_time: 5m
        alertname: DatapilotRunFailed
        exp_alerts:
          - exp_labels: {run: r, severity: critical}
            exp_annotations:
              summary: Run r failed
              description: "Job a failed.\n"
              dashboard_url: http://localhost:3000/d/datapilot-run?var-run=r
              runbook_url: http://localhost:10470/runbook#datapilotrunfailed
      - eval_time: 5m
        alertname: DatapilotRunLost
        exp_alerts:
          - exp_labels: {run: gone, severity: critical}
            exp_annotations:
              summary: Run gone was lost
              description: The run stopped reporting before it ended. Its wrapper was killed, or its node is down or cut off.
              dashboard_url: http://localhost:3000/d/datapilot-run?var-run=gone
              runbook_url: http://localhost:10470/runbook#datapilotrunlost
      - eval_time: 5m
        alertname: DatapilotJobLost
        exp_alerts:
          - exp_labels: {run: gone, severity: warning}
            exp_annotations:
              summary: A job was lost in run gone
              description: "Job b stopped reporting on n2.\nLost attempts in the run so far: 1."
              dashboard_url: http://localhost:3000/d/datapilot-run?var-run=gone
              runbook_url: http://localhost:10470/runbook#datapilotjoblost
      - {eval_time: 23m, alertname: DatapilotRunFailed}
      - {eval_time: 23m, alertname: DatapilotRunLost}
      - {eval_time: 23m, alertname: DatapilotJobLost}
