# The clock starts at 0, and samples are a minute apart.
rule_files: [../rules/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a restart is no outage, but two minutes are
    interval: 1m
    input_series:
      - {series: 'up{job="datapilot", instance="e"}', values: 1 0 1 1 0 0 0 1}
      - {series: 'up{job="other", instance="x"}', values: 0x7}
    alert_rule_test:
      - {eval_time: 1m, alertname: DatapilotExporterDown}
      - {eval_time: 5m, alertname: DatapilotExporterDown}
      - eval_time: 6m
        alertname: DatapilotExporterDown
        exp_alerts:
          - exp_labels: {job: datapilot, instance: e, severity: critical}
            exp_annotations:
              summary: Prometheus cannot scrape the Datapilot exporter
              description: e does not answer, so failed jobs go unnoticed. Read the exporter's log, and run `datapilot doctor`.
              dashboard_url: http://localhost:3000/d/datapilot-home
              runbook_url: http://localhost:10470/runbook#datapilotexporterdown
      - {eval_time: 7m, alertname: DatapilotExporterDown}

  - name: a scrape job of another name
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x3}
    alert_rule_test:
      - eval_time: 2m
        alertname: DatapilotExporterDown
        exp_alerts:
          - exp_labels: {job: datapilot, severity: critical}
            exp_annotations:
              summary: Prometheus cannot scrape the Datapilot exporter
              description: No scrape job is called datapilot, so failed jobs go unnoticed. Read the exporter's log, and run `datapilot doctor`.
              dashboard_url: http://localhost:3000/d/datapilot-home
              runbook_url: http://localhost:10470/runbook#datapilotexporterdown

  - name: new refusals, a spool that does not move, and runs left out
    interval: 1m
    input_series:
      - {series: 'datapilot_exporter_records_refused_total{instance="e"}', values: 4x9 5x30}
      - {series: 'datapilot_exporter_spool_oldest_timestamp_seconds{instance="e"}', values: 0x15 stale}
      - {series: 'datapilot_exporter_spool_oldest_timestamp_seconds{instance="busy"}', values: 0+60x30}
      - {series: 'datapilot_exporter_runs{instance="e", exposure="omitted"}', values: 0x5 12x10}
      - {series: 'datapilot_exporter_runs{instance="e", exposure="folded"}', values: 99x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: DatapilotRecordsRefused}
      - eval_time: 10m
        alertname: DatapilotRecordsRefused
        exp_alerts:
          - exp_labels: {instance: e, severity: warning}
            exp_annotations:
              summary: The Datapilot exporter refused records
              description: e got invalid records, so some run's figures may be too low.
              dashboard_url: http://localhost:3000/d/datapilot-home
              runbook_url: http://localhost:10470/runbook#datapilotrecordsrefused
      - {eval_time: 26m, alertname: DatapilotRecordsRefused}
      - {eval_time: 10m, alertname: DatapilotSpoolBacklog}
      - eval_time: 11m
        alertname: DatapilotSpoolBacklog
        exp_alerts:
          - exp_labels: {instance: e, severity: warning}
            exp_annotations:
              summary: Records are waiting in the Datapilot spool
              description: The oldest file in the spool of e has waited 11m 0s.
              dashboard_url: http://localhost:3000/d/datapilot-home
              runbook_url: http://localhost:10470/runbook#datapilotspoolbacklog
      - {eval_time: 16m, alertname: DatapilotSpoolBacklog}
      - {eval_time: 10m, alertname: DatapilotRunsOmitted}
      - eval_time: 11m
        alertname: DatapilotRunsOmitted
        exp_alerts:
          - exp_labels: {instance: e, exposure: omitted, severity: warning}
            exp_annotations:
              summary: Old runs are missing from Prometheus
              description: e is at its --max-series and leaves out 12 runs. Charts of means cover the newest runs of each provider.
              dashboard_url: http://localhost:3000/d/datapilot-home
              runbook_url: http://localhost:10470/runbook#datapilotrunsomitted
