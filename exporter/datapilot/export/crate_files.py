"""Find a run's trace and workflow beside the file that it was imported from, where they are fit to be published."""

import os
import re
import sqlite3
from contextlib import suppress
from pathlib import Path

from datapilot import readers
from datapilot.errors import InputError
from datapilot.readers.cwl import provenance as cwl_provenance
from datapilot.readers.nextflow import report as nextflow_report
from datapilot.readers.nextflow import trace as nextflow_trace
from datapilot.readers.slurm import sacct
from datapilot.store import runs
from datapilot.store.recognition import holds_all
from datapilot.store.summary import RunSummary
from datapilot.tables.source import ReadOptions, Source

_TABLES = (nextflow_trace.FORMAT, sacct.FORMAT)
_MAY_HOLD_SECRETS = re.compile(r"script|env|command|cmd|submit_?line|comment|params|wildcards|extra", re.IGNORECASE)
_PLAIN_HEADER = re.compile(r"""(?:["']?[A-Za-z%][\w%:]*["']?[ \t,;|]*)++""")


def trace_of(db: sqlite3.Connection, run: RunSummary) -> tuple[Path | None, list[str]]:
    """The file that the run was imported from, or else why that is not attached."""
    location = runs.facts_of(db, run.id).source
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
    if reader.format == sacct.FORMAT and "pruned" in run.caveats:
        return "the run's jobs were pruned, so an import of the crate could not tell that it lists the same ones"
    header = source.head.partition("\n")[0].strip()
    # What stands above a header may be the command that was typed.
    if not _PLAIN_HEADER.fullmatch(header) or not re.search("[\t,;|]", header):
        return "it does not start with a plain header, so it may hold command lines"
    if found := _MAY_HOLD_SECRETS.search(header):
        return f"its {found[0]} column may hold secrets"
    return None if _is_of(db, run, source) else "it holds jobs of another run"


def _is_of(db: sqlite3.Connection, run: RunSummary, source: Source) -> bool:
    """Engines write each launch's files over the last one's."""
    return all(holds_all(db, run.id, launch) for launch in readers.read(source, ReadOptions()))


def workflow_of(db: sqlite3.Connection, run: RunSummary) -> Path | None:
    """Only cwltool's provenance folder keeps the workflow as it ran. Any other file may have changed since."""
    source = Source(Path(runs.facts_of(db, run.id).source or ""))
    packed = source.path.parent.parent.parent / "workflow/packed.cwl"
    with suppress(InputError):
        if os.path.isfile(packed) and os.path.isfile(source.path) and cwl_provenance.recognises(source):
            return packed if _is_of(db, run, source) else None
    return None
