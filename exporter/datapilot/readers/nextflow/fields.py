"""Nextflow's task fields (TraceRecord.groovy) as jobs. Traces, reports and weblogs share them."""

import contextlib
import re
import zlib
from collections.abc import Callable, Collection, Sequence
from datetime import tzinfo
from itertools import chain
from math import inf

import msgspec

from datapilot.identity.times import rounding_seconds
from datapilot.model.labels import MAX_NAME_LENGTH, UNKNOWN, tidy_name
from datapilot.model.measures import BY_COLUMN
from datapilot.model.records import OPEN_JOB_STATUSES, Job, Quality
from datapilot.tables import values
from datapilot.tables.delimited import Table, records_of
from datapilot.tables.instants import FIRST_TIMESTAMP, LAST_TIMESTAMP, Instants

SIZES = {
    "rchar": "read_bytes",
    "wchar": "written_bytes",
    "read_bytes": "disk_read_bytes",
    "write_bytes": "disk_written_bytes",
    "peak_rss": "peak_resident_memory_bytes",
    "peak_vmem": "peak_virtual_memory_bytes",
    "rss": "resident_memory_bytes",
    "vmem": "virtual_memory_bytes",
    "memory": "memory_bytes",
}
COUNTS = {
    "syscr": "read_syscalls",
    "syscw": "write_syscalls",
    "vol_ctxt": "voluntary_context_switches",
    "inv_ctxt": "involuntary_context_switches",
    "cpus": "cpus",
    "accelerator": "gpus",
}
INSTANTS = ("submit", "start", "complete")
SPANS = ("duration", "realtime")
TEXTS = ("task_id", "hash", "name", "process", "tag", "status", "hostname", "error_action")
READ = (*TEXTS, "exit", "attempt", "%cpu", *INSTANTS, *SPANS, *SIZES, *COUNTS)
WITH_EVIDENCE = (*READ, "time", "workdir")
"""These two are looked at only for a failed task, and only if they make sense."""
UNREAD = (
    *("native_id", "module", "container", "queue", "scratch", "workdir", "script", "env", "cpu_model"),
    *("%mem", "time", "disk", "accelerator_type"),
)
FIELDS_FOR = {
    "work_seconds": ("realtime",),
    "execution_seconds": ("start", "complete"),
    "setup_seconds": ("start", "complete", "realtime"),
    "pending_seconds": ("submit", "start"),
    "full_seconds": ("duration",),
    "cpu_seconds": ("%cpu", "realtime"),
    **{column: (field,) for field, column in (SIZES | COUNTS).items()},
}
STATUSES = {
    **{status: status for status in ("completed", "cached", "failed", "aborted", "running")},
    "new": "pending",
    "submitted": "pending",
}
ACTIONS = {"retry": "retry", "ignore": "ignore", "terminate": "stop", "finish": "stop"}
MAX_PATH_LENGTH = 4096
UNKNOWN_EXIT = 2**31 - 1
WARNED_EXIT = 140
"""After SIGUSR2, which Nextflow asks Slurm to send 30 s ahead of the time limit. It can come a minute earlier still."""
WARNING_SECONDS = 90
ROUNDING_MILLISECONDS = 1000
CLOCK_CHANGE_MILLISECONDS = 1_799_000
"""Daylight saving moves the clocks by half an hour or more."""
_HUMAN_UNIT = re.compile(r"\d ?(?:[dhms:]|[kmgtpe]?i?b)", re.IGNORECASE)

Numbers = Sequence[float | None]


def _numbers(
    table: Table, name: str, parse: Callable[[str], float], least: float = 0, most: float = values.MAX_NUMBER
) -> Numbers:
    # Raw traces hold plain digits, which are read many times faster in one go.
    cells = table.cells(name)
    digits = "".join(cells)
    if digits.isascii() and digits.encode().isdigit() and all(cells):
        with contextlib.suppress(msgspec.DecodeError):
            plain = msgspec.json.decode(f"[{','.join(cells)}]", type=list[float])
            if max(plain) <= most and (not least or min(plain) >= least):
                return plain
    return table.column(name, parse)


def _status(text: str) -> str:
    if text.lower() not in STATUSES:
        raise ValueError(f"is not one of {', '.join(STATUSES).upper()}")
    return STATUSES[text.lower()]


def _exit_code(text: str) -> int | None:
    code = values.integer_between(-(2**31), 2**32)(text)
    return None if code == UNKNOWN_EXIT else code


def _task_id(text: str) -> str:
    try:
        return text if text.isdecimal() and len(text) < 20 else str(values.integer(text))
    except ValueError:
        return tidy_name(text)[:100]


def _texts(table: Table, name: str) -> list[str | None]:
    # A process or sample may well be called NA or none.
    cells = table.cells(name)
    whole = "".join(cells)
    is_plain = whole.isascii() and whole.isprintable() and max(map(len, cells), default=0) <= MAX_NAME_LENGTH
    return [None if text in ("", "-") else text for text in map(str.strip if is_plain else tidy_name, cells)]


