"""Outside formats: text in, records out. A new format is one module and one row of READERS."""

from collections.abc import Callable
from typing import NamedTuple

from datapilot.readers import (
    cwl_metrics,
    cwl_provenance,
    darshan_log,
    exported_table,
    nextflow_report,
    nextflow_task,
    nextflow_trace,
    ro_crate,
    sacct,
    snakemake_benchmark,
)
from datapilot.readers.source import ReadOptions, Source
from datapilot.records import Launch


class Reader(NamedTuple):
    """One format. `recognises` looks only at the start of the file."""

    format: str
    recognises: Callable[[Source], bool]
    read: Callable[[Source, ReadOptions], list[Launch]]


# The first that recognises a file reads it, so the loosest test comes last.
_MODULES = (
    *(darshan_log, nextflow_report, nextflow_task, ro_crate, cwl_provenance, cwl_metrics),
    *(sacct, snakemake_benchmark, exported_table, nextflow_trace),
)
READERS = tuple(Reader(module.FORMAT, module.recognises, module.read) for module in _MODULES)


def reader_for(source: Source) -> Reader | None:
    return next((reader for reader in READERS if reader.recognises(source)), None)


def read(source: Source, options: ReadOptions) -> list[Launch]:
    """Read a file of any known format, or raise InputError."""
    if (reader := reader_for(source)) is not None:
        return reader.read(source, options)
    source.refuse_other_containers()
    if not source.head.strip():
        raise source.error("is empty")
    formats = ", ".join(reader.format for reader in READERS)
    raise source.error(f"is not in a format that Datapilot reads ({formats})", 1)
