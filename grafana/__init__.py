"""Grafana provisioning, the dashboards, and their generator."""
