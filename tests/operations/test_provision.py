import subprocess

import yaml

from tests.support.tools import PROJECT, tool


def test_writes_a_valid_configuration_with_the_given_addresses(site):
    # The exporter takes the port that Grafana has by default.
    site("provision", "out", "--grafana-url", "https://example.org/grafana/", "--exporter-url", "http://localhost:3000")
    out = site.folder / "out"
    subprocess.run([tool("promtool"), "check", "config", out / "prometheus/prometheus.yml"], check=True)
    (job,) = yaml.safe_load((out / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    assert (job["honor_labels"], job["static_configs"]) == (True, [{"targets": ["localhost:3000"]}])
    links = yaml.safe_load((out / "prometheus/rules/alerts.yml").read_text())["groups"][0]["rules"][0]["annotations"]
    assert links["dashboard_url"].startswith("https://example.org/grafana/d/datapilot-run?")
    assert links["runbook_url"] == "http://localhost:3000/runbook#datapilotjobfailed"
    for name in ("grafana/dashboards/home.json", "prometheus/rules/recording.yml", "prometheus/receivers/slack.yml"):
        assert (out / name).read_bytes() == (PROJECT / name).read_bytes()


def test_never_replaces_a_file_unasked(site):
    mine = site.write("out/prometheus/prometheus.yml", "mine")
    assert "nothing was written" in site("provision", "out", check=False).stderr
    assert [path for path in (site.folder / "out").rglob("*") if path.is_file()] == [mine]
    site("provision", "out", "--force")
    site("provision", "out")
    assert "honor_labels" in mine.read_text()


def test_refuses_an_address_that_would_break_the_rules(site):
    result = site("provision", "out", "--grafana-url", "http://host/{{ x }}", check=False)
    assert result.returncode == 2
    assert not (site.folder / "out").exists()
