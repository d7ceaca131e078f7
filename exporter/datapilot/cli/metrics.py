"""datapilot metrics"""

import sys

import click

from datapilot.cli import options
from datapilot.metrics.exporter import Exporter, plain
from datapilot.metrics.folding import Limits


@click.command("metrics")
@options.limits
@options.place
def command(limits: Limits, place: options.Place) -> None:
    """Print what /metrics would, once. The output also suits node_exporter's textfile collector."""
    with place.ledger() as ledger:
        sys.stdout.buffer.writelines(plain(Exporter(place.spool_dir, limits).gzip_members(ledger)))
