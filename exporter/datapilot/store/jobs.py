"""Jobs in the ledger, and how two reports of one job become one."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from functools import lru_cache
from operator import itemgetter, methodcaller
from typing import Any

from datapilot.model.measures import JOB_COLUMNS, JOB_MEASURES
from datapilot.model.records import Job

_DOCUMENTS = ("details", "timeline")
"""The last fields of a job, kept as JSON."""
FIELDS = tuple(name for name in Job._fields if name not in ("measures", *_DOCUMENTS))
_MEASURES_AT = Job._fields.index("measures")
_ALL_COLUMNS = (*FIELDS, *JOB_COLUMNS, *_DOCUMENTS)
IS_OPEN = "(status = 'pending' OR status = 'running')"
"""Spelled as in the index jobs_open, or SQLite would not use it."""

# A job only moves forward. Lost is a guess, so a newer heartbeat takes it back.
_PROGRESS = {"pending": 0, "running": 1, "lost": 1}
_ENDED = 2
_COUNTERS = tuple(measure.column for measure in JOB_MEASURES if measure.kind == "counter")


def _job_from(row: Sequence[Any]) -> Job:
    *plain, details, timeline = row
    measures = {c: v for c, v in zip(JOB_COLUMNS, plain[len(FIELDS) :], strict=True) if v is not None}
    documents = (details and json.loads(details), timeline and json.loads(timeline))
    return Job._make((*plain[:_MEASURES_AT], measures, *plain[_MEASURES_AT : len(FIELDS)], *documents))


def select(
    db: sqlite3.Connection, run: int, condition: str = "1", parameters: Sequence[Any] = (), *, timelines: bool = True
) -> list[Job]:
    """A run's jobs. The condition is SQL of our own; users' values go in the parameters."""
    columns = ", ".join(_ALL_COLUMNS if timelines else (*_ALL_COLUMNS[:-1], "NULL"))
    rows = db.execute(f"SELECT {columns} FROM jobs WHERE run = ? AND {condition}", (run, *parameters))
    return [_job_from(row) for row in rows]


def save(db: sqlite3.Connection, run: int, jobs: Iterable[Job]) -> None:
    """Insert or replace. Binding None is slow in Python, so a column that no job has is left out."""
    # A pruned run's totals are final. What still arrives for it is a repeat.
    if not (jobs := list(jobs)) or db.execute("SELECT 1 FROM runs WHERE id = ? AND pruned", (run,)).fetchone():
        return
    by_field: dict[str, Sequence[Any]] = dict(zip(Job._fields, zip(*jobs, strict=True), strict=True))
    measures = by_field.pop("measures")
    columns = {name: values for name, values in by_field.items() if values.count(None) < len(jobs)}
    for name in columns.keys() & _DOCUMENTS:
        columns[name] = [json.dumps(value, separators=(",", ":")) if value else None for value in columns[name]]
    known = set().union(*measures)
    is_dense = all(len(figures) == len(known) for figures in measures)
    for column in filter(known.__contains__, JOB_COLUMNS):
        columns[column] = list(map(itemgetter(column) if is_dense else methodcaller("get", column), measures))
    db.executemany(_upsert(tuple(columns)), zip([run] * len(jobs), *columns.values(), strict=True))


@lru_cache(maxsize=256)
def _upsert(columns: tuple[str, ...]) -> str:
    return f"""
        INSERT INTO jobs (run, {", ".join(columns)}) VALUES (?{", ?" * len(columns)})
        ON CONFLICT DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in _ALL_COLUMNS[1:])}
    """


def _authority(job: Job) -> tuple[int, int, int, bool]:
    return (_PROGRESS.get(job.status, _ENDED), job.quality, job.sequence, job.status == "lost")


def merged(stored: Job, arrived: Job) -> Job:
    """The later or better report stands, and the other fills its gaps."""
    better, other = (arrived, stored) if _authority(arrived) >= _authority(stored) else (stored, arrived)
    if better.details and better.details.get("usage") == "unknown":
        # Heartbeats from before its container was noticed hold only a part of what the job used.
        other = other._replace(measures={}, timeline=None)
    measures = {**other.measures, **better.measures}
    if better.status in _PROGRESS:
        # A sample can miss a process that is just being reaped.
        for column in _COUNTERS:
            if column in other.measures:
                measures[column] = max(measures[column], other.measures[column])
    job = Job._make(mine if mine is not None else theirs for mine, theirs in zip(better, other, strict=True))
    fingerprints = [f for f in (better.fingerprint, other.fingerprint) if f and not f.startswith("~")]
    details = {**other.details, **better.details} if other.details and better.details else job.details
    return job._replace(
        id=stored.id,
        measures=measures,
        details=details,
        fingerprint=fingerprints[0] if fingerprints else job.fingerprint,
    )