def _add_times(measures: dict[str, float], times: Numbers, failed: bool, rounded: bool) -> None:
    """Derive the five times, in seconds, from milliseconds. An instant of 0 was never set."""
    submit, start, complete, duration, realtime = times
    if submit and complete:
        # The instants are exact where a human span is rounded.
        if duration is None or abs(complete - submit - duration) <= ROUNDING_MILLISECONDS:
            duration = complete - submit
        elif rounded and _spans_clock_change(times):
            start = None
    elif submit and duration is not None:
        complete = submit + duration
    if realtime is not None:
        measures["work_seconds"] = realtime / 1000
    if duration is not None:
        measures["full_seconds"] = duration / 1000
    if submit and start:
        measures["pending_seconds"] = (start - submit) / 1000
    if start and complete:
        measures["execution_seconds"] = (complete - start) / 1000
        if realtime is not None and _was_timed(realtime, complete - start, failed, rounded):
            measures["setup_seconds"] = (complete - start - realtime) / 1000


def _spans_clock_change(times: Numbers) -> bool:
    submit, _, complete, duration, _ = times
    return bool(submit and complete and duration and abs(complete - submit - duration) >= CLOCK_CHANGE_MILLISECONDS)


def _was_timed(realtime: float, execution: float, failed: bool, rounded: bool) -> bool:
    """Without the task's own timing Nextflow writes complete - start, and Setup would be a false zero."""
    if failed and rounded:
        return abs(execution - realtime) > rounding_seconds(execution / 1000) * 1000
    # Clocks that tell whole seconds, as on Kubernetes, often agree by chance.
    return realtime != execution or (not failed and realtime % 1000 == 0)


def _is_rounded(table: Table) -> bool:
    names = [name for name in (*INSTANTS, *SPANS, *SIZES) if name in table.names and name != "memory"]
    columns = ("".join(table.cells(name)).replace("-", "") for name in names)
    return any(not column.encode(errors="replace").isdigit() and _HUMAN_UNIT.search(column) for column in columns)


def instants_of(table: Table, timezone: tzinfo | None) -> Instants:
    return Instants(timezone, chain.from_iterable(table.cells(name) for name in INSTANTS))


def jobs_from(table: Table, instants: Instants, *, live: bool = False) -> list[Job]:
    """Unless `live`, a task that is still open was written at shutdown, and so was aborted."""

    def milliseconds(text: str) -> float:
        return round(instants.seconds(text) * 1000)

    moments = [_numbers(table, name, milliseconds, FIRST_TIMESTAMP * 1000, LAST_TIMESTAMP * 1000) for name in INSTANTS]
    spans = [_numbers(table, name, values.span_milliseconds) for name in SPANS]
    rounded = _is_rounded(table)
    quality = int(Quality.ROUNDED if rounded else Quality.REPORTED)
    rows = zip(
        zip(*moments, *spans, strict=True),
        _figures(table),
        table.column("%cpu", values.percent),
        table.column("status", _status),
        table.column("attempt", values.integer_between(1, 1_000_000)),
        table.column("exit", _exit_code),
        table.column("task_id", _task_id),
        table.column("error_action", lambda text: ACTIONS.get(text.lower())),
        zip(*(_texts(table, name) for name in ("hash", "name", "process", "tag", "hostname")), strict=True),
        strict=True,
    )
    jobs = []
    for times, measures, load, stated, attempt, exit_code, task_id, action, texts in rows:
        submit, start, complete, duration, realtime = times
        task_hash, full_name, process, tag, node = texts
        status = stated or ("failed" if exit_code else "completed")
        if status in OPEN_JOB_STATUSES and not live:
            status = "aborted"
        _add_times(measures, times, status == "failed", rounded)
        if rounded and start and _spans_clock_change(times):
            instants.saw_clock_change = True
        if realtime is not None and load is not None:
            measures["cpu_seconds"] = realtime * load / 100_000
        name, step = _name_and_step(full_name, process, tag)
        fingerprint, likeness = (
            (task_hash.lower()[:100], None) if task_hash else (None, _likeness(name, submit, realtime))
        )
        end = complete or (submit + duration if submit and duration is not None else 0)
        jobs.append(
            Job(
                f"{task_id or ''}:{fingerprint or f'~{likeness}'}",
                name,
                step,
                status,
                measures,
                attempt,
                exit_code,
                node,
                submit / 1000 if submit else None,
                start / 1000 if start else None,
                end / 1000 if 0 < end <= LAST_TIMESTAMP * 1000 else None,
                action,
                task_id,
                fingerprint,
                quality,
                likeness=likeness,
            )
        )
        if (realtime or 0) < 0 or (duration or 0) < 0 or not (submit or 0) <= (start or submit or 0) <= (end or inf):
            jobs[-1] = instants.without_backward_times(jobs[-1])
    if failed := [place for place, job in enumerate(jobs) if job.status == "failed"]:
        limits, folders = table.cells("time"), table.cells("workdir")
        for place in failed:
            jobs[place] = _with_evidence(jobs[place], limits[place].strip(), folders[place].strip())
    return jobs


