"""datapilot ledger"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import click

from datapilot.cli import options, output
from datapilot.errors import DatapilotError
from datapilot.model.units import counted
from datapilot.store import backups, intake, pruning
from datapilot.store.ledger import FILE_NAME, CannotWriteError, Ledger
from datapilot.store.settle import settle


@click.group("ledger")
def command() -> None:
    """Back up, restore, check and prune the ledger."""


def _require_ledger(place: options.Place) -> None:
    """Opening would make an empty ledger, and a nightly backup of the wrong folder would then succeed."""
    path = place.data_dir / FILE_NAME
    if not (os.path.exists(path) and os.path.getsize(path)) and not intake.backlog(place.spool_dir):
        raise DatapilotError(f"there is no ledger: {path} is missing or empty. Name its folder with --data-dir.")


@contextmanager
def _as_it_is(place: options.Place) -> Iterator[Ledger]:
    """With the records that wait for it, where it can take them in. No run is found lost."""
    _require_ledger(place)
    with (
        suppress(CannotWriteError),
        Ledger(place.data_dir) as ledger,
        ledger.impatient(),
        options.noting_foreign_spool(),
    ):
        intake.take_in(ledger, place.spool_dir, place.likely_spool_owners())
    with Ledger(place.data_dir, may_migrate=False) as ledger:
        yield ledger


@command.command("check")
@options.place
def check(place: options.Place) -> None:
    """Read the whole ledger, and exit 1 if it is damaged."""
    with _as_it_is(place) as ledger:
        output.say(f"{ledger.path} is sound, and holds {counted(backups.check(ledger), 'run')}.")


@command.command("backup")
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
@options.place
def backup(file: Path, place: options.Place) -> None:
    """Write a checked copy of the ledger to a new FILE. The exporter may keep running."""
    with _as_it_is(place) as ledger:
        output.say(f"Backed up {counted(backups.back_up(ledger, file), 'run')} to {file}.")


@command.command("restore")
@click.argument("file", type=click.Path(path_type=Path, dir_okay=False))
@options.place
def restore(file: Path, place: options.Place) -> None:
    """Make a backup the ledger. Stop the exporter first. The present ledger is moved aside, and kept."""
    runs, set_aside = backups.restore(file, place.data_dir)
    output.say(f"Restored {counted(runs, 'run')}." + (f" The former ledger is in {set_aside}." if set_aside else ""))


@command.command("prune")
@click.option(
    "--older-than", type=click.IntRange(0, 10**6), required=True, metavar="DAYS", help="Runs that ended this long ago."
)
@click.option("--dry-run", is_flag=True, help="Only say how many runs that would be.")
@options.place
def prune(older_than: int, dry_run: bool, place: options.Place) -> None:
    """Drop the single jobs of old runs, for good. Their totals stay, so no comparison changes."""
    ended_before, dropped = time.time() - older_than * 86400, 0
    _require_ledger(place)
    with place.ledger() as ledger:
        with ledger.reading() as db:
            old = pruning.prunable(db, ended_before)
        # Run by run, so that the exporter gets its turn in between.
        for run in () if dry_run else old:
            with ledger.writing() as db:
                settle(db)
                if pruning.prunable(db, ended_before, only=run):
                    dropped += pruning.prune(db, run)
                    settle(db)
    runs = counted(len(old), "run")
    output.say(f"Would prune {runs}." if dry_run else f"Pruned {counted(dropped, 'job')} of {runs}.")
