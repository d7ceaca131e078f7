"""The fields of sacct's text, as sacct(1) describes them."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import tzinfo
from functools import cache
from itertools import chain
from operator import not_
from typing import Any

from msgspec import Struct

from datapilot.errors import InputError
from datapilot.model.slurm import STATUSES, Allocation, gpus_in, shell_exit_code
from datapilot.readers.slurm import sacct_rows
from datapilot.readers.slurm.entries import CUT, NO_NODES, Entry, Step, never_started, state_named, waiting_tasks
from datapilot.tables import values
from datapilot.tables.delimited import MAX_ROWS, Row, Table, check_header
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
    # Not gres/gpuutil beside it: that is one sample, and tells nothing of the time for which a GPU was busy.
    "peak_gpu_memory_bytes": ("tresusageintot", "gres/gpumem", ""),
}
AMOUNTS = ("nnodes", "allocnodes", "maxrss", "maxvmsize", "maxdiskread", "maxdiskwrite")
SPANS = ("elapsed", "totalcpu", "usercpu", "systemcpu")
COUNTS = ("elapsedraw", "alloccpus", "ncpus", "reqcpus", "ntasks")
_OF_STEPS = ("maxrss", "maxvmsize", "maxdiskread", "maxdiskwrite", "totalcpu", "usercpu", "systemcpu")
_STEPS_ALONE = ("maxrss", "maxvmsize", "maxdiskread", "maxdiskwrite", "ntasks", "tresusageintot", "tresusageouttot")
_READ_ON_STEPS = (*_STEPS_ALONE, "totalcpu", "usercpu", "systemcpu", "exitcode")
_STEP_KINDS = {"b": "batch", "e": "extern"}
_NOT_ON_STEPS = ("partition", "user", "qos", "timelimit", "reqmem", "workdir")
_RELATIVE_TIME = re.compile(r"(?:(?:\d\d? )?[A-Z][a-z]{2,5} )?\d\d:\d\d(?::\d\d)?|\d\d? [A-Z][a-z]{2} \d{4}")
"""Such as 23:40:00, Ystday 23:40, 6 Jun 23:40 and 6 Jun 2025."""
_TRES = re.compile(r",(cpu|node|mem|vmem|fs/disk|gres/gpu(?:mem|:[^=,]+)?)=([^,:]*)(?=,)")
"""The resources that are read. In a step's usage, cpu is a span, and is passed over."""

Fields = dict[str, Any]


class JobId(Struct, frozen=True):
    """The parts of such as 7, 7_1, 7_[2-5], 7+0 and 7.batch."""

    text: str
    job: str
    task: str | None
    waiting: str | None
    part: str | None
    step: str | None


def recognises(source: Source) -> bool:
    return sacct_rows.header_of(source.head) is not None


def why_not_read(source: Source) -> str | None:
    if found := sacct_rows.header_of(source.head, sacct_rows.any_own_field):
        return f"looks like sacct's output, but {_lacking(sacct_rows.names_of(found[0].names)) or 'has no figures'}"
    if sacct_rows.has_row_without_header(source.head):
        return "looks like sacct's rows with no header; run sacct without -n or --noheader"
    return None


def _lacking(names: list[str]) -> str:
    lacking = [field for field in ("JobID", "State") if field.lower() not in names]
    return f"lacks {' and '.join(lacking)}; add that to sacct's --format" if lacking else ""


