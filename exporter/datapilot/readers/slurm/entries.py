"""A job in sacct with its steps, whichever way they were printed."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from datapilot.model.measures import BY_COLUMN
from datapilot.model.slurm import STATUSES, Allocation
from datapilot.tables.delimited import MAX_ROWS

NO_NODES = ("", "none assigned")
_TASK_RANGE = re.compile(r"(\d{1,8})(?:-(\d{1,8})(?::([1-9]\d{0,7}))?)?", re.ASCII)


class Step(NamedTuple):
    """Only steps have memory and IO."""

    is_batch: bool
    exit_code: int | None
    usage: dict[str, float]
    of_one_task: bool = False
    """The figures are those of its largest task, and it may have had more."""


class Entry(NamedTuple):
    """One attempt of a job."""

    allocation: Allocation
    steps: list[Step]
    cpu_seconds: float | None = None
    """As the job's own row has it: the sum of its steps, or 0 where those were not asked for."""
    line: int | None = None

    def outcome(self) -> Allocation:
        """A job that Slurm ended shows the signal on its batch step alone."""
        batch = next((step.exit_code for step in self.steps if step.is_batch), None)
        return self.allocation._replace(exit_code=self.allocation.exit_code or batch)

    def usage(self) -> dict[str, float]:
        # Steps that still run have no figures yet, so a sum would be short.
        if not self.allocation.has_ended:
            return {}
        total: dict[str, float] = {}
        for step in self.steps:
            for column, value in step.usage.items():
                before = total.get(column, 0)
                total[column] = max(before, value) if BY_COLUMN[column].combine == "max" else before + value
        # No process runs on no CPU time at all: a zero is accounting that is switched off.
        cpu = max(total.pop("cpu_seconds", 0), self.cpu_seconds or 0)
        return total | ({"cpu_seconds": round(cpu, 6)} if cpu else {})

    def doubts(self) -> Iterator[str]:
        if any(step.of_one_task for step in self.steps):
            yield (
                "Memory and IO are those of each step's largest task, so they are too low for steps of several."
                " Add the fields TRESUsageInTot,TRESUsageOutTot."
            )
        if self.allocation.has_ended and any("read_bytes" in step.usage for step in self.steps):
            yield "Slurm samples memory and IO, by default every 30 s, so these are too low for short steps."


def state_named(text: str) -> str:
    """`CANCELLED by 1000` and the cut `OUT_OF_ME+` are states too. Raises ValueError."""
    word = text.upper().partition(" BY ")[0].partition(" ")[0]
    fitting = [word] if word in STATUSES else [s for s in STATUSES if word.endswith("+") and s.startswith(word[:-1])]
    if len(fitting) != 1:
        raise ValueError("is not a state of a Slurm job")
    return fitting[0]


def never_started(allocation: Allocation) -> Allocation:
    """A job that is cancelled in the queue gets that moment as its start."""
    return allocation._replace(started_at=None, elapsed_seconds=None, nodes=None)


def waiting_tasks(text: str) -> list[int]:
    """The tasks of an array that never got a row each, from such as `1-6%2` or `0x7E`. Raises ValueError."""
    if re.fullmatch(r"0x[0-9a-fA-F]+", text):
        return [task for task, bit in enumerate(reversed(f"{int(text[: MAX_ROWS // 4], 16):b}")) if bit == "1"]
    ranges = []
    for part in text.partition("%")[0].split(","):
        if not (found := _TASK_RANGE.fullmatch(part)):
            raise ValueError("has a list of array tasks that is cut or damaged; run sacct with SLURM_BITSTR_LEN=0")
        ranges.append(range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1)))
    if sum(map(len, ranges)) > MAX_ROWS:
        raise ValueError(f"has more than the limit of {MAX_ROWS:,} array tasks")
    return [task for tasks in ranges for task in tasks]
