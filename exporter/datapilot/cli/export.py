"""datapilot export"""

import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple

import click

from datapilot import extras
from datapilot.analysis.energy import configured_estimator
from datapilot.cli import options, output
from datapilot.errors import DatapilotError
from datapilot.export import rows
from datapilot.export.table_files import write_table
from datapilot.importing.progress import progress_bar
from datapilot.model.records import RUN_STATUSES
from datapilot.model.units import counted
from datapilot.store import runs
from datapilot.store.selection import matching
from datapilot.store.settle import settled
from datapilot.store.steps import is_kept
from datapilot.store.summary import RunSummary

TABLE_FORMATS = ("json", "csv", "tsv")
_MOMENT = click.DateTime(["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S"])
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class Selection(NamedTuple):
    """Which runs to write, beside their labels."""

    status: str | None
    since: datetime | None
    until: datetime | None

    def among(self, db: sqlite3.Connection, filters: dict[str, str]) -> Iterator[RunSummary]:
        since, until = (m.replace(tzinfo=UTC).timestamp() if m else None for m in (self.since, self.until))
        return matching(db, filters | ({"status": self.status} if self.status else {}), since, until)


_selection = options.bundle(
    "selection",
    Selection,
    {
        "status": click.option("--status", type=click.Choice(RUN_STATUSES), help="Only runs with this status."),
        "since": click.option("--since", type=_MOMENT, metavar="DATE", help="Only runs begun then or later, in UTC."),
        "until": click.option("--until", type=_MOMENT, metavar="DATE", help="Only runs begun before then, in UTC."),
    },
)


@click.command("export")
@click.option("--level", type=click.Choice(["run", "job"]), help="What a row of the table is.  [default: run]")
@click.option(
    "--format",
    "file_format",
    type=click.Choice([*TABLE_FORMATS, "rocrate"], case_sensitive=False),
    help="[default: as the output's name ends, or else csv]",
)
@click.option(
    "-o",
    "--output",
    "target",
    type=click.Path(path_type=Path, readable=False),
    metavar="PATH",
    help="The table's file, in place of stdout. Or the crate's folder: a crate that is there gains the run's usage.",
)
@options.label_filters
@_selection
@click.option("--step", "steps", multiple=True, metavar="PATTERN", help="Only jobs of such a step, as in 'STAR_*'.")
@click.option("--workflow", type=_FILE, help="The workflow's file, which makes a new crate a Provenance Run Crate.")
@click.option("--trace", type=_FILE, help="Attach this file to the crate as the engine's trace, whatever it holds.")
@click.option("--license", "licence", metavar="URL", help="A new crate's licence.  [default: none is stated]")
@options.place
def command(
    level: str | None,
    file_format: str | None,
    target: Path | None,
    filters: dict[str, str],
    selection: Selection,
    steps: tuple[str, ...],
    workflow: Path | None,
    trace: Path | None,
    licence: str | None,
    place: options.Place,
) -> None:
    """Write runs or jobs as a table, or runs as an RO-Crate. `datapilot import` reads each back."""
    suffix = target.suffix.lower().lstrip(".") if target else None
    file_format = file_format or (suffix if suffix in TABLE_FORMATS else "csv")
    if file_format == "rocrate":
        if target is None:
            raise click.UsageError("A crate needs -o FOLDER.")
        if trace and "run" not in filters:
            raise click.UsageError("--trace is one run's, so it needs --run.")
        if level or steps:
            raise click.UsageError("A crate holds whole runs; --level and --step are for tables.")
        extras.require("rocrate", "Writing an RO-Crate")
    elif workflow or trace or licence:
        raise click.UsageError("--workflow, --trace and --license need --format rocrate.")
    elif steps and level != "job":
        raise click.UsageError("--step needs --level job.")

    # The table waits here, so that a slow reader of stdout does not hold the ledger.
    with tempfile.TemporaryFile("w+", encoding="utf-8", newline="") as table:
        with place.ledger() as ledger, settled(ledger) as db:
            if "run" in filters:
                runs.id_of(db, filters["run"])
            found = selection.among(db, filters)
            if file_format == "rocrate" and target is not None:
                _write_crate(db, found, target, workflow, trace, licence)
                return
            if level == "job":
                count = write_table(table, _job_rows(db, found, steps), rows.JOB_KEYS, file_format)
            else:
                estimator = configured_estimator()
                count = write_table(
                    table, (rows.run_row(db, run, estimator) for run in found), rows.RUN_KEYS, file_format
                )
        _deliver(table, target)
    if target or not count:
        output.say(f"Wrote {counted(count, level or 'run')}{f' to {target}' if target else ''}.")


def _job_rows(db: sqlite3.Connection, found: Iterable[RunSummary], steps: Sequence[str]) -> Iterator[rows.Row]:
    without_jobs, estimator = 0, configured_estimator()
    with progress_bar() as progress:
        for run in progress.track(found, description="Exporting"):
            attempts = rows.attempts_of(db, run)
            without_jobs += not attempts
            wanted = [a for a in attempts if not steps or a.job.step in steps or is_kept(a.job.step, steps)]
            yield from rows.job_rows(db, run, wanted, estimator)
    if without_jobs:
        output.say(f"Left out, as the ledger has no single jobs of them: {counted(without_jobs, 'run')}.")


def _deliver(table: IO[str], target: Path | None) -> None:
    table.seek(0)
    if target is None:
        # As bytes: the table is UTF-8, whatever the terminal's locale.
        sys.stdout.buffer.writelines(line.encode() for line in table)
        sys.stdout.buffer.flush()
        return
    try:
        with target.open("w", encoding="utf-8", newline="") as file:
            shutil.copyfileobj(table, file)
    except OSError as error:
        raise DatapilotError(f"cannot write {target}: {error.strerror}") from None


def _write_crate(
    db: sqlite3.Connection,
    matches: Iterable[RunSummary],
    folder: Path,
    workflow: Path | None,
    trace: Path | None,
    licence: str | None,
) -> None:
    from datapilot.export import crate

    if not (found := list(islice(matches, crate.MAX_RUNS + 1))):
        raise DatapilotError("no run passes the filters")
    for line in crate.write(db, found, folder, workflow=workflow, trace=trace, licence=licence):
        output.say(line)
