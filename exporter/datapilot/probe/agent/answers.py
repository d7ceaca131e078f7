"""Read what `squeue` and `scontrol listpids` print, in the spellings of old and current releases."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from datapilot.errors import DatapilotError, excerpt
from datapilot.model.slurm import STATUSES, Allocation, gpus_in, shell_exit_code
from datapilot.readers.slurm.sacct_text import tres_in

QUEUE_FIELDS = (
    *("JobID", "ArrayJobID", "ArrayTaskID", "State", "exit_code", "RestartCnt", "SubmitTime", "StartTime", "EndTime"),
    *("TimeUsed", "NodeList", "tres-alloc", "Cluster", "Name", "WorkDir", "Comment"),
)
_UNSET = ("", "n/a", "none", "unknown", "invalid", "(null)")
_NO_EXIT_CODE = ("-2", "4294967294")
_TIME_USED = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)")

Value = TypeVar("Value")


@dataclass
class Queue:
    """What the controller said of some jobs."""

    jobs: dict[str, Allocation] = field(default_factory=dict)
    unreadable: set[str] = field(default_factory=set)
    """Jobs that are listed, in a state of which nothing can be made."""
    faults: set[str] = field(default_factory=set)

    def __contains__(self, job: str) -> bool:
        return job in self.jobs or job in self.unreadable


def parse_pids(listing: str) -> dict[str, set[int]]:
    """By job number. The extern step has a row with PID -1."""
    pids = defaultdict(set)
    for line in listing.splitlines():
        if (row := re.match(r"\s*(-?\d+)\s+(\d+)\s", line)) is None:
            if line.strip() and line.split()[0] != "PID":
                raise DatapilotError(f"cannot read the answer of scontrol listpids: {excerpt(line)}")
        elif int(row[1]) > 0:
            pids[row[2]].add(int(row[1]))
    return dict(pids)


def parse_queue(listing: str, mark: str) -> Queue:
    """Every field ends with `mark`, which no name or comment can foresee. One odd job hides no other."""
    *cells, rest = listing.split(mark)
    width, queue = len(QUEUE_FIELDS), Queue()
    if rest.strip() or len(cells) % width or not all(job.strip().isdecimal() for job in cells[::width]):
        raise DatapilotError(f"cannot read the answer of squeue: {excerpt(listing.replace(mark, '|'))}")
    for start in range(0, len(cells), width):
        row = dict(zip(QUEUE_FIELDS, map(str.strip, cells[start : start + width]), strict=True))
        if row["State"] in STATUSES:
            queue.jobs[row["JobID"]] = _allocation(row, queue.faults)
        else:
            queue.unreadable.add(row["JobID"])
            queue.faults.add(f"squeue gives the unknown state {excerpt(row['State'])}; a job in it is not reported")
    return queue


def _allocation(row: dict[str, str], faults: set[str]) -> Allocation:
    def read(name: str, parse: Callable[[str], Value]) -> Value | None:
        try:
            return None if row[name].lower() in _UNSET else parse(row[name])
        except ValueError:
            faults.add(f"cannot read squeue's {name} {excerpt(row[name])}, so it is left out")
            return None

    submitted, started, ended = (read(name, int) for name in ("SubmitTime", "StartTime", "EndTime"))
    tres = read("tres-alloc", tres_in) or {}
    return Allocation(
        job=row["JobID"],
        array_task=f"{row['ArrayJobID']}_{row['ArrayTaskID']}" if row["ArrayTaskID"].isdecimal() else None,
        name=row["Name"],
        state=row["State"],
        cluster=row["Cluster"],
        exit_code=read("exit_code", _exit_code),
        submitted_at=submitted,
        started_at=started,
        ended_at=ended,
        elapsed_seconds=read("TimeUsed", _seconds),
        nodes=row["NodeList"],
        node_count=int(tres.get("node", 1)),
        cpus=tres.get("cpu"),
        memory_bytes=tres.get("mem"),
        gpus=gpus_in(tres),
        attempt=(read("RestartCnt", int) or 0) + 1,
        comment=row["Comment"],
        folder=row["WorkDir"],
    )


def _exit_code(text: str) -> int | None:
    """Slurm 23.02 and later print `code:signal`, and earlier releases the status as `wait` gives it."""
    if text in _NO_EXIT_CODE:
        return None
    if ":" in text:
        code, signal = map(int, text.split(":"))
        return shell_exit_code(code, signal)
    return shell_exit_code(int(text) >> 8 & 0xFF, int(text) & 0x7F)


def _seconds(text: str) -> int:
    if (parts := _TIME_USED.fullmatch(text)) is None:
        raise ValueError(text)
    return sum(int(part) * unit for part, unit in zip(parts.groups("0"), (86400, 3600, 60, 1), strict=True))
