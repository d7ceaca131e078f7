"""A job in sacct with its steps, whichever way they were printed."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from datapilot.model.labels import UNKNOWN
from datapilot.model.measures import BY_COLUMN
from datapilot.model.slurm import STATUSES, Allocation, snakemake_run, step_of
from datapilot.tables.delimited import MAX_ROWS

CUT = math.nan
"""Stands for a figure that sacct cut short, so that no sum is made without it."""
NO_NODES = ("", "none assigned")
_TASK_RANGE = re.compile(r"(\d{1,8})(?:-(\d{1,8})(?::([1-9]\d{0,7}))?)?", re.ASCII)


class Step(NamedTuple):
    """Only steps have memory and IO."""

    name: str
    """Only batch and extern are told apart."""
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
        batch = next((step.exit_code for step in self.steps if step.name == "batch"), None)
        return self.allocation._replace(exit_code=self.allocation.exit_code or batch)

    def usage(self) -> dict[str, float]:
        # Steps that still run have no figures yet, so a sum would be short.
        if not self.allocation.has_ended:
            return {}
        sampled = [step for step in self.steps if any(v for c, v in step.usage.items() if c != "cpu_seconds")]
        # The extern step only sleeps beside the job, and must not stand for it.
        if all(step.name == "extern" for step in sampled) and len(sampled) < len(self.steps):
            sampled = []
        total = {}
        for column in {column for step in sampled for column in step.usage}:
            figures = [step.usage.get(column, 0) for step in sampled]
            if not math.isnan(sum(figures)):
                total[column] = max(figures) if BY_COLUMN[column].combine == "max" else sum(figures)
        cpu = sum(step.usage["cpu_seconds"] for step in self.steps), self.cpu_seconds or 0
        total["cpu_seconds"] = 0 if math.isnan(sum(cpu)) else round(max(cpu), 6)
        # No process runs on no CPU or in no memory: such a zero was not gathered.
        return {column: value for column, value in total.items() if value or column in ("read_bytes", "written_bytes")}

    def doubts(self) -> Iterator[str]:
        if snakemake_run(self.allocation.name) and step_of(self.allocation) == UNKNOWN:
            yield "Snakemake keeps a job's rule in the field Comment, which is empty or missing, so steps are unknown."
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


def waiting_tasks(text: str, room: int = MAX_ROWS) -> list[int]:
    """The tasks of an array that never got a row each, from such as `1-6%2` or `0x7E`. Raises ValueError."""
    if re.fullmatch(r"0x[0-9a-fA-F]+", text):
        return [task for task, bit in enumerate(reversed(f"{int(text[: MAX_ROWS // 4], 16):b}")) if bit == "1"]
    ranges = []
    for part in text.partition("%")[0].split(","):
        if not (found := _TASK_RANGE.fullmatch(part)):
            raise ValueError("has a list of array tasks that is cut or damaged; run sacct with SLURM_BITSTR_LEN=0")
        ranges.append(range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1)))
    if sum(map(len, ranges)) > room:
        raise ValueError(f"has more than the limit of {MAX_ROWS:,} array tasks")
    return [task for tasks in ranges for task in tasks]
