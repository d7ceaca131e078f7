"""The rows of jobs. Each holds a job as it counts, and its separate observations once there are two."""

import json
import sqlite3
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from datapilot.identity.merge import Observations, merged
from datapilot.model.measures import JOB_COLUMNS
from datapilot.model.records import Job
from datapilot.store import bulk

_DOCUMENTS = ("details", "timeline")
_FIELDS = tuple(name for name in Job._fields if name != "measures")
_MEASURES_AT, _DOCUMENTS_AT = Job._fields.index("measures"), Job._fields.index("details")
_BOOKKEEPING = ("observations", "process", "heard_at", "lost_after", "pushed", "left_out")

# These are spelled as in their indexes, or SQLite would not use those.
IS_OPEN = "(status = 'pending' OR status = 'running')"
IS_TROUBLED = "(status = 'failed' OR status = 'aborted' OR status = 'lost' OR attempt > 1)"
MAY_BE_LEFT_OUT = "(provisional OR watched_by IS NOT NULL) AND left_out IS NOT 'covered'"

_compact = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
"""Details are not checked as `bulk.document` needs: they may hold a path that is not valid UTF-8."""

LeftOut = Literal["covered", "engine"] | None
"""Why a row does not count: finer records cover it, or it is the allocation in which the engine ran."""


class Heard(NamedTuple):
    """Who reports a live job, and when it last did."""

    process: str | None = None
    at: float | None = None
    lost_after: float | None = None
    pushed: bool = False


class Row(NamedTuple):
    """All that the ledger holds of one job."""

    job: Job
    observations: Observations
    heard: Heard = Heard()
    left_out: LeftOut = None

    @property
    def as_observed(self) -> Job:
        """Without what its allocation, or a later attempt, adds to it."""
        return merged(self.observations)


def _job_from(row: Sequence[Any]) -> Job:
    fields = list(row[: len(_FIELDS)])
    figures = zip(JOB_COLUMNS, row[len(_FIELDS) :], strict=False)
    fields.insert(_MEASURES_AT, {column: value for column, value in figures if value is not None})
    for place in (_DOCUMENTS_AT, _DOCUMENTS_AT + 1):
        fields[place] = fields[place] and json.loads(fields[place])
    return Job._make(fields)


def _counted(db: sqlite3.Connection, run: int, condition: str, *parameters: Any, timelines: bool = False) -> list[Job]:
    columns = ", ".join("NULL" if name == "timeline" and not timelines else name for name in (*_FIELDS, *JOB_COLUMNS))
    query = f"SELECT {columns} FROM jobs {condition} AND run = ? AND left_out IS NULL"
    return list(map(_job_from, db.execute(query, (*parameters, run))))


def of_run(db: sqlite3.Connection, run: int, *, timelines: bool = False) -> list[Job]:
    return sorted(_counted(db, run, "WHERE 1", timelines=timelines), key=itemgetter(0))


def still_open(db: sqlite3.Connection, run: int) -> list[Job]:
    return _counted(db, run, f"INDEXED BY jobs_open WHERE {IS_OPEN}")


def named(db: sqlite3.Connection, run: int, names: Iterable[str]) -> list[Job]:
    return _counted(db, run, "WHERE name IN (SELECT value FROM json_each(?))", json.dumps(list(set(names))))


def with_ids(db: sqlite3.Connection, run: int, ids: Iterable[str], *, timelines: bool) -> list[Job]:
    return _counted(db, run, "WHERE id IN (SELECT value FROM json_each(?))", json.dumps(list(ids)), timelines=timelines)


def first_that_ran(db: sqlite3.Connection, run: int) -> Job | None:
    """Or else the first that was cached."""
    first = "SELECT id FROM jobs WHERE run = ?1 AND left_out IS NULL ORDER BY status = 'cached', id LIMIT 1"
    return next((row.job for _, row in rows(db, f"WHERE run = ?1 AND id = ({first})", run)), None)


