"""The alerts under promtool. The cases are in prometheus/tests/."""

import re
import subprocess

import pytest
import yaml

from datapilot.server import runbook
from tests.support.tools import PROJECT, tool

RULES = PROJECT / "prometheus/rules/alerts.yml"
CASES = sorted((PROJECT / "prometheus/tests").glob("alerts*.yml"))
ALERTS = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]


@pytest.mark.parametrize("cases", CASES, ids=lambda path: path.stem)
def test_promtool_passes(cases):
    result = subprocess.run([tool("promtool"), "test", "rules", cases], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_configuration_passes_promtool():
    command = [tool("promtool"), "check", "config", "--lint-fatal", PROJECT / "prometheus/prometheus.yml"]
    assert subprocess.run(command, check=False).returncode == 0


def test_every_alert_is_tested_both_firing_and_quiet():
    tests = [test for path in CASES for test in yaml.safe_load(path.read_text())["tests"]]
    tested = {(case["alertname"], "exp_alerts" in case) for test in tests for case in test.get("alert_rule_test", [])}
    assert tested == {(rule["alert"], fires) for rule in ALERTS for fires in (True, False)}


def test_every_alert_links_to_its_runbook_entry_and_to_a_dashboard():
    entries = set(re.findall(r'id="(datapilot\w+)"', runbook.page()))
    assert entries == {rule["alert"].lower() for rule in ALERTS}
    dashboards = "".join(path.read_text() for path in (PROJECT / "grafana/dashboards").glob("*.json"))
    for rule in ALERTS:
        assert rule["annotations"]["runbook_url"].endswith(f"/runbook#{rule['alert'].lower()}")
        uid = re.search(r"/d/([a-z-]+)", rule["annotations"]["dashboard_url"])[1]
        assert f'"uid": "{uid}"' in dashboards


def test_alerts_use_only_metrics_that_the_exporter_has():
    used = set(re.findall(r"[\w:]*datapilot_[\w:]+", RULES.read_text()))
    assert used <= set(re.findall(r"`(datapilot_\w+)`", (PROJECT / "docs/reference/metrics.md").read_text()))
