"""datapilot ledger"""

from pathlib import Path

import click

from datapilot.cli import options, output
from datapilot.store import backups
from datapilot.units import counted


@click.group("ledger")
def command() -> None:
    """Back up, restore, check and prune the ledger."""


@command.command("check")
@options.place
def check(place: options.Place) -> None:
    """Read the whole ledger, and exit 1 if it is damaged."""
    with place.ledger() as ledger:
        output.say(f"{ledger.path} is sound, and holds {counted(backups.check(ledger), 'run')}.")


@command.command("backup")
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
@options.place
def backup(file: Path, place: options.Place) -> None:
    """Write a checked copy of the ledger to a new FILE. The exporter may keep running."""
    with place.ledger() as ledger:
        output.say(f"Backed up {counted(backups.back_up(ledger, file), 'run')} to {file}.")


@command.command("restore")
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
@options.place
def restore(file: Path, place: options.Place) -> None:
    """Make a backup the ledger. Stop the exporter first. The present ledger is moved aside, and kept."""
    runs, set_aside = backups.restore(file, place.data_dir)
    output.say(f"Restored {counted(runs, 'run')}." + (f" The former ledger is in {set_aside}." if set_aside else ""))
