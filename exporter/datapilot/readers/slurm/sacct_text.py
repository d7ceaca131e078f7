"""The fields of sacct's text, as sacct(1) describes them."""

import re
from collections.abc import Callable
from datetime import tzinfo
from itertools import chain
from typing import Any

from datapilot.model.slurm import STATUSES, Allocation, shell_exit_code
from datapilot.readers.slurm import sacct_rows
from datapilot.readers.slurm.entries import NO_NODES, Entry, Step, never_started, state_named, waiting_tasks
from datapilot.tables import values
from datapilot.tables.delimited import Table, check_header, check_row_count
from datapilot.tables.instants import LAST_TIMESTAMP, Instants
from datapilot.tables.source import Source

INSTANTS = ("submit", "start", "end")
TEXTS = ("jobname", "cluster", "comment", "workdir", "nodelist")
USAGE = {
    # Measure: the total over a step's tasks, and the field for its largest task.
    "peak_resident_memory_bytes": ("tresusageintot", "mem", "maxrss"),
    "peak_virtual_memory_bytes": ("tresusageintot", "vmem", "maxvmsize"),
    "read_bytes": ("tresusageintot", "fs/disk", "maxdiskread"),
    "written_bytes": ("tresusageouttot", "fs/disk", "maxdiskwrite"),
}
_JOB_ID = re.compile(
    r"(?P<job>\d{1,10})(?:_(?P<task>\d{1,10})|_\[(?P<waiting>[^\]]*)\]|\+(?P<part>\d{1,4}))?(?:\.(?P<step>[\w+]+))?",
    re.ASCII,
)

Fields = dict[str, Any]


def recognises(source: Source) -> bool:
    return sacct_rows.header_of(source.head) is not None


def entries(source: Source, timezone: tzinfo | None) -> tuple[list[Entry], Instants]:
    table, in_columns = _table(source)
    instants = Instants(timezone, chain.from_iterable(map(table.cells, INSTANTS)))
    columns = {name: table.column(name, parse) for name, parse in _parsers(instants).items() if name in table.names}
    columns |= {name: [cell.strip() for cell in table.cells(name)] for name in TEXTS if name in table.names}
    found: list[Entry] = []
    latest: dict[tuple[object, ...], Entry] = {}
    for (line, _), cells in zip(table.rows, zip(*columns.values(), strict=True), strict=True):
        row = {name: cell for name, cell in zip(columns, cells, strict=True) if cell is not None}
        if "jobid" not in row or "state" not in row:
            raise source.error("has no JobID or no State, which every row has; fill it in or delete the row", line)
        if in_columns and row.get("comment", "").endswith("+"):
            raise source.error("has a Comment that is cut short; run sacct with --parsable2", line)
        job_id = row["jobid"]
        owner = (row.get("cluster"), *job_id.group("job", "task", "part"))
        if job_id["step"] is None:
            try:
                found += _entries_of(row, line)
            except ValueError as error:
                raise source.error(str(error), line) from None
            check_row_count(source, len(found), line)
            latest[owner] = found[-1]
        elif owner in latest:
            latest[owner].steps.append(_step(row))
        else:
            raise source.error(f"has the step {job_id[0]} with no row of its job above it", line)
    return found, instants


def _table(source: Source) -> tuple[Table, bool]:
    if (found := sacct_rows.header_of(source.text)) is None:
        raise source.error("has no header of an sacct listing", 1)
    header, spans = found
    names = sacct_rows.names_of(header)
    check_header(source, header._replace(names=names), sacct_rows.READ)
    if lacking := [field for field in ("JobID", "State") if field.lower() not in names]:
        raise source.error(f"lacks {' and '.join(lacking)}; add that to sacct's --format", header.line)
    return Table(source.path, names, list(sacct_rows.rows_of(source, header, spans))), bool(spans)


def _parsers(instants: Instants) -> dict[str, Callable[[str], Any]]:
    def moment(text: str) -> float | None:
        if text.lower() == "unknown":
            return None
        if ":" in text or re.search(r"\d[eE]", text):
            return instants.seconds(text)
        if not 0 <= (seconds := values.integer(text)) <= LAST_TIMESTAMP:
            raise ValueError("is not a time in Unix seconds")
        return seconds or None

    return {
        "jobid": _job_id,
        "jobidraw": lambda text: text if text.isascii() and text.isdecimal() else None,
        "state": state_named,
        "exitcode": _exit_code,
        "reqmem": _requested_memory,
        **dict.fromkeys(INSTANTS, moment),
        **dict.fromkeys(("elapsed", "totalcpu", "usercpu", "systemcpu"), _seconds),
        **dict.fromkeys(("elapsedraw", "alloccpus", "ncpus", "reqcpus", "ntasks"), values.count),
        **dict.fromkeys(
            ("nnodes", "allocnodes", "maxrss", "maxvmsize", "maxdiskread", "maxdiskwrite"), values.size_bytes
        ),
        **dict.fromkeys(("alloctres", "reqtres", "tresusageintot", "tresusageouttot"), tres_in),
    }


