"""datapilot import"""

import contextlib
import gc
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from datetime import tzinfo
from pathlib import Path

import click
from click.core import ParameterSource

from datapilot.cli import connection, options, output
from datapilot.cli.output import Column
from datapilot.importing.engine import Destination, Imported, Importer, LocalLedger, Outcome
from datapilot.importing.manifest import Entry, entries_at, read_manifest
from datapilot.model.labels import RUN_LABELS
from datapilot.model.records import Labels
from datapilot.model.units import counted
from datapilot.store.ledger import LedgerError
from datapilot.tables.instants import timezone_named

FOLLOW_INTERVAL_SECONDS = 2
NAMES_PER_NOTE = 3
RUNS_IN_TABLE = 1000
KEYS = (*RUN_LABELS, "status", "jobs", "change", "files")
COLUMNS = (
    *(Column(name, name.capitalize()) for name in (*RUN_LABELS, "status")),
    Column("jobs", "Jobs", "count"),
    Column("change", "Change"),
    Column("read", "Read from"),
)


def _timezone(name: str | None) -> tzinfo | None:
    try:
        return timezone_named(name) if name else None
    except ValueError as error:
        raise click.UsageError(f"{name!r} {error}") from None


@click.command("import")
@click.argument("paths", metavar="FILE...", nargs=-1, type=click.Path(path_type=Path, readable=False))
@options.labels
@options.tags_to_give
@click.option(
    "--manifest",
    type=click.Path(path_type=Path, readable=False),
    metavar="CSV",
    help="A table with a path column, and any of run, pipeline, compute, storage, samples, tags and timezone.",
)
@options.setting("timezone", "Zone of times that state none.  [default: this machine's]", metavar="ZONE")
@click.option("--follow", is_flag=True, help="Keep reading the files as they grow, until Ctrl-C.")
@connection.server_options
@options.table_format
@options.place
def command(
    paths: tuple[Path, ...],
    labels: Labels,
    tags: dict[str, str],
    manifest: Path | None,
    timezone: str | None,
    follow: bool,
    remote: connection.Remote,
    table_format: str,
    place: options.Place,
) -> None:
    """Read traces, reports and results folders. Formats are recognised by content.

    Importing again changes nothing, and a file that has grown updates its run. A bad file is
    reported and does not stop the others; the exit status is then 1.

    Labels and tags can come from the path, as in 'results/{compute}/{storage}/{aligner}'.
    """
    entries = [entry for path in paths for entry in entries_at(path)]
    if manifest is not None:
        listed = read_manifest(manifest)
        entries += listed.entries
        if listed.unread_columns:
            output.say(f"{manifest}: these columns are not read: {', '.join(listed.unread_columns)}")
    if not entries:
        raise click.UsageError("Name a file or folder to import, or give --manifest.")
    zone = _timezone(timezone)
    entries = [entry.with_defaults(labels, tags, zone) for entry in entries]

    with _destination(remote, place) as destination:
        outcome = _follow(destination, entries) if follow else _at_once(destination, entries)
    _summarise(outcome, table_format)
    if outcome.errors:
        sys.exit(1)


@contextlib.contextmanager
def _destination(remote: connection.Remote, place: options.Place) -> Iterator[Destination]:
    source_of = click.get_current_context().get_parameter_source
    typed = {name for name in ("server", "data_dir") if source_of(name) is ParameterSource.COMMANDLINE}
    if len(typed) > 1:
        raise click.UsageError("Give --server or --data-dir, not both.")
    if remote.server and "data_dir" not in typed:
        destination = connection.RemoteLedger(remote.connect())
        output.say(f"Importing into {destination.server.url}.")
        yield destination
    else:
        with place.ledger() as ledger:
            yield LocalLedger(ledger)


def _at_once(destination: Destination, entries: Sequence[Entry]) -> Outcome:
    # Jobs form no cycles, so the collector need not look through them.
    gc.disable()
    try:
        return Importer(destination).run(entries)
    finally:
        gc.enable()


def _follow(destination: Destination, entries: Sequence[Entry]) -> Outcome:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    output.say("Following. Ctrl-C stops.")
    importer = Importer(destination)
    told: set[str] = set()
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            try:
                outcome = importer.run(entries, growing=True)
            except LedgerError as error:
                # An exporter's restart should not end a day's following. A new importer sends every file again.
                importer = Importer(destination)
                outcome = Outcome([], {}, [f"{error}; trying again"])
            for problem in sorted(set(outcome.errors) - told):
                output.say(f"datapilot: {problem}")
                told.add(problem)
            for run in outcome.runs:
                if run.change != "unchanged":
                    output.say(f"{run.labels.run}: {counted(run.jobs, 'job')}")
            time.sleep(FOLLOW_INTERVAL_SECONDS)
    return importer.run(entries)


def _rows(runs: Sequence[Imported]) -> Iterator[output.Row]:
    for run in runs:
        read = ", ".join(counted(count, name) for name, count in run.formats.items())
        yield {**run._asdict(), **run.labels._asdict(), "files": sum(run.formats.values()), "read": read}


def _summarise(outcome: Outcome, table_format: str) -> None:
    if outcome.runs or table_format != "table":
        shown = outcome.runs[-RUNS_IN_TABLE:] if table_format == "table" else outcome.runs
        output.print_rows(_rows(shown), KEYS, COLUMNS, table_format)
        if len(shown) < len(outcome.runs):
            output.say(f"These are the last {len(shown):,} runs. With --format csv, all are listed.")
    sys.stdout.flush()
    for note, names in outcome.notes.items():
        more = f" and {len(names) - NAMES_PER_NOTE:,} more" if len(names) > NAMES_PER_NOTE else ""
        output.say(f"{', '.join(names[:NAMES_PER_NOTE])}{more}: {note}")
    for error in outcome.errors:
        output.say(f"datapilot: {error}")
    jobs = sum(run.jobs for run in outcome.runs)
    refused = f" Refused {len(outcome.errors):,}, of which nothing was stored." if outcome.errors else ""
    output.say(
        f"Read {counted(outcome.files, 'file')}: {counted(len(outcome.runs), 'run')}, {counted(jobs, 'job')}.{refused}"
    )
