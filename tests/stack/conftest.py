"""compose.yaml with its demo profile, on a real Docker engine."""

import os
import secrets
import shutil
import subprocess
from typing import NamedTuple

import pytest
import requests

from tests.support.tools import PROJECT, wait_for

TOKEN = secrets.token_hex(24)
PORTS = {"grafana": 3000, "prometheus": 9090, "exporter": 10470, "alertmanager": 9093}


class ComposeStack(NamedTuple):
    grafana_url: str
    prometheus_url: str
    exporter_url: str
    alertmanager_url: str
    token: str
    command: str
    """The start of a shell command that addresses this stack."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "compose_stack" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.docker)
            item.add_marker(pytest.mark.timeout(1200))


@pytest.fixture(scope="session")
def docker_compose_file():
    return str(PROJECT / "compose.yaml")


@pytest.fixture(scope="session")
def docker_compose_command():
    # Port 0 lets the engine choose. A developer's own .env must not send the tests' alerts to anyone.
    any_ports = " ".join(f"DATAPILOT_{name.upper()}_PORT=0" for name in PORTS)
    unset = "-u DATAPILOT_ALERTMANAGER_CONFIG -u GRAFANA_ADMIN_PASSWORD"
    return f"env {unset} {any_ports} DATAPILOT_TOKEN={TOKEN} docker compose --env-file /dev/null --profile demo"


@pytest.fixture(scope="session")
def docker_setup():
    return ["up --build --detach"]


@pytest.fixture(scope="session")
def compose_stack(request, docker_compose_command, docker_compose_file, docker_compose_project_name):
    if not shutil.which("docker") or subprocess.run(["docker", "info"], capture_output=True, check=False).returncode:
        (pytest.fail if os.environ.get("REQUIRE_DOCKER") else pytest.skip)("needs a Docker engine")
    services = request.getfixturevalue("docker_services")
    urls = (f"http://127.0.0.1:{services.port_for(name, port)}" for name, port in PORTS.items())
    command = f"{docker_compose_command} -f '{docker_compose_file}' -p {docker_compose_project_name}"
    stack = ComposeStack(*urls, TOKEN, command)
    runs = f"{stack.prometheus_url}/api/v1/query?query=datapilot_run_info"
    wait_for(lambda: requests.get(runs, timeout=10).json()["data"]["result"], "the demo's runs", seconds=180)
    wait_for(lambda: requests.get(f"{stack.grafana_url}/api/health", timeout=10).ok, "Grafana", seconds=180)
    return stack
