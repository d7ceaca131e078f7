"""A job in sacct with its steps, whichever way they were printed."""

import math
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from datapilot.model.labels import UNKNOWN
from datapilot.model.slurm import STATUSES, Allocation, snakemake_run, step_of
from datapilot.tables.delimited import MAX_ROWS

CUT = math.nan
"""Stands for a figure that sacct cut short, so that no sum is made without it."""
NO_NODES = ("", "none assigned")
_IO = ("read_bytes", "written_bytes")
_TASK_RANGE = re.compile(r"(\d{1,8})(?:-(\d{1,8})(?::([1-9]\d{0,7}))?)?", re.ASCII)


class Step(Struct, frozen=True):
    """Only steps have memory and IO."""

    name: str
    """Only batch and extern are told apart."""
    exit_code: int | None
    cpu_seconds: float
    usage: dict[str, float]
    of_one_task: bool = False
    """The figures are those of its largest task, and it may have had more."""


class Entry(Struct, frozen=True):
    """One attempt of a job."""

    allocation: Allocation
    steps: list[Step]
    cpu_seconds: float | None = None
    """As the job's own row has it: the sum of its steps, or 0 where those were not asked for."""
    line: int | None = None
    energy_joules: float | None = None
    """Of its whole nodes. Slurm writes 0 where it measures none."""

    def outcome(self) -> Allocation:
        """A job that Slurm ended shows the signal on its batch step alone."""
        for step in self.steps:
            if step.name == "batch" and step.exit_code and not self.allocation.exit_code:
                return self.allocation._replace(exit_code=step.exit_code)
        return self.allocation

    def usage(self) -> dict[str, float]:
        # Steps that still run have no figures yet, so a sum would be short.
        if not self.allocation.has_ended:
            return {}
        total: dict[str, float] = {}
        cpu, has_work, has_sampled_work = 0.0, False, False
        for step in self.steps:
            cpu += step.cpu_seconds
            has_work |= step.name != "extern"
            # A step that was never sampled has only zeros.
            if any(step.usage.values()):
                has_sampled_work |= step.name != "extern"
                total = _with_step(total, step.usage) if total else dict(step.usage)
        # The extern step only sleeps beside the job, and must not stand for it.
        if has_work and not has_sampled_work:
            total = {}
        own = self.cpu_seconds or 0
        total["cpu_seconds"] = round(max(cpu, own), 6) if own + cpu > 0 else 0
        if self.energy_joules:
            total["energy_joules"] = self.energy_joules
        # No process runs on no CPU or in no memory: such a zero was not gathered.
        return {column: value for column, value in total.items() if value > 0 or (value == 0 and column in _IO)}


def _with_step(total: dict[str, float], usage: dict[str, float]) -> dict[str, float]:
    for column, value in usage.items():
        before = total.get(column, 0)
        # Adding keeps a CUT, which max() may lose.
        total[column] = before + value if column in _IO or math.isnan(before + value) else max(before, value)
    return total


def doubts_about(entries: Sequence[Entry]) -> Iterator[str]:
    if any(snakemake_run(entry.allocation.name) and step_of(entry.allocation) == UNKNOWN for entry in entries):
        yield "Snakemake keeps a job's rule in the field Comment, which is empty or missing, so steps are unknown."
    if any(step.of_one_task for entry in entries for step in entry.steps):
        yield (
            "Memory and IO are those of each step's largest task, so they are too low for steps of several."
            " Add the fields TRESUsageInTot,TRESUsageOutTot."
        )
    if any("read_bytes" in step.usage for entry in entries if entry.allocation.has_ended for step in entry.steps):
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