def _with_evidence(job: Job, limit: str, folder: str) -> Job:
    """What a failed task's requested time and folder add."""
    if "/" in folder and folder.isprintable() and len(folder) < MAX_PATH_LENGTH:
        job = job._replace(details={"log": f"{folder}/.command.log"})
    held = job.measures.get("execution_seconds", job.measures.get("work_seconds"))
    with contextlib.suppress(ValueError):
        if held is not None and job.exit_code in (None, 137, 143, WARNED_EXIT):
            early = WARNING_SECONDS if job.exit_code == WARNED_EXIT else rounding_seconds(held)
            if 0 < values.span_milliseconds(limit) / 1000 <= held + early:
                return job._replace(failure_reason="time_limit")
    return job


def _figures(table: Table) -> list[dict[str, float]]:
    """Each row's sizes and counts."""
    columns = {
        column: _numbers(table, field, values.size_bytes if field in SIZES else values.count)
        for field, column in (SIZES | COUNTS).items()
        if field in table.names
    }
    # A task that ends before Nextflow's first sample gets zeros, and no process runs in no memory.
    memories = [column for column in columns if column.endswith("_memory_bytes")]
    if any(0 in columns[column] for column in memories):
        sampled = list(map(any, zip(*(columns[column] for column in memories), strict=True)))
        for column in columns.keys() & {COUNTS["vol_ctxt"], COUNTS["inv_ctxt"]}:
            columns[column] = [n if n or was else None for n, was in zip(columns[column], sampled, strict=True)]
        columns |= {column: [size or None for size in columns[column]] for column in memories}
    if "gpus" in columns:
        columns["gpus"] = [count or None for count in columns["gpus"]]
    return records_of(columns, len(table.rows))


def _name_and_step(name: str | None, process: str | None, tag: str | None) -> tuple[str, str]:
    if name is None:
        name = tidy_name(f"{process or UNKNOWN} ({tag})") if tag else process or UNKNOWN
    step = process or name.partition(" (")[0]
    # The workflows around a process are in the step. The job keeps the part that people know it by.
    scope = step.rpartition(":")[0]
    return name.removeprefix(f"{scope}:") or name, step


def _likeness(name: str, submit: float | None, realtime: float | None) -> str:
    # Leave out what depends on the time zone in which the file is read.
    return f"{zlib.crc32(f'{name}|{(submit or 0) % 900_000:.0f}|{realtime}'.encode()):08x}"


def distinct(jobs: list[Job]) -> tuple[list[Job], int]:
    """Keep every task once, and give rows that only look alike an id each."""
    by_id: dict[str, Job] = {}
    seen: dict[str, int] = {}
    repeats = 0
    for job in jobs:
        if job.id not in by_id:
            by_id[job.id] = job
        elif job.task_id and by_id[job.id] == job:
            repeats += 1
        else:
            seen[job.id] = seen.get(job.id, 1) + 1
            by_id[f"{job.id}#{seen[job.id]}"] = job._replace(id=f"{job.id}#{seen[job.id]}")
    return list(by_id.values()), repeats


def advice(fields: Collection[str], jobs: Sequence[Job]) -> list[str]:
    """Say which measures the file lacks, and which Nextflow setting would add them."""
    found = set().union(*(job.measures for job in jobs))
    missing = [m.column for m in BY_COLUMN.values() if m.kind != "fact" and m.column in FIELDS_FOR.keys() - found]
    unlisted = [column for column in missing if not set(FIELDS_FOR[column]) <= set(fields)]
    notes = []
    if unlisted:
        wanted = dict.fromkeys(field for column in unlisted for field in FIELDS_FOR[column] if field not in fields)
        notes.append(
            f"Missing: {_titles(unlisted)}. Import the run's execution report too, or add"
            f" {','.join(wanted)} to Nextflow's trace.fields."
        )
    if blank := [column for column in missing if column not in unlisted]:
        notes.append(
            f"No task has a value for: {_titles(blank)}. Nextflow measures only tasks that succeed, and"
            " needs `ps` in their container."
        )
    if any(job.status == "failed" for job in jobs):
        if "attempt" not in fields:
            notes.append("Retries are not counted. Add attempt to trace.fields.")
        if "error_action" not in fields:
            notes.append(
                "A failure that no retry follows is taken as final, even if Nextflow ignored it."
                " Add error_action to trace.fields."
            )
    if "status" not in fields:
        notes.append("It has no status field: jobs count as completed unless their exit code says otherwise.")
    if any(job.quality == Quality.ROUNDED for job in jobs):
        notes.append("Its figures are rounded to human units, sizes by up to 5%. Set trace.raw = true.")
    return notes


def _titles(columns: list[str]) -> str:
    return ", ".join(BY_COLUMN[column].title for column in columns)
