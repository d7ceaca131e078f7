"""What is known of a job before it starts, and what the ledger says came of such jobs."""

import sqlite3
from collections.abc import Mapping
from typing import NamedTuple

from datapilot.errors import DatapilotError
from datapilot.model.labels import UNKNOWN
from datapilot.store import studies

WORK = "work_seconds"
MEMORY = "peak_resident_memory_bytes"
PLANNED = ("input_bytes", "cpus", "threads", "memory_bytes")
"""The measures that are settled before a job starts. No other may inform an estimate."""
OUTCOMES = (WORK, MEMORY, "execution_seconds", "cpu_seconds", "average_cpu_cores")


class TooLittleHistoryError(DatapilotError):
    """No honest estimate can be made. The text says what is lacking."""


class Place(NamedTuple):
    """A combination of providers."""

    compute: str = UNKNOWN
    storage: str = UNKNOWN

    def __str__(self) -> str:
        return "/".join(label for label in self if label != UNKNOWN) or "unlabelled providers"

    def may_be(self, other: "Place") -> bool:
        return all(mine == theirs or UNKNOWN in (mine, theirs) for mine, theirs in zip(self, other, strict=True))


class Plan(NamedTuple):
    """A job that has not started. A whole run is planned as one job, whose step is named after the pipeline."""

    pipeline: str
    step: str
    place: Place
    samples: float | None = None
    name: str | None = None
    input_bytes: float | None = None
    cpus: float | None = None
    threads: float | None = None
    memory_bytes: float | None = None


class Example(NamedTuple):
    """A plan that was carried out."""

    run: int
    plan: Plan
    outcome: Mapping[str, float]


def sample_count(label: str) -> float | None:
    return None if label == UNKNOWN else float(label)


def job_examples(db: sqlite3.Connection) -> list[Example]:
    """Completed jobs, in the order their runs reached the ledger.

    A failed job was cut short. A cached one counts only where the ledger lacks the launch that ran it.
    """
    rows = studies.finished_jobs(db, (*PLANNED, *OUTCOMES))
    counted = {(row["step"], row["key"]) for row in rows if row["status"] == "completed" and row["key"]}
    examples = []
    for run, pipeline, step, compute, storage, samples, name, status, key, *figures in rows:
        if status == "cached" and key:
            if (step, key) in counted:
                continue
            counted.add((step, key))
        plan = Plan(pipeline, step, Place(compute, storage), sample_count(samples), name, *figures[: len(PLANNED)])
        outcome = zip(OUTCOMES, figures[len(PLANNED) :], strict=True)
        examples.append(Example(run, plan, {column: value for column, value in outcome if value is not None}))
    return examples