class Listing:
    """A text with the header of an sacct listing."""

    def __init__(self, source: Source, timezone: tzinfo | None) -> None:
        if (found := sacct_rows.header_of(source.text)) is None:
            raise source.error("has no header of an sacct listing", 1)
        self._source, self._timezone, (self._header, self._spans) = source, timezone, found
        self._names = sacct_rows.names_of(self._header.names)
        check_header(source, self._header._replace(names=self._names), sacct_rows.READ)
        if lacking := _lacking(self._names):
            raise source.error(lacking, self._header.line)

    def sections(self) -> list[list[sacct_rows.Stretch]]:
        return sacct_rows.sections(self._source, self._header)

    def entries(self, section: Sequence[sacct_rows.Stretch] = ()) -> tuple[list[Entry], Instants, list[str]]:
        """Of one section, or else of the whole text. With the times that were read, and notes."""
        source, names = self._source, self._names
        rows = list(sacct_rows.rows_of(source, self._header, self._spans, section))
        notes = _mend_cut_cells(source, names, rows) if self._spans else []
        table = Table(source.path, names, rows)
        times = {cell.strip() for name in INSTANTS for cell in table.cells(name)[:1000] if not cell.isdecimal()}
        if any(map(_RELATIVE_TIME.fullmatch, times)):
            table = Table(source.path, ["" if name in INSTANTS else name for name in names], rows)
            notes.append("Its times have no dates, and were left out. Run sacct with SLURM_TIME_FORMAT=%s.")
        instants = Instants(self._timezone, chain.from_iterable(map(table.cells, INSTANTS)))
        return entries_in(table, instants), instants, notes


def entries_in(table: Table, instants: Instants) -> list[Entry]:
    """From a table with sacct's fields, in which each job's row stands above those of its steps."""
    ids, states = table.column("jobid", _job_id), table.column("state", state_named)
    is_step = [job_id is not None and job_id.step is not None for job_id in ids]
    parsers = _parsers(instants)
    jobs = iter(
        table.where(map(not_, is_step)).records({n: p for n, p in parsers.items() if n not in _STEPS_ALONE}, TEXTS)
    )
    steps = iter(table.where(is_step).records({name: parsers[name] for name in _READ_ON_STEPS}))
    has_start = "start" in table.names
    found: list[Entry] = []
    latest: dict[tuple[object, ...], Entry] = {}
    for (line, _), job_id, state, cluster in zip(table.rows, ids, states, table.cells("cluster"), strict=True):
        try:
            if job_id is None or state is None:
                raise ValueError("has no JobID or no State, which every row has; fill it in or delete the row")
            owner = (cluster.strip(), job_id.job, job_id.task, job_id.part)
            if job_id.step is None:
                entry = _entry(next(jobs), job_id, state, line, instants, has_start=has_start)
                found += [entry] if job_id.waiting is None else _waiting(entry, job_id, MAX_ROWS - len(found))
                latest[owner] = found[-1]
            elif owner in latest:
                latest[owner].steps.append(_step(next(steps), job_id.step))
            else:
                raise ValueError(f"has the step {job_id.text} with no row of its job above it")
        except ValueError as error:
            raise InputError(table.path, str(error), line) from None
    return found


def _mend_cut_cells(source: Source, names: list[str], rows: list[Row]) -> list[str]:
    """Output in columns cuts what is too wide, and ends it with a plus sign. Returns notes."""
    cut: dict[str, None] = {}
    job: Fields = {"jobid": ""}
    for line, cells in rows:
        row = dict(zip(names, cells, strict=True))
        if row["jobid"].endswith("+") and (step := _cut_step(row, job)):
            cells[names.index("jobid")] = f"{job['jobid']}.{step}"
        elif "." not in row["jobid"]:
            job = row
        for place, name in enumerate(names):
            if not cells[place].endswith("+") or name in ("jobid", "jobidraw", "state") or name not in sacct_rows.READ:
                continue
            if name == "comment":
                raise source.error("has a Comment that is cut short; run sacct with --parsable2", line)
            if name != "jobname" or row is job:
                cut[name] = None
            if name in (*AMOUNTS, *SPANS, *COUNTS, "reqmem", "cluster") and name not in _OF_STEPS:
                cells[place] = ""
    advice = "Run sacct with --parsable2 to get them whole."
    others = ", ".join(name for name in cut if name != "jobname")
    return [
        *([f"Job names are cut short, so different programs may be compared as one. {advice}"] * ("jobname" in cut)),
        *([f"Values of {others} are cut short, and figures that rest on them are left out. {advice}"] * bool(others)),
    ]


