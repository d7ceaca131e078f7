"""The configuration, dashboards and runbook that come with Datapilot."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds copies (see pyproject.toml). An editable install reads the checkout's own files.
_ROOT = _PACKAGE / "files" if (_PACKAGE / "files").is_dir() else _PACKAGE.parents[1]

PROMETHEUS_CONFIG = _ROOT / "prometheus/prometheus.yml"
RULES = _ROOT / "prometheus/rules"
ALERTMANAGER_CONFIG = _ROOT / "prometheus/alertmanager.yml"
RECEIVER_EXAMPLES = _ROOT / "prometheus/receivers"
DASHBOARDS = _ROOT / "grafana/dashboards"
GRAFANA_PROVISIONING = _ROOT / "grafana/provisioning"
RUNBOOK = _ROOT / "docs/guides/alerts.md"
