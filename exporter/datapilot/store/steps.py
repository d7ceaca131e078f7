"""Totals per step, over the jobs that have ended, so that nothing has to read a million jobs."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from datapilot.identity.outcome import combine
from datapilot.model.measures import BY_COLUMN, JOB_COLUMNS
from datapilot.model.records import Job
from datapilot.store import bulk
from datapilot.store.jobs import IS_OPEN

DEFAULT_KEPT_STEPS = ("STAR_ALIGN*",)
OTHER_STEPS = "(other)"
Patterns = Sequence[str] | None


class StepTotals(NamedTuple):
    """The ended jobs of one step, combined."""

    step: str
    jobs: int
    measures: dict[str, float]


def short_name(step: str) -> str:
    """Nextflow prefixes a process with the workflows that hold it."""
    return step.rpartition(":")[2]


def is_kept(step: str, patterns: Sequence[str]) -> bool:
    return _matches(step, tuple(patterns))


@lru_cache(maxsize=4096)
def _matches(step: str, patterns: tuple[str, ...]) -> bool:
    return step != OTHER_STEPS and any(fnmatchcase(short_name(step), pattern) for pattern in patterns)


def totals_of(jobs: Iterable[Job]) -> list[StepTotals]:
    by_step: dict[str, list[Mapping[str, float]]] = {}
    for job in jobs:
        by_step.setdefault(job.step, []).append(job.measures)
    return [StepTotals(step, len(own), combine(own)) for step, own in by_step.items()]


def columns_of(parts: Sequence[tuple[int, StepTotals]]) -> bulk.Columns:
    """Each part is of the run beside it."""
    return {
        "run": [run for run, _ in parts],
        "step": [part.step for _, part in parts],
        "jobs": [part.jobs for _, part in parts],
        **bulk.by_column([part.measures for _, part in parts]),
    }


def add(db: sqlite3.Connection, run: int, parts: Iterable[StepTotals]) -> None:
    columns = columns_of([(run, part) for part in parts])
    spelled = {"sum": "{0} + excluded.{0}", "max": "max({0}, excluded.{0})"}
    sums = (
        f", {c} = coalesce({spelled[BY_COLUMN[c].combine].format(c)}, {c}, excluded.{c})"
        for c in JOB_COLUMNS
        if c in columns
    )
    bulk.insert(db, "steps", columns, f"ON CONFLICT DO UPDATE SET jobs = jobs + excluded.jobs {''.join(sums)}")


def replace(db: sqlite3.Connection, run: int, parts: Iterable[StepTotals]) -> None:
    db.execute("DELETE FROM steps WHERE run = ?", (run,))
    add(db, run, parts)


def _totals_in(rows: Iterable[sqlite3.Row], columns: Sequence[str], patterns: Patterns = None) -> list[StepTotals]:
    return [
        StepTotals(row[0], row[1], {c: value for c, value in zip(columns, row[2:], strict=True) if value is not None})
        for row in rows
        if patterns is None or is_kept(row[0], patterns)
    ]


def of_run(
    db: sqlite3.Connection, run: int, columns: Sequence[str] = JOB_COLUMNS, patterns: Patterns = None
) -> list[StepTotals]:
    """Reading only some measures, or only the steps that these patterns keep, is several times faster."""
    rows = db.execute(f"SELECT step, jobs, {', '.join(columns)} FROM steps WHERE run = ?", (run,))
    return _totals_in(rows, columns, patterns)


def one_measure(db: sqlite3.Connection, run: int, column: str) -> dict[str, float | None]:
    """Each step's total. Rankings ask this of thousands of runs."""
    return dict(bulk.tuples(db, f"SELECT step, {column} FROM steps WHERE run = ?", run))


def with_open_jobs(db: sqlite3.Connection, run: int, columns: Sequence[str], patterns: Patterns) -> list[StepTotals]:
    """As `of_run`, and the jobs that have not ended too. A job array may leave 100,000 of those waiting."""
    listed = ", ".join(columns)
    query = f"""
        SELECT step, sum(jobs), {", ".join(f"{BY_COLUMN[column].combine}({column})" for column in columns)} FROM (
            SELECT step, jobs, {listed} FROM steps WHERE run = ?1
            UNION ALL SELECT step, 1, {listed} FROM jobs INDEXED BY jobs_open
            WHERE {IS_OPEN} AND run = ?1 AND left_out IS NULL
        ) GROUP BY step
    """
    return _totals_in(db.execute(query, (run,)), columns, patterns)


def folded(
    db: sqlite3.Connection, run: int, columns: Sequence[str], kept: Sequence[str], open_jobs: Sequence[Job] = ()
) -> list[StepTotals]:
    """The kept steps one by one, and the rest together as OTHER_STEPS."""
    combined = (f"{BY_COLUMN[column].combine}({column})" for column in columns)
    query = f"""
        SELECT {", ".join(("?3", "sum(jobs)", *combined))}
        FROM steps WHERE run = ?1 AND step NOT IN (SELECT value FROM json_each(?2)) GROUP BY run
        UNION ALL SELECT {", ".join(("step", "jobs", *columns))}
        FROM steps WHERE run = ?1 AND step IN (SELECT value FROM json_each(?2))
    """
    totals = _totals_in(db.execute(query, (run, json.dumps(kept), OTHER_STEPS)), columns)
    still_open = [job._replace(step=job.step if job.step in kept else OTHER_STEPS) for job in open_jobs]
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