def _cut_step(row: Fields, job: Fields) -> str | None:
    """The step of the job above that a row with a cut id stands for, where it is plainly no job of its own."""
    if not f"{job['jobid']}.".startswith(row["jobid"][:-1]):
        return None
    if row.get("jobname") in ("batch", "extern"):
        return str(row["jobname"])
    has_usage = any(row.get(name) and not job[name] for name in ("maxrss", "maxvmsize", "ntasks", "tresusageintot"))
    is_step = "." in row["jobid"] or has_usage or any(job.get(name) and not row[name] for name in _NOT_ON_STEPS)
    return "0" if is_step else None


def _parsers(instants: Instants) -> dict[str, Callable[[str], Any]]:
    def moment(text: str) -> float | None:
        if len(text) == 10 and text.isdecimal():
            return int(text) or None
        if text.lower() == "unknown":
            return None
        if ":" in text or re.search(r"\d[eE]", text):
            try:
                return instants.seconds(text)
            except ValueError as error:
                raise ValueError(f"{error}, or run sacct with SLURM_TIME_FORMAT=%s") from None
        with suppress(ValueError):
            if 0 <= (seconds := values.integer(text)) <= LAST_TIMESTAMP:
                return seconds or None
        raise ValueError("is neither Unix seconds nor a date with a time of day")

    def figure(parse: Callable[[str], float | None]) -> Callable[[str], float | None]:
        return lambda text: CUT if text.endswith("+") else parse(text)

    parsers: dict[str, Callable[[str], Any]] = {
        "jobidraw": lambda text: text if text.isascii() and text.isdecimal() else None,
        "exitcode": _exit_code,
        "reqmem": _requested_memory,
        "consumedenergyraw": _energy,
        **dict.fromkeys(INSTANTS, moment),
        **dict.fromkeys(SPANS, cache(lambda text: None if text.upper() == "INVALID" else values.span_seconds(text))),
        **dict.fromkeys(COUNTS, values.count),
        **dict.fromkeys(AMOUNTS, values.size_bytes),
        **dict.fromkeys(("alloctres", "reqtres"), tres_in),
        **dict.fromkeys(("tresusageintot", "tresusageouttot"), _usage_in),
    }
    return parsers | {name: figure(parsers[name]) for name in _OF_STEPS}


def _job_id(text: str) -> JobId:
    if not (found := sacct_rows.JOB_ID.fullmatch(text)):
        cut = text.endswith("+")
        raise ValueError("is cut short; run sacct with --parsable2" if cut else "is not the id of a job or step")
    return JobId(text, *found.groups())


def _exit_code(text: str) -> int | None:
    if not (found := re.fullmatch(r"(\d{1,3})(?::(\d{1,3}))?(?::00)?", text, re.ASCII)):
        raise ValueError("is not of the form code:signal")
    return shell_exit_code(int(found[1]), int(found[2] or 0))


def _requested_memory(text: str) -> tuple[float, str] | None:
    """Before 21.08, a last letter says whether it is for each CPU or each node."""
    if text.endswith("?"):
        return None
    return (values.size_bytes(text[:-1]), text[-1]) if text[-1] in "cn" else (values.size_bytes(text), "")


def _energy(text: str) -> float | None:
    """Where a reading failed, Slurm prints one of the greatest numbers that 32 or 64 bits hold."""
    if text.endswith("+") or re.fullmatch(r"429496729[45]|18446744073709\d{6}|1[.,]84\d*E\+19", text):
        return None
    return values.count(text)


