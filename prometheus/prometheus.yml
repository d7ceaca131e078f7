# For Prometheus 2.42 and 3.x.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules/*.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: datapilot
    # Datapilot's own `job` label names a pipeline job. Without this it would become exported_job.
    honor_labels: true
    scrape_timeout: 14s
    static_configs:
      - targets: ["exporter:10470"]
