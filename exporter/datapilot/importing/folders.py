"""Find the files to import in a results folder."""

import logging
import os
import re
from pathlib import Path
from typing import NamedTuple

from datapilot.errors import InputError
from datapilot.readers import reader_for
from datapilot.readers.cwl import provenance as cwl_provenance
from datapilot.readers.nextflow import report as nextflow_report
from datapilot.readers.nextflow import task as nextflow_task
from datapilot.readers.snakemake import benchmark as snakemake_benchmark
from datapilot.readers.snakemake_slurm import efficiency
from datapilot.tables.source import Source

MAX_ENTRIES = 2_000_000
_log = logging.getLogger(__name__)
_WORTH_A_LOOK = re.compile(
    r"\.(txt|csv|tsv|html?|psv|jsonl?|darshan|seff|bench(marks?)?|bmk?)(\.\d+)?(\.gz)?$", re.IGNORECASE
)
_NAMED_AS_ONE = re.compile(r"(execution_(trace|report)|trace)([_.-]|$)", re.IGNORECASE)


class Found(NamedTuple):
    """What a folder holds."""

    files: list[Path]
    """Each is read by itself."""
    benchmarks: list[Path]
    """Snakemake's, which are one run together."""


def files_in(path: Path) -> Found:
    """What to read for a file or folder that the user named."""
    if os.path.isdir(path):
        return _search(path)
    try:
        is_benchmark = os.path.isfile(path) and snakemake_benchmark.recognises(Source(path))
    except InputError:
        is_benchmark = False
    return Found([], [path]) if is_benchmark else Found([path], [])


def _search(folder: Path) -> Found:
    """Every file of a known format below the folder, and those named like one, whose faults must show."""
    found: list[tuple[bool, Path]] = []
    task_traces: list[Path] = []
    benchmarks: list[Path] = []
    efficiency_tables: list[Path] = []
    unreadable: list[Path] = []
    entries = 0

    # Reading an unreadable folder gives the message, and the other files go on.
    for parent, folders, names in os.walk(folder, onerror=lambda error: unreadable.append(Path(error.filename))):
        if (entries := entries + len(folders) + len(names)) > MAX_ENTRIES:
            raise InputError(folder, f"holds more than {MAX_ENTRIES:,} entries; name a folder inside it")
        if nextflow_task.TASK_FOLDER.fullmatch(os.path.abspath(parent)):
            folders.clear()
            names = [name for name in names if name == nextflow_task.FILE_NAME]  # noqa: PLW2901
        if "bagit.txt" in names and os.path.isfile(Path(parent, cwl_provenance.PRIMARY)):
            # Its other documents are parts of this one, and its data are the workflow's own.
            found.append((True, Path(parent, cwl_provenance.PRIMARY)))
            folders.clear()
            continue
        # Benchmark files have any ending, or none.
        inside = (folder.name, *Path(parent).relative_to(folder).parts)
        holds_benchmarks = any(map(snakemake_benchmark.BENCHMARK_FOLDER.fullmatch, inside))
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for path in (Path(parent, name) for name in sorted(names)):
            if path.name == nextflow_task.FILE_NAME:
                task_traces.append(path)
            elif (holds_benchmarks or _WORTH_A_LOOK.search(path.name)) and not path.name.startswith("."):
                known = _format_of(path)
                if known == snakemake_benchmark.FORMAT:
                    benchmarks.append(path)
                elif known == efficiency.FORMAT:
                    efficiency_tables.append(path)
                elif known or _NAMED_AS_ONE.match(path.name):
                    found.append((known != nextflow_report.FORMAT, path))
    found += _unless_benchmarked(efficiency_tables, benchmarks)
    # Reports come first: they know the run's name. Task traces only repeat what a trace holds.
    paths = [path for _, path in sorted(found)] or [path for path in task_traces if _format_of(path)]
    if not (paths or benchmarks or unreadable):
        raise InputError(folder, "holds no file in a format that Datapilot reads")
    return Found(paths + unreadable, benchmarks)


def _unless_benchmarked(efficiency_tables: list[Path], benchmarks: list[Path]) -> list[tuple[bool, Path]]:
    """Benchmarks have no Slurm ids, so nothing later could tell that these are the same jobs."""
    for path in efficiency_tables if benchmarks else ():
        _log.warning("%s was left out, as the folder's benchmarks may hold the same jobs", path)
    return [] if benchmarks else [(True, path) for path in efficiency_tables]


def _format_of(path: Path) -> str | None:
    try:
        reader = reader_for(Source(path)) if os.path.isfile(path) else None
    except InputError:
        return None
    return reader.format if reader else None