def tres_in(text: str) -> dict[str, float]:
    # Output in columns cuts a long list, and marks that with a plus sign.
    whole = text.rpartition(",")[0] if text.endswith("+") else text
    if whole.count("=") < whole.count(","):
        raise ValueError("is not a list such as cpu=2,mem=1G")
    return {
        name: int(value) if value.isdecimal() and len(value) < 19 else values.size_bytes(value)
        for name, value in _TRES.findall(f",{whole},")
    }


def _usage_in(text: str) -> dict[str, float]:
    return dict.fromkeys(("mem", "vmem", "fs/disk"), CUT) | tres_in(text) if text.endswith("+") else tres_in(text)


def _cpu_seconds(row: Fields) -> float | None:
    seconds: float | None = row.get("totalcpu")
    return row["usercpu"] + row["systemcpu"] if seconds is None and "usercpu" in row and "systemcpu" in row else seconds


def _step(row: Fields, name: str) -> Step:
    usage, of_one_task = {}, False
    for column, (total, resource, largest) in USAGE.items():
        value = row[total].get(resource) if total in row else None
        if value is not None and not (value is CUT and largest in row):
            usage[column] = value
        elif largest in row:
            usage[column] = row[largest]
            of_one_task |= name[0].isdigit() and row.get("ntasks") != 1
    return Step(_STEP_KINDS.get(name[0], ""), row.get("exitcode"), _cpu_seconds(row) or 0, usage, of_one_task)


def _entry(row: Fields, job_id: JobId, state: str, line: int, instants: Instants, *, has_start: bool) -> Entry:
    given, asked = row.get("alloctres", {}), row.get("reqtres", {})
    # What was allocated beats what was asked for.
    cpus = given.get("cpu") or row.get("alloccpus") or row.get("ncpus") or asked.get("cpu") or row.get("reqcpus")
    node_count = int(given.get("node") or row.get("allocnodes") or row.get("nnodes") or asked.get("node") or 0)
    submitted, started, ended = instants.in_order([row.get("submit"), row.get("start"), row.get("end")])
    if not (memory := given.get("mem") or asked.get("mem")):
        amount, per = row.get("reqmem", (0, ""))
        memory = min(amount * {"c": cpus or 0, "n": node_count or 1, "": 1}[per], values.MAX_NUMBER)
    # The parts of a heterogeneous job are numbered on from its first.
    number = row.get("jobidraw") or (None if job_id.task else str(int(job_id.job) + int(job_id.part or 0)))
    allocation = Allocation(
        number,
        job_id.task and f"{job_id.job}_{job_id.task}",
        row.get("jobname", ""),
        state,
        cluster=row.get("cluster", "")[:100] or None,
        exit_code=row.get("exitcode"),
        submitted_at=submitted,
        started_at=started,
        ended_at=ended,
        elapsed_seconds=row.get("elapsedraw", row.get("elapsed")),
        nodes=row.get("nodelist"),
        node_count=node_count or None,
        cpus=cpus,
        memory_bytes=memory,
        comment=row.get("comment", ""),
        folder=row.get("workdir", ""),
        gpus=gpus_in(given or asked),
    )
    if "nodelist" in row:
        had_no_node = row["nodelist"].lower() in NO_NODES
    else:
        never_ran = state == "CANCELLED" and allocation.elapsed_seconds == 0
        had_no_node = never_ran or (has_start and not started and not allocation.elapsed_seconds)
    if had_no_node or job_id.waiting is not None or STATUSES[state] == "pending":
        allocation = never_started(allocation)
    return Entry(allocation, [], _cpu_seconds(row), line, row.get("consumedenergyraw"))


def _waiting(entry: Entry, job_id: JobId, room: int) -> list[Entry]:
    """One row stands for all the tasks of an array that have not started."""
    if not (tasks := waiting_tasks(job_id.waiting or "", room)):
        raise ValueError("has an array with no tasks")
    allocations = (entry.allocation._replace(job=None, array_task=f"{job_id.job}_{task}") for task in tasks)
    return [Entry(allocation, [], line=entry.line) for allocation in allocations]
