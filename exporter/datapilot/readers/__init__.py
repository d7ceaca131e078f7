"""Outside formats: text in, records out. A new format is one module and one row of READERS."""

from collections.abc import Callable
from typing import NamedTuple

from datapilot.readers import nextflow_report, nextflow_task, nextflow_trace
from datapilot.readers.source import ReadOptions, Source
from datapilot.records import Launch


class Reader(NamedTuple):
    """One format. `recognises` looks only at the start of the file."""

    format: str
    recognises: Callable[[Source], bool]
    read: Callable[[Source, ReadOptions], list[Launch]]


# The first that recognises a file reads it, so the loosest test comes last.
READERS = tuple(
    Reader(module.FORMAT, module.recognises, module.read) for module in (nextflow_report, nextflow_task, nextflow_trace)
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
    formats = ", ".join(reader.format for reader in READERS)
    raise source.error(f"is not in a format that Datapilot reads ({formats})", 1)
