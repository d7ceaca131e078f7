"""What is known of a job before it starts, and what the ledger says came of such jobs."""

import sqlite3
from collections.abc import Collection, Mapping
from typing import NamedTuple

from datapilot.errors import DatapilotError
from datapilot.model.labels import UNKNOWN
from datapilot.store import selection, studies
from datapilot.store.summary import RunSummary

WORK = "work_seconds"
MEMORY = "peak_resident_memory_bytes"
PLANNED = ("input_bytes", "cpus", "threads", "memory_bytes")
"""The measures that are settled before a job starts. No other may inform an estimate."""
MAX_JOBS, MAX_RUNS = 200_000, 2000
"""Of a large ledger, about this many of the latest are read: of the pipelines in question, and again of all."""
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


def past_runs(db: sqlite3.Connection, pipeline: str) -> list[RunSummary]:
    """Oldest first. Other pipelines show what a change of provider does."""
    views = (selection.view(db, filters, MAX_RUNS) for filters in ({"pipeline": pipeline}, {}))
    found = {run.id: run for view in views for run in view.runs if "excluded" not in run.caveats}
    return sorted(found.values(), key=lambda run: (run.started_at or 0, run.id))


def job_examples(db: sqlite3.Connection, pipelines: Collection[str] = ()) -> list[Example]:
    """Completed jobs, in the order their runs reached the ledger.

    A failed job was cut short. A cached one counts only where the ledger lacks the launch that ran it.
    """
    runs = {run for wanted in (pipelines, None) for run in studies.latest_runs(db, wanted, MAX_JOBS)}
    rows = studies.finished_jobs(db, runs, (*PLANNED, *OUTCOMES))
    counted = {(row["step"], row["key"]) for row in rows if row["status"] == "completed" and row["key"]}
    examples = []
    for run, pipeline, step, compute, storage, samples, status, key, *figures in rows:
        if status == "cached" and key:
            if (step, key) in counted:
                continue
            counted.add((step, key))
        plan = Plan(pipeline, step, Place(compute, storage), sample_count(samples), *figures[: len(PLANNED)])
        outcome = zip(OUTCOMES, figures[len(PLANNED) :], strict=True)
        examples.append(Example(run, plan, {column: value for column, value in outcome if value is not None}))
    return examples
