# The clock starts at 0, and samples are a minute apart.
rule_files: [../rules/alerts.yml]
evaluation_interval: 1m

tests:
  - name: errors fire from a daemon's first sample, end when they stop rising, and ignore a fold
    interval: 1m
    input_series:
      - {series: 'datapilot_run_info{run="r", status="running"}', values: 1x60}
      - {series: 'datapilot_rclone_errors_total{run="r", node="n1", pid="7"}', values: _x20 3x24 stale}
      - {series: 'datapilot_rclone_errors_total{run="r", node="(folded)"}', values: _x45 3x15}
      - {series: 'datapilot_rclone_errors_total{run="r", node="n2", pid="8"}', values: 0x44 stale}
      - {series: 'datapilot_run_end_timestamp_seconds{run="old"}', values: _x20 0x40}
      - {series: 'datapilot_rclone_errors_total{run="old"}', values: _x20 9x40}
    alert_rule_test:
      - {eval_time: 19m, alertname: DatapilotRcloneErrors}
      - eval_time: 20m
        alertname: DatapilotRcloneErrors
        exp_alerts:
          - exp_labels: {run: r, severity: warning}
            exp_annotations:
              summary: Rclone reports errors in run r
              description: "Rclone on n1 (PID 7): error count 3.\nIts log says which files."
              dashboard_url: http://localhost:3000/d/datapilot-run?var-run=r
              runbook_url: http://localhost:10470/runbook#datapilotrcloneerrors
      - {eval_time: 38m, alertname: DatapilotRcloneErrors}
      - {eval_time: 46m, alertname: DatapilotRcloneErrors}

  - name: uploads are stuck when nothing has moved for half an hour
    interval: 1m
    input_series:
      - {series: 'datapilot_run_info{run="r", status="running"}', values: 1x60}
      - {series: 'datapilot_rclone_pending_uploads{run="r", node="n1", pid="7"}', values: 2x49 0x10}
      - {series: 'datapilot_rclone_transferred_bytes_total{run="r", node="n1", pid="7"}', values: 0+10x10 100x49}
      - {series: 'datapilot_run_info{run="busy", status="running"}', values: 1x60}
      - {series: 'datapilot_rclone_pending_uploads{run="busy"}', values: 5x60}
      - {series: 'datapilot_rclone_transferred_bytes_total{run="busy"}', values: 0+10x60}
      # Idle for long, and only now with something to upload.
      - {series: 'datapilot_run_info{run="idle", status="running"}', values: 1x60}
      - {series: 'datapilot_rclone_pending_uploads{run="idle"}', values: 0x38 1x21}
      - {series: 'datapilot_rclone_transferred_bytes_total{run="idle"}', values: 0x60}
    alert_rule_test:
      - {eval_time: 39m, alertname: DatapilotRcloneUploadsStuck}
      - eval_time: 40m
        alertname: DatapilotRcloneUploadsStuck
        exp_alerts:
          - &stuck
            exp_labels: {run: r, severity: warning}
            exp_annotations:
              summary: Rclone has not uploaded all files of run r
              description: "Rclone on n1 (PID 7): 2 waiting.\nKeep its cache until they are uploaded."
              dashboard_url: http://localhost:3000/d/datapilot-run?var-run=r
              runbook_url: http://localhost:10470/runbook#datapilotrcloneuploadsstuck
      - {eval_time: 53m, alertname: DatapilotRcloneUploadsStuck}

  - name: a slow upload of one large file is not stuck, during its run or after it
    interval: 1m
    input_series:
      - {series: 'datapilot_run_info{run="slow", status="running"}', values: 1x60}
      - {series: 'datapilot_rclone_pending_uploads{run="slow"}', values: 1x60}
      - {series: 'datapilot_rclone_transferred_bytes_total{run="slow"}', values: 0x60}
      - {series: 'datapilot_rclone_written_bytes_total{run="slow"}', values: 0+600000x60}
      - {series: 'datapilot_run_end_timestamp_seconds{run="ended"}', values: _x35 2100x25}
      - {series: 'datapilot_rclone_pending_uploads{run="ended"}', values: 1x60}
      - {series: 'datapilot_rclone_written_bytes_total{run="ended"}', values: 0+600000x60}
      - {series: 'datapilot_run_info{run="tiny files", status="running"}', values: 1x60}
      - {series: 'datapilot_rclone_pending_uploads{run="tiny files"}', values: 99-1x60}
    alert_rule_test:
      - {eval_time: 40m, alertname: DatapilotRcloneUploadsStuck}

  - name: polling is no progress, nor is the work of another daemon
    interval: 1m
    input_series:
      - {series: 'datapilot_run_info{run="r", status="running"}', values: 1x60}
      - {series: 'datapilot_rclone_pending_uploads{run="r", node="n1", pid="7"}', values: 2x60}
      - {series: 'datapilot_rclone_written_bytes_total{run="r", node="n1", pid="7"}', values: 0+60000x60}
      - {series: 'datapilot_rclone_written_bytes_total{run="r", node="n2", pid="8"}', values: 0+9000000x60}
    alert_rule_test:
      - {eval_time: 40m, alertname: DatapilotRcloneUploadsStuck, exp_alerts: [*stuck]}

  - name: an upload that is refused again and again is stuck, though it sends bytes
    interval: 1m
    input_series:
      - {series: 'datapilot_run_info{run="r", status="running"}', values: 1x60}
      - {series: 'datapilot_rclone_pending_uploads{run="r", node="n1", pid="7"}', values: 2x60}
      - {series: 'datapilot_rclone_written_bytes_total{run="r", node="n1", pid="7"}', values: 0+9000000x60}
      - {series: 'datapilot_rclone_errors_total{run="r", node="n1", pid="7"}', values: 0+1x60}
    alert_rule_test:
      - {eval_time: 40m, alertname: DatapilotRcloneUploadsStuck, exp_alerts: [*stuck]}

  - name: a run ends with uploads waiting, and with amplification
    interval: 1m
    input_series:
      - {series: 'datapilot_run_end_timestamp_seconds{run="r"}', values: _x5 300x30}
      - {series: 'datapilot_rclone_pending_uploads{run="r", node="n1", pid="7"}', values: 2x35}
      - {series: 'datapilot_run_caveat_info{run="r", reason="discarded_read_ahead"}', values: _x5 1x30}
      - {series: 'datapilot_run_caveat_info{run="r", reason="resumed"}', values: 1x35}
    alert_rule_test:
      - {eval_time: 4m, alertname: DatapilotRcloneUploadsStuck}
      - {eval_time: 5m, alertname: DatapilotRcloneUploadsStuck, exp_alerts: [*stuck]}
      - eval_time: 5m
        alertname: DatapilotRcloneAmplification
        exp_alerts:
          - exp_labels: {run: r, reason: discarded_read_ahead, severity: info}
            exp_annotations:
              summary: Rclone reads far more than run r needs
              description: Read-ahead is thrown away, which costs network traffic. Try --buffer-size 0.
              dashboard_url: http://localhost:3000/d/datapilot-run?var-run=r
              runbook_url: http://localhost:10470/runbook#datapilotrcloneamplification
      - {eval_time: 23m, alertname: DatapilotRcloneUploadsStuck}
      - {eval_time: 23m, alertname: DatapilotRcloneAmplification}
