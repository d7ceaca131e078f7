import json
import signal
import socket
import stat

import psutil
import pytest
import requests

from datapilot.addresses import free_port
from datapilot.stack import supervisor
from datapilot.stack.servers import SERVERS, Plan
from tests.operations.support import ANY_PORTS, certificate, password_hash, programs, trace, up
from tests.support.tools import PROJECT, wait_for

SERVER = {server.name: server for server in SERVERS}


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_serves_the_ledger_through_prometheus_on_loopback_and_stops_its_children(site):
    """The exporter is behind TLS and a password, neither of which Prometheus is given."""
    site("import", site.write("trace.txt", trace(("A", 40, 0), ("B", 2, 0))), "--run", "one")
    cert, _ = certificate(site.folder, "server")
    tls = "tls_server_config: {cert_file: server.crt, key_file: server.key}"
    config = site.write("web.yml", f"{tls}\nbasic_auth_users:\n  reader: {password_hash('secret')}\n")
    path = programs(site.folder / "bin", "prometheus", "alertmanager")
    with up(site, "--web.config.file", config, env={"PATH": path}) as stack:
        assert stack.urls.keys() >= {"Datapilot", "Prometheus", "Alertmanager"}
        ((labels, work),) = wait_for(lambda: stack.prometheus.query("sum by (run) (datapilot_job_work_seconds)"))
        assert (labels, work) == ({"run": "one"}, 42)

        parent = psutil.Process(stack.process.pid)
        children = parent.children(recursive=True)
        assert len(children) == 2
        sockets = [held for process in (parent, *children) for held in process.net_connections("inet")]
        assert {held.laddr.ip for held in sockets} == {"127.0.0.1"}

        (target,) = requests.get(f"{stack.urls['Prometheus']}/api/v1/targets").json()["data"]["activeTargets"]
        assert requests.get(target["scrapeUrl"]).status_code == 403
        assert requests.get(f"{stack.urls['Datapilot']}/metrics", verify=cert).status_code == 401
        assert stat.S_IMODE((site.data_dir / "stack/prometheus/prometheus.yml").stat().st_mode) == 0o600

        findings = json.loads(site("doctor", "--ca-file", cert, "--format", "json", check=False).stdout)
        sound = {finding["check"] for finding in findings if finding["status"] == "ok"}
        assert sound >= {"prometheus", "honor_labels", "alerts", "clock"}

        second = site("up", env=ANY_PORTS | {"PATH": path}, check=False)
        assert f"already running on {site.data_dir} at {stack.urls['Datapilot']}" in second.stderr

        stack.process.send_signal(signal.SIGINT)
        assert stack.process.wait(60) == 0
        assert all(map(has_ended, children))


def test_children_do_not_outlive_a_kill(site):
    with up(site, env={"PATH": programs(site.folder / "bin", "prometheus")}) as stack:
        (child,) = psutil.Process(stack.process.pid).children()
        stack.process.kill()
        wait_for(lambda: has_ended(child), "Prometheus to end")
    assert "Give --server" in site("doctor").stdout, "the ports of a dead stack may be another's"


def test_a_server_that_dies_ends_the_stack_with_its_log(site):
    with up(site, env={"PATH": programs(site.folder / "bin", "prometheus")}) as stack:
        psutil.Process(stack.process.pid).children()[0].kill()
        assert stack.process.wait(60) == 1
    assert "Prometheus was ended by signal 9. The end of" in (site.folder / "up.log").read_text()


def test_alone_the_exporter_runs_and_says_how_to_get_the_rest(site):
    with up(site, env={"PATH": programs(site.folder / "bin")}) as stack:
        assert requests.get(f"{stack.urls['Datapilot']}/-/healthy").ok
        assert "apt install prometheus`" in stack.output
        assert "apt install prometheus-alertmanager" in stack.output


def test_alerts_that_were_asked_for_are_never_dropped_quietly(site):
    config = site.write("alertmanager.yml", "route: {receiver: absent}\n")
    for folder, names, cause in (
        ("without", ["prometheus"], "needs both Alertmanager and Prometheus"),
        ("with", ["prometheus", "alertmanager"], 'undefined receiver \\"absent\\"'),
    ):
        env = ANY_PORTS | {"PATH": programs(site.folder / folder, *names)}
        result = site("up", "--alertmanager-config", config, env=env, check=False)
        assert result.returncode == 1
        assert cause in result.stderr


@pytest.mark.parametrize("flag", ["--prometheus-port", "--web.listen-address"])
def test_a_chosen_port_that_is_busy_is_explained(site, flag):
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        value = port if flag.endswith("port") else f"127.0.0.1:{port}"
        env = ANY_PORTS | {"PATH": programs(site.folder / "bin", "prometheus")}
        result = site("up", flag, value, env=env, check=False)
    assert result.returncode == 1
    assert f"127.0.0.1:{port}: the port is in use by {psutil.Process().name()} (PID {psutil.Process().pid})" in (
        result.stderr
    )
    assert f"Choose another with {flag}" in result.stderr


def test_a_default_port_is_used_if_free_and_replaced_if_busy(caplog):
    port = free_port()
    server = SERVER["prometheus"]._replace(default_port=port)
    assert supervisor.port_for(server, None) == port
    with socket.create_server(("127.0.0.1", port)):
        assert supervisor.port_for(server, None) != port
    assert "--prometheus-port" in caplog.text


@pytest.mark.parametrize(("program", "home"), [("bin/grafana", "."), ("sbin/grafana-server", "share/grafana")])
def test_grafana_is_pointed_at_the_shipped_files(tmp_path, program, home):
    """Only the command is checked, on the layouts of Grafana's archive and of its packages."""
    for name in (f"{home}/conf/defaults.ini", f"{home}/bin/grafana"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch(0o755)
    plan = Plan(tmp_path, "http://127.0.0.1:1", {}, tmp_path, {"prometheus": 2, "grafana": 3})
    command, environment = SERVER["grafana"].invocation(tmp_path / program, tmp_path, plan)
    assert command == [tmp_path / home / "bin/grafana", "server", f"--homepath={tmp_path / home}"]
    assert environment["DATAPILOT_PROMETHEUS_URL"] == "http://127.0.0.1:2"
    assert environment["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"] == str(PROJECT / "grafana/dashboards/home.json")
    assert (environment["GF_SERVER_HTTP_ADDR"], environment["GF_SERVER_HTTP_PORT"]) == ("127.0.0.1", "3")
    assert len(environment["GF_SECURITY_ADMIN_PASSWORD"]) >= 20
    assert stat.S_IMODE((tmp_path / "admin-password").stat().st_mode) == 0o600


def test_doctor_tells_of_notifications_that_cannot_be_sent(site):
    slack = (PROJECT / "prometheus/receivers/slack.yml").read_text()
    config = site.write("slack.yml", slack.replace("/run/secrets", str(site.folder)).replace("wait: 10s", "wait: 0s"))
    path = programs(site.folder / "bin", "prometheus", "alertmanager")
    with up(site, "--alertmanager-config", config, env={"PATH": path}) as stack:
        requests.post(f"{stack.urls['Alertmanager']}/api/v2/alerts", json=[{"labels": {"alertname": "Test"}}])
        wait_for(lambda: "tries to send" in site("doctor", check=False).stdout, "the finding")
        assert f"{site.data_dir}/stack/alertmanager/alertmanager.log" in site("doctor", check=False).stdout
