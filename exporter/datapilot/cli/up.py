"""datapilot up"""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click

from datapilot import shipped
from datapilot.addresses import LOOPBACK, Address
from datapilot.cli import options, output, serve
from datapilot.metrics.folding import Limits
from datapilot.server import guard, listener
from datapilot.server.app import create_app
from datapilot.server.webconfig import WebConfigFile
from datapilot.stack import presence, supervisor
from datapilot.stack.children import Child
from datapilot.stack.servers import PASSWORD_FILE, SERVERS, Plan

_ports = options.bundle(
    "ports",
    lambda **given: {key.removesuffix("_port"): port for key, port in given.items()},
    {
        f"{server.name}_port": options.setting(
            f"{server.name}_port",
            f"{server.title}'s port on loopback; 0 takes any.  [default: {server.default_port}, if free]",
            type=click.IntRange(0, 65535),
            metavar="PORT",
        )
        for server in SERVERS
    },
)


@click.command("up")
@serve.web_options
@_ports
@options.setting(
    "alertmanager_config",
    "Says where alerts are sent; `datapilot provision` writes examples.  [default: nowhere]",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
)
@options.limits
@options.place
def command(
    web: serve.Web, ports: dict[str, int | None], alertmanager_config: Path | None, limits: Limits, place: options.Place
) -> None:
    """Run the exporter, and Prometheus, Alertmanager and Grafana where they are installed.

    Needs neither Docker nor root. Their data and logs go under stack/ in the data directory.
    Ctrl-C or SIGTERM stops them all.
    """
    stopping = serve.stop_signal()
    with serve.exporter(web, limits, place) as exporter, _scrape_settings(exporter, web) as scrape_settings:
        plan = Plan(
            presence.folder_in(place.data_dir),
            f"{exporter.scheme}://{exporter.address.from_this_host()}",
            scrape_settings,
            (alertmanager_config or shipped.ALERTMANAGER_CONFIG).absolute(),
        )
        with supervisor.running(plan, ports, stopping) as children:
            if not stopping.is_set():
                _say_where(plan, children)
            while not stopping.wait(1):
                for child in children.values():
                    child.check_running()


@contextmanager
def _scrape_settings(exporter: serve.Exporter, web: serve.Web) -> Iterator[dict[str, Any]]:
    def target(address: Address) -> dict[str, Any]:
        # Were the label to follow the port, every run would show twice after a change of port.
        return {"static_configs": [{"targets": [str(address)], "labels": {"instance": "exporter"}}]}

    if web.config_file is None:
        yield target(exporter.address.from_this_host())
        return
    # We hold only hashes of the passwords, and no client certificate, so Prometheus gets a door of its own.
    token = secrets.token_hex(24)
    app = create_app(exporter.service, guard.scrapes_only(token))
    with listener.listening(app, Address(LOOPBACK, 0), WebConfigFile(None)) as address:
        yield target(address) | {"authorization": {"credentials": token}}


def _say_where(plan: Plan, children: Mapping[str, Child]) -> None:
    remarks = {"grafana": f"  (no login needed; admin's password is in {plan.folder / 'grafana' / PASSWORD_FILE})"}
    if not plan.sends_alerts:
        remarks["alertmanager"] = "  (sends nothing until you give --alertmanager-config)"
    click.echo(f"{'Datapilot':<14}{plan.exporter_url}")
    for server in reversed(SERVERS):
        if child := children.get(server.name):
            click.echo(f"{server.title:<14}{child.url}{remarks.get(server.name, '')}")
        elif server.find():
            cause = "it failed, as shown above" if "prometheus" in children else "it needs Prometheus"
            click.echo(f"{server.title:<14}not started: {cause}.")
        else:
            click.echo(f"{server.title:<14}not found. {server.how_to_get}")
    first_scrape = "Prometheus has the figures within 20 s. " if "prometheus" in children else ""
    output.say(f"{first_scrape}Ctrl-C stops everything.")