def troubled(db: sqlite3.Connection, run: int) -> list[tuple[str, str, float | None]]:
    """The name and id of each job that went wrong or was retried, and when it was heard of."""
    query = f"SELECT name, id, heard_at FROM jobs INDEXED BY jobs_troubled WHERE run = ? AND {IS_TROUBLED}"
    return db.execute(query, (run,)).fetchall()


def any_troubled(db: sqlite3.Connection, run: int, names: Iterable[str]) -> bool:
    query = f"""
        SELECT 1 FROM jobs INDEXED BY jobs_troubled
        WHERE run = ? AND name IN (SELECT value FROM json_each(?)) AND {IS_TROUBLED}
    """
    return db.execute(query, (run, json.dumps(list(names)))).fetchone() is not None


def rows(db: sqlite3.Connection, condition: str, *parameters: Any) -> list[tuple[int, Row]]:
    """Rows after their runs, whether they count or not. Users' values go in the parameters."""
    found = []
    for row in db.execute(
        f"SELECT {', '.join((*_FIELDS, *JOB_COLUMNS, 'run', *_BOOKKEEPING))} FROM jobs {condition}", parameters
    ):
        job = _job_from(row)
        run, listed, *heard, left_out = row[-1 - len(_BOOKKEEPING) :]
        observations = tuple(Job(**fields) for fields in json.loads(listed)) if listed else (job,)
        found.append((run, Row(job, observations, Heard(*heard), left_out)))
    return found


def rows_of_run(db: sqlite3.Connection, run: int, limit: int = -1) -> list[Row]:
    return [row for _, row in rows(db, "WHERE run = ? LIMIT ?", run, limit)]


def rows_with_ids(db: sqlite3.Connection, run: int, ids: Iterable[str]) -> list[Row]:
    condition = "WHERE run = ? AND id IN (SELECT value FROM json_each(?))"
    return [row for _, row in rows(db, condition, run, json.dumps(list(ids)))]


def columns_of(runs: Sequence[int], jobs: Sequence[Job]) -> dict[str, Sequence[Any]]:
    """Each job goes to the run beside it."""
    if not jobs:
        return {}
    columns: dict[str, Sequence[Any]] = dict(zip(Job._fields, zip(*jobs, strict=True), strict=True))
    columns |= bulk.by_column(columns.pop("measures"))
    for name in _DOCUMENTS:
        if any(documents := columns.pop(name)):
            columns[name] = [_compact(document) if document else None for document in documents]
    if any(columns["provisional"]):
        columns["has_fragment"] = [job.provisional and not job.watched_by for job in jobs]
    return {"run": runs, **columns}


def save(db: sqlite3.Connection, run: int, changed: Sequence[Row]) -> None:
    if not changed:
        return
    remove(db, run, (row.job.id for row in changed))
    bookkeeping: dict[str, Sequence[Any]] = {
        "observations": [None if row.observations == (row.job,) else _listed(row.observations) for row in changed],
        "has_fragment": [any(job.provisional and not job.watched_by for job in row.observations) for row in changed],
        "process": [row.heard.process for row in changed],
        "heard_at": [row.heard.at for row in changed],
        "lost_after": [row.heard.lost_after for row in changed],
        "pushed": [row.heard.pushed for row in changed],
        "left_out": [row.left_out for row in changed],
    }
    bulk.insert(db, "jobs", columns_of([run] * len(changed), [row.job for row in changed]) | bookkeeping)


def _listed(observations: Observations) -> str:
    defaults = Job._field_defaults
    return _compact([{k: v for k, v in job._asdict().items() if v != defaults.get(k)} for job in observations])


def remove(db: sqlite3.Connection, run: int, ids: Iterable[str]) -> None:
    db.executemany("DELETE FROM jobs WHERE run = ? AND id = ?", ((run, job_id) for job_id in ids))
