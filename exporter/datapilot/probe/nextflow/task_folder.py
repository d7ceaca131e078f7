"""What a task's folder adds to its row in the trace, which may be in human units and have few fields."""

import contextlib
import glob
import math
import os
import stat
from itertools import accumulate
from pathlib import Path

from datapilot.errors import InputError
from datapilot.model.labels import tidy_name
from datapilot.model.records import Job, Quality
from datapilot.probe.nextflow import staging
from datapilot.readers.nextflow import task as task_trace
from datapilot.tables.source import ReadOptions, Source

NOTE = ".command.datapilot"
"""Written by task_hook.sh: NAME=VALUE entries that end in a zero byte. A name that starts with / is a file's."""
NEXTFLOWS_OWN = (".command.", ".exitcode")


def find(work_folder: str, task_hash: str) -> Path | None:
    folders = glob.glob(f"{glob.escape(work_folder)}/{glob.escape(task_hash)}*")
    return Path(folders[0]) if len(folders) == 1 else None


def began_at(folder: Path) -> float | None:
    try:
        return (folder / ".command.begin").stat().st_mtime
    except OSError:
        return None


def completed(job: Job, folder: Path, staged: staging.Staged | None) -> Job:
    note = read_note(folder)
    sizes = {}
    if staged is not None:
        sizes = {"input_bytes": staging.size_of(staged), "output_bytes": _made(folder, note, staged)}
    job = job._replace(
        measures={**job.measures, **{name: size for name, size in sizes.items() if size is not None}},
        node=job.node or tidy_name(note.get("node", "")) or None,
    )
    if job.quality == Quality.REPORTED and job.started_at and "voluntary_context_switches" in job.measures:
        return job
    exact: dict[str, float] = {}
    with contextlib.suppress(InputError):
        source = Source(folder / task_trace.FILE_NAME)
        if task_trace.recognises(source):
            exact = dict(task_trace.read(source, ReadOptions())[0].jobs[0].measures)
    job = job._replace(measures={**job.measures, **exact})
    if not (
        job.submitted_at and (started_at := job.started_at or _number(note.get("started", "")) or began_at(folder))
    ):
        return job
    # A local task is under way by the time that Nextflow notes its submission.
    started_at = job.started_at or max(started_at, job.submitted_at)
    spans = {"pending_seconds": started_at - job.submitted_at}
    if job.ended_at:
        spans["execution_seconds"] = job.ended_at - started_at
        if "work_seconds" in exact:
            spans["setup_seconds"] = spans["execution_seconds"] - exact["work_seconds"]
    return job._replace(started_at=started_at, measures={**job.measures, **{k: round(v, 3) for k, v in spans.items()}})


def has_note(folder: Path) -> bool:
    return os.path.exists(folder / NOTE)


def read_note(folder: Path) -> dict[str, str]:
    try:
        entries = os.fsdecode((folder / NOTE).read_bytes()).split("\0")
    except OSError:
        return {}
    return {name: value for name, _, value in (entry.rpartition("=") for entry in entries)}


def _made(folder: Path, note: dict[str, str], staged: staging.Staged) -> int | None:
    """The size of the files that are neither Nextflow's own nor copies of inputs."""
    if "listed" not in note:
        return None
    total = 0
    for name, size in ((name[1:], size) for name, size in note.items() if name.startswith("/")):
        if name.startswith(NEXTFLOWS_OWN) or not staged.keys().isdisjoint(accumulate(name.split("/"), os.path.join)):
            continue
        try:
            total += int(size) if size.isdecimal() else _size_of_file(os.path.join(folder, name))
        except OSError:
            # It was moved or cleaned up in the meantime.
            return None
    return total


def _size_of_file(path: str) -> int:
    facts = os.lstat(path)
    return facts.st_size if stat.S_ISREG(facts.st_mode) else 0


def _number(text: str) -> float | None:
    try:
        # Bash writes the time with the locale's decimal mark.
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) and number >= 0 else None
