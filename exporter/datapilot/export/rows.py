"""The rows of exported tables: those that `runs` prints, and all else that an import needs to lose nothing."""

import sqlite3
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from datapilot.analysis.energy import Estimator
from datapilot.identity.attempts import Attempt, link_attempts
from datapilot.identity.facts import Facts, best_statement
from datapilot.identity.runs import key_of
from datapilot.model.records import Quality
from datapilot.readers.table.rows import ORIGIN_FIELDS
from datapilot.store import jobs, overlaps, runs, tables
from datapilot.store.summary import RunSummary

Row = dict[str, Any]


def _with_columns(keys: tuple[str, ...], *more: str) -> tuple[str, ...]:
    return tuple(sorted((*keys, *more), key=tables.OCCASIONAL_KEYS.__contains__))


RUN_KEYS = _with_columns(tables.RUN_KEYS, "origin")
JOB_KEYS = _with_columns(
    tables.JOB_KEYS,
    *("on_failure", "run_status", "run_started_at", "run_ended_at", "run_jobs"),
    *("details", "timeline", "origin", "run_origin", "run_tags", "run_note", "run_excluded"),
)


def exact_time(timestamp: float | None) -> str | None:
    if timestamp is None:
        return None
    moment = datetime.fromtimestamp(timestamp, UTC)
    digits = "microseconds" if moment.microsecond % 1000 else "milliseconds"
    return moment.isoformat(timespec=digits).replace("+00:00", "Z")


def _stated(fields: Mapping[str, Any]) -> Row:
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


def _plain(row: Row) -> Row:
    """The ledger keeps every figure as a float."""
    return {key: int(v) if isinstance(v, float) and v.is_integer() else v for key, v in row.items()}


def _run_times(run: RunSummary) -> Row:
    ended_at = run.ended_at
    # Rounding each end by itself could change the wall time by a microsecond.
    if run.started_at is not None and run.wall_seconds is not None:
        ended_at = round(run.started_at, 6) + run.wall_seconds
    return {"started_at": exact_time(run.started_at), "ended_at": exact_time(ended_at)}


def _origin(facts: Facts) -> Row:
    exit_code = best_statement(facts.statements).exit_code
    edits = {
        "edit_times": {name: facts.edit_times.get(name, 0) for name in sorted(facts.edits)},
        "is_status_chosen": bool(facts.edits.get("status")) or None,
    }
    return _stated({"launch": facts.launch, "run_id": facts.run_id, "exit_code": exit_code, **edits})


def run_row(db: sqlite3.Connection, run: RunSummary, estimator: Estimator) -> Row:
    facts, sample = runs.facts_of(db, run.id), jobs.first_that_ran(db, run.id)
    origin = {
        **_origin(facts),
        "job_key": key_of(sample) if sample else (facts.table and facts.table.job_key) or None,
        # Its count of 0 must not pass for a run that did nothing.
        "jobs_unknown": (facts.table and facts.table.jobs is None and not run.job_count) or None,
        "retried_jobs": run.retried_jobs,
        "same_jobs_as": overlaps.names(db, run.id),
    }
    return _plain({**tables.run_row(estimator.run(run)), **_run_times(run), "origin": _stated(origin) or None})


def attempts_of(db: sqlite3.Connection, run: RunSummary) -> list[Attempt]:
    """A run's jobs, in the order in which they began."""
    attempts = link_attempts(jobs.of_run(db, run.id, timelines=True))
    return sorted(attempts, key=lambda a: (a.job.began_at or 0, a.label, a.job.id))


def job_rows(db: sqlite3.Connection, run: RunSummary, attempts: list[Attempt], estimator: Estimator) -> Iterator[Row]:
    origin = _origin(runs.facts_of(db, run.id)) | _stated({"upload_seconds": run.upload_seconds})
    of_run = {"status": run.status, **_run_times(run), "jobs": run.job_count, "origin": origin or None}
    shared = {f"run_{name}": value for name, value in (of_run | tables.remark_columns(run)).items()}
    return (_job_row(run, attempt) | shared for attempt in estimator.attempts(run, attempts))


def _job_row(run: RunSummary, attempt: Attempt) -> Row:
    job, row = attempt.job, _plain(tables.job_row(run.labels, attempt))
    stored = {"attempt": job.attempt, "average_cpu_cores": job.measures.get("average_cpu_cores")}
    origin = {
        **{name: getattr(job, name) or None for name in ORIGIN_FIELDS},
        "name": None if job.name == attempt.label else job.name,
        "quality": None if job.quality == Quality.REPORTED else job.quality,
        "derived": [key for key, value in stored.items() if value is None and row[key] is not None],
    }
    return row | {
        **{key: exact_time(getattr(job, key)) for key in ("submitted_at", "started_at", "ended_at")},
        "on_failure": job.on_failure,
        "details": job.details,
        "timeline": job.timeline,
        "origin": _stated(origin),
    }
