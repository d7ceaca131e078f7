"""datapilot doctor"""

import os
import sys
from collections.abc import Iterator

import click

from datapilot.cli import connection, options, output
from datapilot.doctor import node, services, storage
from datapilot.doctor.findings import Finding
from datapilot.errors import DatapilotError
from datapilot.stack import presence

COLOURS = {"ok": "green", "skipped": None, "warning": "yellow", "problem": "red"}


@click.command("doctor")
@connection.server_options
@click.option("--prometheus", envvar="DATAPILOT_PROMETHEUS_URL", metavar="URL", help="The Prometheus to check.")
@options.setting("mounts", "Check only the Rclone mounts at or under these, joined by colons.", metavar="PATHS")
@options.table_format
@options.place
def command(
    remote: connection.Remote, prometheus: str | None, mounts: str | None, table_format: str, place: options.Place
) -> None:
    """Check this node or installation, and say what to fix. The exit status is 1 if there is a problem.

    The servers of a running `datapilot up` are found by its data directory. Others must be named.
    """
    findings = []
    for finding in _findings(remote, prometheus, mounts or "", place):
        findings.append(finding)
        # One by one, so that a hung file system shows where it hangs.
        if table_format == "table":
            _show(finding)
    if table_format != "table":
        output.print_rows((finding._asdict() for finding in findings), Finding._fields, (), table_format)
    if any(finding.status == "problem" for finding in findings):
        sys.exit(1)


def _findings(
    remote: connection.Remote, prometheus: str | None, mounts: str, place: options.Place
) -> Iterator[Finding]:
    yield from node.check_proc()
    yield from node.check_rclone([os.path.abspath(path) for path in mounts.split(os.pathsep) if path])
    yield from storage.check_spool(place.spool_dir)
    yield from storage.check_ledger(place.data_dir, storage.mounted_file_systems())
    stack = presence.folder_in(place.data_dir)
    running = presence.announced(stack)
    if server := remote.server or running.get("exporter"):
        yield from _check_exporter(remote._replace(server=server))
    else:
        yield Finding("exporter", "skipped", "Give --server to check it, and this host's clock.")
    if prometheus := prometheus or running.get("prometheus"):
        yield from services.check_prometheus(prometheus, remote.ca_file)
    else:
        yield Finding("prometheus", "skipped", "Give --prometheus to check scrapes, honor_labels and alerts.")
    if alertmanager := running.get("alertmanager"):
        yield from services.check_notifications(alertmanager, stack / "alertmanager/alertmanager.log")


def _check_exporter(remote: connection.Remote) -> Iterator[Finding]:
    try:
        server = remote.connect()
    except DatapilotError as error:
        yield Finding("exporter", "problem", f"{error}.", "Correct --server, --token-file or --ca-file.")
    else:
        yield from services.check_exporter(server, remote.ca_file)


def _show(finding: Finding) -> None:
    click.echo(f"{click.style(finding.status.ljust(9), fg=COLOURS[finding.status])}{finding.check:<14}{finding.detail}")
    if finding.fix:
        click.echo(f"{'':<23}{finding.fix}")
