# docs/guides/alerts.md is the runbook. These rules need no recording rules.
#
# A run makes one alert of each kind, however many of its jobs are affected: the jobs are named in the
# description, whose changes do not notify again. Failures are found by their time, which is the
# series' value, so an old import or a restart looks old. keep_firing_for bridges a restart.
#
# `datapilot up` and `datapilot provision` replace the two localhost addresses.
groups:
  - name: datapilot-run-alerts
    rules:
      - alert: DatapilotJobFailed
        expr: |
          group by (site, instance, run, pipeline, compute, storage, samples) (
            abs(time() - datapilot_job_failure_timestamp_seconds{status="failed", handling="final"}) < 900
          )
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: A job failed in run {{ $labels.run }}
          description: &final_failures |-
            {{- $run := printf "site=%q,instance=%q,run=%q" $labels.site $labels.instance $labels.run -}}
            {{- range printf "sort_desc(topk(3, datapilot_job_failure_timestamp_seconds{%s,status='failed',handling='final'}))" $run | query -}}
            Job {{ or .Labels.exported_job .Labels.job }} failed
            {{- with .Labels.node }} on {{ . }}{{ end }}
            {{- with .Labels.exit_code }} with exit code {{ . }}{{ end }}
            {{- if ne .Labels.handling "final" }} and was {{ .Labels.handling }}{{ end }}.
            {{- with .Labels.step }} Step: {{ . }}.{{ end }}
            {{- range printf "datapilot_job_failure_info{%s,job=%q,exported_job=%q,attempt=%q}" $run .Labels.job .Labels.exported_job .Labels.attempt | query }} Reason: {{ reReplaceAll "_" " " .Labels.reason }}.{{ end }}
            {{ end -}}
            {{- range printf "datapilot_run_jobs{%s,status='failed'}" $run | query -}}
            Failed attempts in the run so far: {{ printf "%.0f" .Value }}.
            {{- end }}
          dashboard_url: &run_dashboard http://localhost:3000/d/datapilot-run?var-run={{ $labels.run | urlquery }}
          runbook_url: http://localhost:10470/runbook#datapilotjobfailed

      - alert: DatapilotJobFailed
        expr: |
          group by (site, instance, run, pipeline, compute, storage, samples) (
            abs(time() - datapilot_job_failure_timestamp_seconds{status="failed", handling!="final"}) < 900
          )
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: A job failed in run {{ $labels.run }}, which carries on
          description: |-
            {{- $run := printf "site=%q,instance=%q,run=%q" $labels.site $labels.instance $labels.run -}}
            {{- range printf "sort_desc(topk(3, datapilot_job_failure_timestamp_seconds{%s,status='failed',handling!='final'}))" $run | query -}}
            Job {{ or .Labels.exported_job .Labels.job }} failed
            {{- with .Labels.node }} on {{ . }}{{ end }}
            {{- with .Labels.exit_code }} with exit code {{ . }}{{ end }}
            {{- if ne .Labels.handling "final" }} and was {{ .Labels.handling }}{{ end }}.
            {{- with .Labels.step }} Step: {{ . }}.{{ end }}
            {{- range printf "datapilot_job_failure_info{%s,job=%q,exported_job=%q,attempt=%q}" $run .Labels.job .Labels.exported_job .Labels.attempt | query }} Reason: {{ reReplaceAll "_" " " .Labels.reason }}.{{ end }}
            {{ end -}}
            {{- range printf "datapilot_run_jobs{%s,status='failed'}" $run | query -}}
            Failed attempts in the run so far: {{ printf "%.0f" .Value }}.
            {{- end }}
          dashboard_url: *run_dashboard
          runbook_url: http://localhost:10470/runbook#datapilotjobfailed

      - alert: DatapilotJobLost
        expr: |
          group by (site, instance, run, pipeline, compute, storage, samples) (
            abs(time() - datapilot_job_failure_timestamp_seconds{status="lost"}) < 900
          )
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: A job was lost in run {{ $labels.run }}
          description: |-
            {{- $run := printf "site=%q,instance=%q,run=%q" $labels.site $labels.instance $labels.run -}}
            {{- range printf "sort_desc(topk(3, datapilot_job_failure_timestamp_seconds{%s,status='lost'}))" $run | query -}}
            Job {{ or .Labels.exported_job .Labels.job }} stopped reporting
            {{- with .Labels.node }} on {{ . }}{{ end }}
            {{- with .Labels.exit_code }} with exit code {{ . }}{{ end }}
            {{- if ne .Labels.handling "final" }} and was {{ .Labels.handling }}{{ end }}.
            {{- with .Labels.step }} Step: {{ . }}.{{ end }}
            {{ end -}}
            {{- range printf "datapilot_run_jobs{%s,status='lost'}" $run | query -}}
            Lost attempts in the run so far: {{ printf "%.0f" .Value }}.
            {{- end }}
          dashboard_url: *run_dashboard
          runbook_url: http://localhost:10470/runbook#datapilotjoblost

      - alert: DatapilotRunFailed
        expr: |
          group by (site, instance, run, pipeline, compute, storage, samples) (datapilot_run_info{status="failed"})
          and on (site, instance, run) abs(time() - datapilot_run_failure_timestamp_seconds) < 900
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: Run {{ $labels.run }} failed
          description: *final_failures
          dashboard_url: *run_dashboard
          runbook_url: http://localhost:10470/runbook#datapilotrunfailed

      - alert: DatapilotRunLost
        expr: |
          group by (site, instance, run, pipeline, compute, storage, samples) (datapilot_run_info{status="lost"})
          and on (site, instance, run) abs(time() - datapilot_run_failure_timestamp_seconds) < 900
        keep_firing_for: 2m
        labels:
          severity: critical
        annotations:
          summary: Run {{ $labels.run }} was lost
          description: >-
            The run stopped reporting before it ended. Its wrapper was killed, or its node is down or cut off.
          dashboard_url: *run_dashboard
          runbook_url: http://localhost:10470/runbook#datapilotrunlost

      # Resumed runs are no yardstick: their wall time leaves out the cached jobs.
      # This rule and the next have an upper bound, since an old sacct listing shows its open jobs for ever.
      - alert: DatapilotRunSlow
        expr: |
          max by (site, instance, run, pipeline, compute, storage, samples) (
            time() - datapilot_run_start_timestamp_seconds < 30 * 86400
            and on (site, instance, run) datapilot_run_info{status="running"}
            or
            datapilot_run_wall_seconds and on (site, instance, run) abs(time() - datapilot_run_end_timestamp_seconds) < 900
          ) > 600
          > on (site, instance, pipeline, compute, storage, samples) group_left () (
            2 * quantile by (site, instance, pipeline, compute, storage, samples) (0.5,
              datapilot_run_wall_seconds{pipeline!="unknown"}
              and on (site, instance, run) datapilot_run_info{compared="true"}
              unless on (site, instance, run) datapilot_run_caveat_info{reason="resumed"}
            )
            and count by (site, instance, pipeline, compute, storage, samples) (
              datapilot_run_wall_seconds{pipeline!="unknown"}
              and on (site, instance, run) datapilot_run_info{compared="true"}
              unless on (site, instance, run) datapilot_run_caveat_info{reason="resumed"}
            ) >= 3
          )
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: Run {{ $labels.run }} is far slower than usual
          description: >-
            It has taken {{ $value | humanizeDuration }}, over twice the median for {{ $labels.pipeline }}
            on {{ $labels.compute }} with {{ $labels.storage }} and {{ $labels.samples }} samples.
          dashboard_url: *run_dashboard
          runbook_url: http://localhost:10470/runbook#datapilotrunslow

      - alert: DatapilotJobPending
        expr: |
          max by (site, instance, run, pipeline, compute, storage, samples) (
            time() - datapilot_run_pending_since_timestamp_seconds
          ) > 3600 < 7 * 86400
          and on (site, instance, run) datapilot_run_info{status="running"}
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: A job of run {{ $labels.run }} is still waiting for a node
          description: |-
            {{- $run := printf "site=%q,instance=%q,run=%q" $labels.site $labels.instance $labels.run -}}
            The longest wait is {{ $value | humanizeDuration }}.
            {{- range printf "topk(3, datapilot_job_info{%s,status='pending'})" $run | query }}
            Job {{ or .Labels.exported_job .Labels.job }} is pending.
            {{- end }}
          dashboard_url: *run_dashboard
          runbook_url: http://localhost:10470/runbook#datapilotjobpending

      # increase() would miss a series whose first sample already counts errors.
      - alert: DatapilotRcloneErrors
        expr: |
          sum by (site, instance, run, pipeline, compute, storage, samples) (datapilot_rclone_errors_total) > 0
          unless (
            sum by (site, instance, run, pipeline, compute, storage, samples) (datapilot_rclone_errors_total)
            <= sum by (site, instance, run, pipeline, compute, storage, samples) (datapilot_rclone_errors_total offset 15m)
          )
          and on (site, instance, run) (datapilot_run_info{status="running"} or abs(time() - datapilot_run_end_timestamp_seconds) < 900)
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: Rclone reports errors in run {{ $labels.run }}
          description: |-
            {{- $run := printf "site=%q,instance=%q,run=%q" $labels.site $labels.instance $labels.run -}}
            {{- range printf "sort_desc(topk(3, datapilot_rclone_errors_total{%s} > 0))" $run | query -}}
            Rclone{{ if ne .Labels.node "(folded)" }} on {{ .Labels.node }} (PID {{ .Labels.pid }}){{ end }}: error count {{ printf "%.0f" .Value }}.
            {{ end -}}
            Its log says which files.
          dashboard_url: *run_dashboard
          runbook_url: http://localhost:10470/runbook#datapilotrcloneerrors

      # Each daemon is judged alone. It makes progress when its queue shrinks, or when it sends bytes without errors.
      # Its own writes count the bytes of a file that is still on its way. Datapilot's polling adds up to 1 kB/s.
      - alert: DatapilotRcloneUploadsStuck
        expr: |
          sum by (site, instance, run, pipeline, compute, storage, samples) (
            datapilot_rclone_pending_uploads > 0
            and datapilot_rclone_pending_uploads offset 30m > 0
            and on (site, instance, run) datapilot_run_info{status="running"}
            unless resets(datapilot_rclone_pending_uploads[30m]) > 0
            unless (
              (rate(datapilot_rclone_written_bytes_total[30m]) > 4000 or rate(datapilot_rclone_transferred_bytes_total[30m]) > 0)
              unless rate(datapilot_rclone_errors_total[30m]) > 0
            )
            or
            datapilot_rclone_pending_uploads > 0
            and on (site, instance, run) abs(time() - datapilot_run_end_timestamp_seconds) < 900
            unless resets(datapilot_rclone_pending_uploads[5m]) > 0
            unless (rate(datapilot_rclone_written_bytes_total[5m]) > 4000 unless rate(datapilot_rclone_errors_total[5m]) > 0)
          )
        keep_firing_for: 2m
        labels:
          severity: warning
        annotations:
          summary: Rclone has not uploaded all files of run {{ $labels.run }}
          description: |-
            {{- $run := printf "site=%q,instance=%q,run=%q" $labels.site $labels.instance $labels.run -}}
            {{- range printf "sort_desc(topk(3, datapilot_rclone_pending_uploads{%s} > 0))" $run | query -}}
            Rclone{{ if ne .Labels.node "(folded)" }} on {{ .Labels.node }} (PID {{ .Labels.pid }}){{ end }}: {{ printf "%.0f" .Value }} waiting.
            {{ end -}}
            Keep its cache until they are uploaded.
          dashboard_url: *run_dashboard
          runbook_url: http://localhost:10470/runbook#datapilotrcloneuploadsstuck

      - alert: DatapilotRcloneAmplification
        expr: |
          group by (site, instance, run, pipeline, compute, storage, samples, reason) (
            datapilot_run_caveat_info{reason=~"cache_passes|discarded_read_ahead"}
          )
          and on (site, instance, run) (datapilot_run_info{status="running"} or abs(time() - datapilot_run_end_timestamp_seconds) < 900)
        keep_firing_for: 2m
        labels:
          severity: info
        annotations:
          summary: Rclone reads far more than run {{ $labels.run }} needs
          description: >-
            {{ if eq $labels.reason "cache_passes" }}Data passes through its local cache several times, which costs
            local IO.{{ else }}Read-ahead is thrown away, which costs network traffic. Try --buffer-size 0.{{ end }}
          dashboard_url: *run_dashboard
          runbook_url: http://localhost:10470/runbook#datapilotrcloneamplification

  - name: datapilot-exporter-alerts
    rules:
      - alert: DatapilotExporterDown
        expr: up{job="datapilot"} == 0 or absent(up{job="datapilot"})
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: Prometheus cannot scrape the Datapilot exporter
          description: >-
            {{ with $labels.instance }}{{ . }} does not answer{{ else }}No scrape job is called datapilot{{ end }},
            so failed jobs go unnoticed. Read the exporter's log, and run `datapilot doctor`.
          dashboard_url: http://localhost:3000/d/datapilot-home
          runbook_url: http://localhost:10470/runbook#datapilotexporterdown

      - alert: DatapilotRecordsRefused
        expr: increase(datapilot_exporter_records_refused_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: The Datapilot exporter refused records
          description: >-
            {{ $labels.instance }} got invalid records, so some run's figures may be too low.
          dashboard_url: http://localhost:3000/d/datapilot-home
          runbook_url: http://localhost:10470/runbook#datapilotrecordsrefused

      - alert: DatapilotSpoolBacklog
        expr: time() - datapilot_exporter_spool_oldest_timestamp_seconds > 300
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Records are waiting in the Datapilot spool
          description: >-
            The oldest file in the spool of {{ $labels.instance }} has waited {{ $value | humanizeDuration }}.
          dashboard_url: http://localhost:3000/d/datapilot-home
          runbook_url: http://localhost:10470/runbook#datapilotspoolbacklog

      - alert: DatapilotRunsOmitted
        expr: datapilot_exporter_runs{exposure="omitted"} > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Old runs are missing from Prometheus
          description: >-
            {{ $labels.instance }} is at its --max-series and leaves out {{ $value }} runs. Charts of means
            cover the newest runs of each provider.
          dashboard_url: http://localhost:3000/d/datapilot-home
          runbook_url: http://localhost:10470/runbook#datapilotrunsomitted