def _job_id(text: str) -> re.Match[str]:
    if not (found := _JOB_ID.fullmatch(text)):
        cut = text.endswith("+")
        raise ValueError("is cut short; run sacct with --parsable2" if cut else "is not the id of a job or step")
    return found


def _exit_code(text: str) -> int | None:
    if not (found := re.fullmatch(r"(\d{1,3})(?::(\d{1,3}))?(?::00)?", text, re.ASCII)):
        raise ValueError("is not of the form code:signal")
    return shell_exit_code(int(found[1]), int(found[2] or 0))


def _seconds(text: str) -> float | None:
    return None if text.upper() == "INVALID" else values.span_seconds(text)


def _requested_memory(text: str) -> tuple[float, str] | None:
    """Before 21.08, a last letter says whether it is for each CPU or each node."""
    if text.endswith("?"):
        return None
    return (values.size_bytes(text[:-1]), text[-1]) if text[-1] in "cn" else (values.size_bytes(text), "")


def tres_in(text: str) -> dict[str, float]:
    pairs = [part.partition("=") for part in text.split(",")]
    if not all(equals for _, equals, _ in pairs[:-1]):
        raise ValueError("is not a list such as cpu=2,mem=1G")
    # Output in columns cuts a long list, and marks that with a plus sign.
    whole = pairs[:-1] if text.endswith("+") else pairs
    wanted = ("cpu", "node", "mem", "vmem", "fs/disk")
    return {name: values.size_bytes(value) for name, _, value in whole if name in wanted and ":" not in value}


def _cpu_seconds(row: Fields) -> float | None:
    parts = row["usercpu"] + row["systemcpu"] if "usercpu" in row and "systemcpu" in row else None
    seconds: float | None = row.get("totalcpu", parts)
    return seconds


def _step(row: Fields) -> Step:
    usage, of_one_task = {"cpu_seconds": _cpu_seconds(row) or 0}, False
    is_batch = row["jobid"]["step"].startswith("b")
    for column, (total, name, largest) in USAGE.items():
        if name in row.get(total, {}):
            usage[column] = row[total][name]
        elif largest in row:
            usage[column] = row[largest]
            of_one_task |= row["jobid"]["step"][0].isdigit() and row.get("ntasks") != 1
    return Step(is_batch, row.get("exitcode"), usage, of_one_task)


def _entries_of(row: Fields, line: int) -> list[Entry]:
    job_id, tres = row["jobid"], row.get("reqtres", {}) | row.get("alloctres", {})
    cpus = tres.get("cpu") or row.get("alloccpus") or row.get("ncpus") or row.get("reqcpus")
    node_count = int(tres.get("node") or row.get("allocnodes") or row.get("nnodes") or 0)
    amount, per = row.get("reqmem", (0, ""))
    # The parts of a heterogeneous job are numbered on from its first.
    number = None if job_id["task"] else str(int(job_id["job"]) + int(job_id["part"] or 0))
    allocation = Allocation(
        job=row.get("jobidraw", number),
        array_task=job_id["task"] and f"{job_id['job']}_{job_id['task']}",
        name=row.get("jobname", ""),
        state=row["state"],
        cluster=row.get("cluster", "")[:100] or None,
        exit_code=row.get("exitcode"),
        submitted_at=row.get("submit"),
        started_at=row.get("start"),
        ended_at=row.get("end"),
        elapsed_seconds=row.get("elapsedraw", row.get("elapsed")),
        nodes=row.get("nodelist"),
        node_count=node_count or None,
        cpus=cpus,
        memory_bytes=tres.get("mem") or min(amount * {"c": cpus or 0, "n": node_count or 1, "": 1}[per], 2**62),
        comment=row.get("comment", ""),
        folder=row.get("workdir", ""),
    )
    had_no_node = "nodelist" in row and row["nodelist"].lower() in NO_NODES
    if had_no_node or job_id["waiting"] is not None or STATUSES[allocation.state] == "pending":
        allocation = never_started(allocation)
    if job_id["waiting"] is None:
        return [Entry(allocation, [], _cpu_seconds(row), line)]
    if not (tasks := waiting_tasks(job_id["waiting"])):
        raise ValueError("has an array with no tasks")
    return [Entry(allocation._replace(job=None, array_task=f"{job_id['job']}_{n}"), [], line=line) for n in tasks]
