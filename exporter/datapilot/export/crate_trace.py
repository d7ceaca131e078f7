"""Find the engine's trace of a run, where it is fit to be published unasked."""

import os
import re
import sqlite3
from pathlib import Path

from datapilot import readers
from datapilot.errors import InputError
from datapilot.readers import nextflow_report, nextflow_trace, sacct, snakemake_benchmark
from datapilot.readers.source import ReadOptions, Source
from datapilot.store import matching, runs
from datapilot.store.summary import RunSummary

_TABLES = (nextflow_trace.FORMAT, sacct.FORMAT, snakemake_benchmark.FORMAT)
_MAY_HOLD_SECRETS = re.compile(r"script|env|command|cmd|submit_?line|comment|params|wildcards|extra", re.IGNORECASE)
_PLAIN_HEADER = re.compile(r"""(?:["']?[A-Za-z%][\w%:]*["']?[ \t,;|]*)++""")


def of_run(db: sqlite3.Connection, run: RunSummary) -> tuple[Path | None, list[str]]:
    """The file that the run was imported from, or else why that is not attached."""
    location = runs.row_of(db, run.id)["source"]
    if location is None or os.path.isdir(location):
        return None, ["The ledger knows no trace of this run. Attach one with --trace FILE."]
    source = Source(Path(location))
    try:
        objection = _objection(db, run, source) if os.path.isfile(location) else "it is not there any more"
    except InputError as error:
        objection = f"it cannot be read ({error.cause})"
    if objection:
        return None, [f"{location} is not attached: {objection}. --trace FILE attaches any file."]
    return source.path, []


def _objection(db: sqlite3.Connection, run: RunSummary, source: Source) -> str | None:
    reader = readers.reader_for(source)
    if reader is not None and reader.format == nextflow_report.FORMAT:
        return "a report holds the command line, scripts and environments"
    if reader is None or reader.format not in _TABLES:
        return "it is not an engine's trace table"
    header = source.head.partition("\n")[0].strip()
    # What stands above a header may be the command that was typed.
    if not _PLAIN_HEADER.fullmatch(header) or not re.search("[\t,;|]", header):
        return "it does not start with a plain header, so it may hold command lines"
    if found := _MAY_HOLD_SECRETS.search(header):
        return f"its {found[0]} column may hold secrets"
    # Engines write each launch's trace over the last one's.
    launches = reader.read(source, ReadOptions())
    if len(launches) != 1 or run.id not in matching.runs_holding(db, launches[0]):
        return "it now holds jobs of another run"
    return None
