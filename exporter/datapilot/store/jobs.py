"""Jobs in the ledger, and how two reports of one job become one."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from datapilot.measures import JOB_COLUMNS, JOB_MEASURES
from datapilot.records import Job

FIELDS = tuple(name for name in Job._fields if name != "measures")
_MEASURES_AT = Job._fields.index("measures")
_COLUMNS = ", ".join((*FIELDS, *JOB_COLUMNS))
_SELECT = f"SELECT {_COLUMNS} FROM jobs"
_UPSERT = f"""
    INSERT INTO jobs (run, {_COLUMNS}) VALUES (?{", ?" * (len(FIELDS) + len(JOB_COLUMNS))})
    ON CONFLICT DO UPDATE SET {", ".join(f"{c} = excluded.{c}" for c in (*FIELDS[1:], *JOB_COLUMNS))}
"""
IS_OPEN = "(status = 'pending' OR status = 'running')"
"""Spelled as in the index jobs_open, or SQLite would not use it."""

# A job only moves forward. Lost is a guess, so a newer heartbeat takes it back.
_PROGRESS = {"pending": 0, "running": 1, "lost": 1}
_ENDED = 2
_COUNTERS = tuple(measure.column for measure in JOB_MEASURES if measure.kind == "counter")


def _job_from(row: Sequence[Any]) -> Job:
    measures = {c: v for c, v in zip(JOB_COLUMNS, row[len(FIELDS) :], strict=True) if v is not None}
    return Job._make((*row[:_MEASURES_AT], measures, *row[_MEASURES_AT : len(FIELDS)]))


def select(db: sqlite3.Connection, run: int, condition: str = "1", parameters: Sequence[Any] = ()) -> list[Job]:
    """A run's jobs. The condition is SQL of our own; users' values go in the parameters."""
    rows = db.execute(f"{_SELECT} WHERE run = ? AND {condition}", (run, *parameters))
    return [_job_from(row) for row in rows]


def save(db: sqlite3.Connection, run: int, jobs: Iterable[Job]) -> None:
    rows = ((run, *job[:_MEASURES_AT], *job[_MEASURES_AT + 1 :], *map(job.measures.get, JOB_COLUMNS)) for job in jobs)
    db.executemany(_UPSERT, rows)


def _authority(job: Job) -> tuple[int, int, int, bool]:
    return (_PROGRESS.get(job.status, _ENDED), job.quality, job.sequence, job.status == "lost")


def merged(stored: Job, arrived: Job) -> Job:
    """The later or better report stands, and the other fills its gaps."""
    better, other = (arrived, stored) if _authority(arrived) >= _authority(stored) else (stored, arrived)
    measures = {**other.measures, **better.measures}
    if better.status in _PROGRESS:
        # A sample can miss a process that is just being reaped.
        for column in _COUNTERS:
            if column in other.measures:
                measures[column] = max(measures[column], other.measures[column])
    job = Job._make(mine if mine is not None else theirs for mine, theirs in zip(better, other, strict=True))
    fingerprints = [f for f in (better.fingerprint, other.fingerprint) if f and not f.startswith("~")]
    return job._replace(
        id=stored.id, measures=measures, fingerprint=fingerprints[0] if fingerprints else job.fingerprint
    )
