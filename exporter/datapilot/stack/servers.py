"""The three servers: where to find each, and how to run it."""

import os
import secrets
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from datapilot import shipped
from datapilot.addresses import LOOPBACK
from datapilot.errors import DatapilotError
from datapilot.stack import configuration
from datapilot.stack.children import Invocation

PASSWORD_FILE = "admin-password"
# Grafana's own packages install outside an ordinary user's PATH.
_ALSO_SEARCHED = ("/usr/share/grafana/bin", "/usr/sbin")


@dataclass
class Plan:
    """What the servers need to know of the exporter and of each other."""

    folder: Path
    exporter_url: str
    scrape_settings: Mapping[str, Any]
    alertmanager_config: Path
    ports: dict[str, int] = field(default_factory=dict)
    """By name, of the servers that were found."""

    @property
    def sends_alerts(self) -> bool:
        return self.alertmanager_config != shipped.ALERTMANAGER_CONFIG

    def depends_on(self, name: str) -> bool:
        """Whether carrying on without this server would fail somebody who counts on it."""
        return name == "prometheus" or (name == "alertmanager" and self.sends_alerts)

    def address(self, name: str) -> str | None:
        return f"{LOOPBACK}:{self.ports[name]}" if name in self.ports else None


def _alertmanager(program: Path, folder: Path, plan: Plan) -> Invocation:
    address = plan.address("alertmanager")
    return Invocation(
        [
            program,
            f"--config.file={plan.alertmanager_config}",
            f"--storage.path={folder / 'data'}",
            f"--web.listen-address={address}",
            f"--web.external-url=http://{address}",
            # Clustering would listen on every interface.
            "--cluster.listen-address=",
        ]
    )


def _prometheus(program: Path, folder: Path, plan: Plan) -> Invocation:
    grafana = plan.address("grafana")
    links = configuration.Links(grafana and f"http://{grafana}", plan.exporter_url)
    (folder / "rules").mkdir(exist_ok=True)
    for name, text in configuration.rule_files(links).items():
        (folder / "rules" / name).write_text(text)
    config = configuration.prometheus_config(plan.scrape_settings, plan.address("alertmanager"))
    configuration.write_private(folder / "prometheus.yml", config)
    address = plan.address("prometheus")
    command: list[str | Path] = [
        program,
        f"--config.file={folder / 'prometheus.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
        f"--web.external-url=http://{address}",
        # By default any web page may read the answers.
        "--web.cors.origin=https?://(localhost|127\\.0\\.0\\.1)(:[0-9]+)?",
    ]
    # Debian's build reads its pages from disk, and may have been unpacked anywhere.
    if (assets := program.resolve().parent.parent / "share/prometheus/web").is_dir():
        command.append(f"--web.local-assets={assets}")
    return Invocation(command)


def _grafana_home(program: Path) -> Path:
    prefix = program.resolve().parent.parent
    for home in (prefix, prefix / "share/grafana"):
        if (home / "conf/defaults.ini").is_file():
            return home
    raise DatapilotError(f"found {program}, but no conf/defaults.ini under {prefix} or {prefix / 'share/grafana'}")


def _grafana(program: Path, folder: Path, plan: Plan) -> Invocation:
    home = _grafana_home(program)
    # The programs in /usr/sbin are scripts that insist on the system's own configuration.
    program = Path(shutil.which("grafana", path=home / "bin") or program)
    if not (password_file := folder / PASSWORD_FILE).exists():
        configuration.write_private(password_file, secrets.token_urlsafe(18) + "\n")
    return Invocation(
        [program, *(["server"] if program.name == "grafana" else []), f"--homepath={home}"],
        {
            "DATAPILOT_PROMETHEUS_URL": f"http://{plan.address('prometheus')}",
            "DATAPILOT_DASHBOARDS_DIR": str(shipped.DASHBOARDS),
            "GF_PATHS_PROVISIONING": str(shipped.GRAFANA_PROVISIONING),
            "GF_PATHS_DATA": str(folder / "data"),
            "GF_PATHS_PLUGINS": str(folder / "plugins"),
            "GF_PATHS_LOGS": str(folder),
            "GF_LOG_MODE": "console",
            "GF_SERVER_HTTP_ADDR": LOOPBACK,
            "GF_SERVER_HTTP_PORT": str(plan.ports["grafana"]),
            "GF_SECURITY_ADMIN_PASSWORD": password_file.read_text().strip(),
            "GF_AUTH_ANONYMOUS_ENABLED": "true",
            "GF_AUTH_ANONYMOUS_ORG_ROLE": "Viewer",
            "GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH": str(shipped.DASHBOARDS / "home.json"),
            "GF_ANALYTICS_REPORTING_ENABLED": "false",
            "GF_ANALYTICS_CHECK_FOR_UPDATES": "false",
            "GF_PLUGINS_PREINSTALL_AUTO_UPDATE": "false",
        },
    )


class Server(NamedTuple):
    """A program that `datapilot up` runs where it is installed."""

    name: str
    programs: tuple[str, ...]
    default_port: int
    ready_path: str
    invocation: Callable[[Path, Path, Plan], Invocation]
    """From the program, a folder of its own and the plan."""
    how_to_get: str

    @property
    def title(self) -> str:
        return self.name.capitalize()

    def find(self) -> Path | None:
        search_path = os.pathsep.join([*os.get_exec_path(), *_ALSO_SEARCHED])
        found = filter(None, (shutil.which(program, path=search_path) for program in self.programs))
        return next((Path(program).absolute() for program in found), None)


# In the order of starting: each is given the address of the one before.
SERVERS = (
    Server(
        "alertmanager",
        ("alertmanager", "prometheus-alertmanager"),
        9093,
        "/-/ready",
        _alertmanager,
        "Alerts are not sent. Get it with `apt install prometheus-alertmanager`, or from prometheus.io/download.",
    ),
    Server(
        "prometheus",
        ("prometheus",),
        9090,
        "/-/ready",
        _prometheus,
        "No queries or alerts. Get it with `apt install prometheus`, or from prometheus.io/download.",
    ),
    Server(
        "grafana",
        ("grafana", "grafana-server"),
        3000,
        "/api/health",
        _grafana,
        "No dashboards. Unpack it from grafana.com/grafana/download, and put its bin/ on PATH.",
    ),
)
