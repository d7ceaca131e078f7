"""Prometheus, Alertmanager and Grafana beside the exporter, without Docker or root."""
