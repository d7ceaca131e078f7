"""Totals per step, over the jobs that have ended."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from math import fsum
from typing import NamedTuple

from datapilot.model.measures import BY_COLUMN, JOB_COLUMNS, JOB_MEASURES
from datapilot.model.records import Job
from datapilot.store.jobs import IS_OPEN

DEFAULT_KEPT_STEPS = ("STAR_ALIGN*",)
OTHER_STEPS = "(other)"
COMBINED = ", ".join(f"{measure.combine}({measure.column})" for measure in JOB_MEASURES)
"""SQL that combines every measure as its row of the table says."""


class StepTotals(NamedTuple):
    """The ended jobs of one step, combined."""

    step: str
    jobs: int
    measures: dict[str, float]


def known_measures(values: Iterable[float | None]) -> dict[str, float]:
    return {column: value for column, value in zip(JOB_COLUMNS, values, strict=True) if value is not None}


def combine(parts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Sum each measure, or take its maximum, over the parts that have it."""
    gathered: dict[str, list[float]] = {}
    for part in parts:
        for column, value in part.items():
            gathered.setdefault(column, []).append(value)
    return {c: max(values) if BY_COLUMN[c].combine == "max" else fsum(values) for c, values in gathered.items()}


def short_name(step: str) -> str:
    """Nextflow prefixes a process with the workflows that hold it."""
    return step.rpartition(":")[2]


def is_kept(step: str, patterns: Sequence[str]) -> bool:
    return _matches(step, tuple(patterns))


@lru_cache(maxsize=4096)
def _matches(step: str, patterns: tuple[str, ...]) -> bool:
    return step != OTHER_STEPS and any(fnmatchcase(short_name(step), pattern) for pattern in patterns)


def rebuild(db: sqlite3.Connection, run: int) -> None:
    db.execute("DELETE FROM steps WHERE run = ?", (run,))
    db.execute(
        f"""
        INSERT INTO steps (run, step, jobs, {", ".join(JOB_COLUMNS)})
        SELECT run, step, count(*), {COMBINED} FROM jobs WHERE run = ? AND NOT {IS_OPEN} GROUP BY step
        """,
        (run,),
    )


def of_run(db: sqlite3.Connection, run: int) -> list[StepTotals]:
    rows = db.execute(f"SELECT step, jobs, {', '.join(JOB_COLUMNS)} FROM steps WHERE run = ?", (run,))
    return [StepTotals(row[0], row[1], known_measures(row[2:])) for row in rows]


def folded(
    db: sqlite3.Connection, run: int, patterns: Sequence[str], open_jobs: Sequence[Job] = ()
) -> list[StepTotals]:
    """The kept steps one by one, and the rest together as OTHER_STEPS."""
    kept = [s for (s,) in db.execute("SELECT step FROM steps WHERE run = ?", (run,)) if is_kept(s, patterns)]
    rows = db.execute(
        f"""
        SELECT iif(step IN (SELECT value FROM json_each(?)), step, ?) AS kept, sum(jobs), {COMBINED}
        FROM steps WHERE run = ? GROUP BY kept
        """,
        (json.dumps(kept), OTHER_STEPS, run),
    )
    totals = [StepTotals(row[0], row[1], known_measures(row[2:])) for row in rows]
    still_open = [job._replace(step=job.step if is_kept(job.step, patterns) else OTHER_STEPS) for job in open_jobs]
    return with_jobs(totals, still_open)


def with_jobs(totals: list[StepTotals], jobs: Sequence[Job]) -> list[StepTotals]:
    """Add jobs that the stored totals lack, because they have not ended."""
    if not jobs:
        return totals
    by_step: dict[str, list[StepTotals]] = {}
    for part in (*totals, *(StepTotals(job.step, 1, dict(job.measures)) for job in jobs)):
        by_step.setdefault(part.step, []).append(part)
    return [
        StepTotals(step, sum(part.jobs for part in parts), combine(part.measures for part in parts))
        for step, parts in by_step.items()
    ]
