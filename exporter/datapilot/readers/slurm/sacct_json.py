"""`sacct --json`, whose shape changes with Slurm's version: 21.08, 22.05 and 23.11 are known."""

from typing import Any

from datapilot.errors import excerpt
from datapilot.model.labels import tidy_name
from datapilot.model.slurm import STATUSES, Allocation, gpus_in, shell_exit_code
from datapilot.readers.slurm.entries import NO_NODES, Entry, Step, never_started, state_named, waiting_tasks
from datapilot.tables import json_document
from datapilot.tables.delimited import check_row_count
from datapilot.tables.instants import LAST_TIMESTAMP
from datapilot.tables.source import Source
from datapilot.tables.values import MAX_NUMBER

NO_VALUE = (2**32 - 2, 2**32 - 1)
STEP_USAGE = {
    ("requested", "mem"): "peak_resident_memory_bytes",
    ("requested", "vmem"): "peak_virtual_memory_bytes",
    ("requested", "fs/disk"): "read_bytes",
    ("consumed", "fs/disk"): "written_bytes",
    ("requested", "gres/gpumem"): "peak_gpu_memory_bytes",
}


def recognises(source: Source) -> bool:
    head = source.head
    marks = ('"derived_exit_code"', '"openapi/dbv', '"accounting_storage/')
    return head.lstrip().startswith("{") and '"jobs"' in head and any(mark in head for mark in marks)


def entries(source: Source) -> list[Entry]:
    document = json_document.parse(source, source.text)
    if errors := _at(document, "errors"):
        raise source.error(f"holds an error from sacct, so jobs may be missing: {excerpt(errors, 200)}")
    if not isinstance(jobs := _at(document, "jobs"), list):
        raise source.error("has no list of jobs")
    found: list[Entry] = []
    for position, job in enumerate(jobs, 1):
        try:
            found += _entries_of(job)
        except ValueError as error:
            raise source.error(f"entry {position} of jobs: {error}") from None
        check_row_count(source, len(found), 0)
    return found


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _number(fields: Any, path: str, limit: float = MAX_NUMBER) -> int | None:
    value = _at(fields, path)
    if isinstance(value, dict):
        value = value.get("number") if value.get("set") and not value.get("infinite") else None
    if value is None or value in NO_VALUE:
        return None
    if type(value) not in (int, float) or not -limit <= value <= limit:
        raise ValueError(f"{path} {excerpt(value)} is not a number within bounds")
    return int(value) if value >= 0 else None


def _text(fields: Any, path: str) -> str:
    return value if isinstance(value := _at(fields, path), str) else ""


def _list(fields: Any, path: str) -> list[Any]:
    if not isinstance(value := _at(fields, path) or [], list):
        raise ValueError(f"{path} is not a list")
    return value


def _tres(fields: Any, path: str) -> dict[str, int | None]:
    return {
        "/".join(filter(None, (_text(part, "type"), _text(part, "name")))): _number(part, "count")
        for part in _list(fields, path)
    }


def _exit_code(fields: Any) -> int | None:
    signal = _number(fields, "exit_code.signal.signal_id") or _number(fields, "exit_code.signal.id")
    return shell_exit_code(_number(fields, "exit_code.return_code", 2**31), signal)


def _cpu_seconds(fields: Any) -> float:
    return (_number(fields, "time.total.seconds") or 0) + (_number(fields, "time.total.microseconds") or 0) / 1e6


def _state(job: Any) -> str:
    stated = _at(job, "state.current")
    # From 23.11 it is a list: the base state, then flags.
    words = [str(word) for word in stated] if isinstance(stated, list) and stated else [str(stated)]
    word = next((flag for flag in ("REQUEUED", "RESIZING") if flag in words), words[0])
    try:
        return state_named(word)
    except ValueError as error:
        raise ValueError(f"state.current {excerpt(word)} {error}") from None


def _step(step: Any) -> Step:
    tres = {side: _tres(step, f"tres.{side}.total") for side in ("requested", "consumed")}
    usage: dict[str, float] = {
        column: value for (side, name), column in STEP_USAGE.items() if (value := tres[side].get(name)) is not None
    }
    return Step(_text(step, "step.name"), _exit_code(step), _cpu_seconds(step), usage)


def _entries_of(job: Any) -> list[Entry]:
    if (number := _number(job, "job_id")) is None:
        raise ValueError("it has no job_id")
    array, task = _number(job, "array.job_id"), _number(job, "array.task_id")
    tres = _tres(job, "tres.requested") | _tres(job, "tres.allocated")
    submitted, started, ended = (_number(job, f"time.{t}", LAST_TIMESTAMP) for t in ("submission", "start", "end"))
    allocation = Allocation(
        job=str(number),
        array_task=f"{array}_{task}" if array and task is not None else None,
        name=_text(job, "name"),
        state=_state(job),
        cluster=tidy_name(_text(job, "cluster"))[:100] or None,
        exit_code=_exit_code(job),
        submitted_at=submitted or None,
        started_at=started or None,
        ended_at=ended or None,
        elapsed_seconds=_number(job, "time.elapsed"),
        nodes=_text(job, "nodes"),
        node_count=tres.get("node"),
        cpus=tres.get("cpu"),
        memory_bytes=min((tres.get("mem") or 0) * 2**20, MAX_NUMBER),
        comment=_text(job, "comment.job"),
        folder=_text(job, "working_directory"),
        gpus=gpus_in(tres),
    )
    if not started or _text(job, "nodes").lower() in NO_NODES or STATUSES[allocation.state] == "pending":
        allocation = never_started(allocation)
    if array and task is None and (waiting := _text(job, "array.task")):
        return [Entry(allocation._replace(job=None, array_task=f"{array}_{n}"), []) for n in waiting_tasks(waiting)]
    steps = [_step(step) for step in _list(job, "steps")]
    return [Entry(allocation, steps, _cpu_seconds(job), energy_joules=tres.get("energy"))]
