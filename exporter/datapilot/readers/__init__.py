"""Outside formats: text in, records out. A new format is one folder and one line of `_MODULES`."""

import re
from collections.abc import Callable
from importlib import import_module
from typing import NamedTuple

from datapilot.model.records import Launch
from datapilot.readers.nextflow import lookalikes as nextflow_lookalikes
from datapilot.readers.slurm import sacct
from datapilot.readers.table import exported
from datapilot.tables.source import ReadOptions, Source


class Reader(NamedTuple):
    """One format. `recognises` looks only at the start of the file."""

    format: str
    recognises: Callable[[Source], bool]
    read: Callable[[Source, ReadOptions], list[Launch]]


# The first that recognises a file reads it, so the loosest test comes last.
_MODULES = (
    "darshan.log",
    "nextflow.report",
    "nextflow.task",
    "nextflow.carbon",
    "crate.crate",
    "cwl.provenance",
    "cwl.metrics",
    "snakemake_slurm.efficiency",
    "slurm.sacct",
    "snakemake.benchmark",
    "table.exported",
    "nextflow.trace",
    "seff.summaries",
)
READERS = tuple(
    Reader(module.FORMAT, module.recognises, module.read)
    for module in (import_module(f"{__name__}.{name}") for name in _MODULES)
)


def reader_for(source: Source) -> Reader | None:
    return next((reader for reader in READERS if reader.recognises(source)), None)


def read(source: Source, options: ReadOptions) -> list[Launch]:
    """Read a file of any known format, or raise InputError."""
    if (reader := reader_for(source)) is not None:
        return reader.read(source, options)
    source.refuse_other_containers()
    if not source.head.strip():
        raise source.error("is empty")
    for why_not_read in (nextflow_lookalikes.why_not_read, sacct.why_not_read, exported.why_not_read):
        if cause := why_not_read(source):
            raise source.error(cause)
    if re.match(r"\s*(?:```|#|//).*\n\s*[{\[]", source.head):
        raise source.error("has a comment or a code fence above its JSON; remove that", 1)
    formats = ", ".join(reader.format for reader in READERS)
    raise source.error(f"is not in a format that Datapilot reads ({formats})", 1)
