"""compose.yaml as Compose reads it, and, where there is an engine, as it runs."""

import json
import re
import subprocess
import time
from pathlib import Path

import pytest
import requests
import yaml

from tests.operations.support import trace
from tests.support.site import Prometheus
from tests.support.tools import PROJECT, tool, wait_for


def services(*flags, **variables):
    command = [tool("docker-compose"), "--env-file", "/dev/null", *flags, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=PROJECT, env=variables))["services"]


@pytest.fixture(scope="module")
def servers():
    return services()


def test_every_server_is_pinned_checked_persistent_and_on_loopback(servers):
    assert servers.keys() == {"exporter", "prometheus", "alertmanager", "grafana"}
    for service in servers.values():
        assert "build" in service or re.search(r":v?\d+\.\d+\.\d+$", service["image"])
        (port,) = service["ports"]
        assert port["host_ip"] == "127.0.0.1"
        assert f"127.0.0.1:{port['target']}/" in service["healthcheck"]["test"][-1]
        assert any(volume["type"] == "volume" for volume in service["volumes"])
        for volume in service["volumes"]:
            assert volume["type"] == "volume" or (volume["read_only"] and Path(volume["source"]).exists())


def test_alertmanagers_configuration_may_be_any_relative_path():
    chosen = "prometheus/receivers/slack.yml"
    mount = services(DATAPILOT_ALERTMANAGER_CONFIG=chosen)["alertmanager"]["volumes"][0]
    assert (mount["type"], mount["source"]) == ("bind", str(PROJECT / chosen))


def test_prometheus_names_services_that_exist(servers):
    config = yaml.safe_load((PROJECT / "prometheus/prometheus.yml").read_text())
    for section in (*config["scrape_configs"], *config["alerting"]["alertmanagers"]):
        name, port = section["static_configs"][0]["targets"][0].split(":")
        assert servers[name]["ports"][0]["target"] == int(port)


def test_grafana_has_what_its_provisioning_reads_and_no_known_password(servers):
    grafana = servers["grafana"]
    provisioning = "".join(path.read_text() for path in (PROJECT / "grafana/provisioning").rglob("*.y*ml"))
    assert {"DATAPILOT_PROMETHEUS_URL"} <= set(re.findall(r"\$\{(\w+)", provisioning)) <= grafana["environment"].keys()
    assert "isDefault" not in provisioning, "a second default data source stops a Grafana from starting"
    script = grafana["entrypoint"][-1].replace("$$", "$").replace("/run.sh", "printenv GF_SECURITY_ADMIN_PASSWORD")

    def password(**chosen):
        return subprocess.check_output(["/bin/sh", "-c", script], env=grafana["environment"] | chosen, text=True)

    assert len(first := password()) > 30
    assert password() != first
    assert password(GF_SECURITY_ADMIN_PASSWORD="my own") == "my own\n"


def test_the_demo_fills_the_ledger_before_the_exporter_opens_it():
    with_demo = services("--profile", "demo")
    assert with_demo["demo"]["volumes"] == with_demo["exporter"]["volumes"]
    assert with_demo["exporter"]["depends_on"]["demo"]["condition"] == "service_completed_successfully"


def test_the_demo_keeps_out_of_a_ledger_that_is_being_served(tmp_path):
    with_demo = services("--profile", "demo")
    exporter, demo = (
        [word.replace("/data", str(tmp_path)) for word in with_demo[name]["entrypoint"][:-1]]
        for name in ("exporter", "demo")
    )
    subprocess.run([*exporter, *demo, "touch", tmp_path / "ran"], check=True)
    assert not (tmp_path / "ran").exists()
    subprocess.run([*demo, "touch", tmp_path / "ran"], check=True)
    assert (tmp_path / "ran").exists()


def test_running_every_server_is_healthy_and_none_is_root(compose_stack):
    def ask(arguments):
        return subprocess.check_output(f"{compose_stack.command} {arguments}", shell=True, text=True).split()

    wait_for(lambda: ask("ps --format '{{.Health}}'") == ["healthy"] * 4, "the health checks")
    for name in ("exporter", "prometheus", "alertmanager", "grafana"):
        assert ask(f"exec -T {name} id -u") != ["0"]


def test_running_grafana_shows_the_demo_and_refuses_the_default_password(compose_stack):
    grafana = compose_stack.grafana_url
    shipped = {json.loads(path.read_text())["uid"] for path in (PROJECT / "grafana/dashboards").glob("*.json")}
    wait_for(lambda: {found["uid"] for found in requests.get(f"{grafana}/api/search").json()} >= shipped, "dashboards")
    (path,) = (PROJECT / "grafana/provisioning/datasources").iterdir()
    uid = yaml.safe_load(path.read_text())["datasources"][0]["uid"]
    query = {"refId": "A", "datasource": {"uid": uid}, "expr": "count(datapilot_run_info)", "instant": True}
    answer = requests.post(f"{grafana}/api/ds/query", json={"queries": [query], "from": "now-1h", "to": "now"}).json()
    assert answer["results"]["A"]["frames"][0]["data"]["values"][1][0] >= 4
    assert not requests.get(f"{grafana}/api/admin/stats", auth=("admin", "admin")).ok


def test_running_a_failure_imported_from_the_host_reaches_alertmanager(compose_stack, site):
    path = site.write("trace.txt", trace(("A", 40, 0), ("B", 2, 1), ended_at=time.time()))
    command = ("import", path, "--run", "from-host", "--server", compose_stack.exporter_url)
    assert site(*command, check=False).returncode == 1
    site(*command, env={"DATAPILOT_TOKEN": compose_stack.token})

    work = 'sum(datapilot_job_work_seconds{run="from-host"})'
    assert wait_for(lambda: Prometheus(compose_stack.prometheus_url, None).query(work), "a scrape") == [({}, 42)]
    wanted = {"filter": ['alertname="DatapilotJobFailed"', 'run="from-host"']}
    (alert,) = wait_for(lambda: requests.get(f"{compose_stack.alertmanager_url}/api/v2/alerts", wanted).json())
    assert "Job B failed on node7 with exit code 1." in alert["annotations"]["description"]
