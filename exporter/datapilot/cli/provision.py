"""datapilot provision"""

import re
from pathlib import Path

import click

from datapilot import shipped
from datapilot.cli import output
from datapilot.errors import DatapilotError
from datapilot.stack import configuration
from datapilot.stack.configuration import Links

# Nothing that YAML or an alert's template would read as syntax.
PLAIN_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]+)?(/[\w.~%/-]*)?", re.ASCII)
NEXT_STEPS = """\
Prometheus    Copy the scrape job from prometheus/prometheus.yml, and list prometheus/rules/*.yml in rule_files.
Alertmanager  prometheus/receivers/ has whole configurations for e-mail, Slack and webhooks.
Grafana       Import grafana/dashboards/*.json. To provision them instead, copy grafana/provisioning/ and set
              DATAPILOT_PROMETHEUS_URL and DATAPILOT_DASHBOARDS_DIR in Grafana's environment."""


def _plain_url(_context: click.Context, _option: click.Parameter, url: str) -> str:
    if not PLAIN_URL.fullmatch(url):
        raise click.BadParameter("give an address like https://host:3000/path, with no password or query")
    return url.rstrip("/")


def _files(links: Links) -> dict[str, str]:
    scheme, _, rest = links.exporter_url.partition("://")
    host, slash, path = rest.partition("/")
    if not re.search(r":[0-9]+$", host):
        host += ":443" if scheme == "https" else ":80"
    scrape = {"scheme": scheme, "metrics_path": f"{slash}{path}/metrics", "static_configs": [{"targets": [host]}]}
    files = {"prometheus/prometheus.yml": configuration.prometheus_config(scrape, "localhost:9093")}
    files |= {f"prometheus/rules/{name}": text for name, text in configuration.rule_files(links).items()}
    for folder in (shipped.RECEIVER_EXAMPLES, shipped.DASHBOARDS, shipped.GRAFANA_PROVISIONING):
        for source in sorted(filter(Path.is_file, folder.rglob("*"))):
            files[str(source.relative_to(folder.parents[1]))] = source.read_text("utf-8")
    return files


@click.command("provision")
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--exporter-url",
    default=Links().exporter_url,
    show_default=True,
    callback=_plain_url,
    metavar="URL",
    help="Where Prometheus scrapes, and where alerts link to their runbook.",
)
@click.option(
    "--grafana-url",
    default=Links().grafana_url,
    show_default=True,
    callback=_plain_url,
    metavar="URL",
    help="Where alerts link to their dashboard.",
)
@click.option("--force", is_flag=True, help="Replace files that differ, as after an upgrade.")
def command(folder: Path, exporter_url: str, grafana_url: str, force: bool) -> None:
    """Write the dashboards, rules and example configuration for your own Prometheus and Grafana."""
    files = {folder / name: text.encode() for name, text in _files(Links(grafana_url, exporter_url)).items()}
    try:
        # DIR may well be /etc, which has a prometheus/prometheus.yml of its own.
        differing = [str(path) for path, text in files.items() if path.exists() and path.read_bytes() != text]
        if differing and not force:
            raise DatapilotError(f"nothing was written: without --force, {', '.join(differing)} cannot be replaced")
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(text)
    except OSError as error:
        raise DatapilotError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    click.echo("\n".join(map(str, files)))
    output.say(f"\n{NEXT_STEPS}")
