"""Notice the jobs and runs whose reporters are gone."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from datapilot.model.records import OPEN_JOB_STATUSES
from datapilot.store import jobs, runs
from datapilot.store.write import Writer
from datapilot.wire.processes import is_alive


class Awaited(NamedTuple):
    """A job or run that is expected to report again."""

    run: int
    job: str | None
    process: str | None
    heard_at: float | None
    lost_after: float | None
    pushed: bool


def _awaited(db: sqlite3.Connection) -> list[Awaited]:
    query = f"""
        SELECT run, id, process, heard_at, lost_after, pushed FROM jobs INDEXED BY jobs_open
        WHERE {jobs.IS_OPEN} AND left_out IS NULL AND coalesce(process, lost_after) NOT NULL
        UNION ALL SELECT id, NULL, process, heard_at, lost_after, pushed FROM runs WHERE awaited
    """
    return [Awaited(*row) for row in db.execute(query)]


def dead_processes(db: sqlite3.Connection) -> set[str]:
    return {process for process in {one.process for one in _awaited(db)} if process and is_alive(process) is False}


def silent(db: sqlite3.Connection, dead: set[str], listening_since: float | None) -> list[Awaited]:
    """Silence before `listening_since` is not held against anyone: nobody was there to hear."""
    now = time.time()
    return [
        one
        for one in _awaited(db)
        if one.process in dead
        or (
            one.lost_after is not None
            and (listening_since is not None or not one.pushed)
            and now - max(one.heard_at or 0, listening_since or 0) > one.lost_after
            # A suspended job is silent too, and this host can see that it is still there.
            and not (one.process and is_alive(one.process))
        )
    ]


def mark_lost(db: sqlite3.Connection, gone: Sequence[Awaited]) -> None:
    writer, now = Writer(db), time.time()
    ids: dict[int, set[str]] = defaultdict(set)
    for one in gone:
        runs.update(db, one.run, has_news=True)
        if one.job is not None:
            ids[one.run].add(one.job)
            continue
        facts = writer.facts(one.run)
        statements = {
            speaker: run._replace(status="lost", ended_at=now)
            if run.status == "running" and speaker != "table"
            else run
            for speaker, run in facts.statements.items()
        }
        writer.set_facts(one.run, facts._replace(statements=statements))
    # An engine's jobs send no heartbeats. Nobody will report on them once their run is over.
    query = """
        SELECT jobs.run, jobs.id FROM runs CROSS JOIN jobs INDEXED BY jobs_open ON jobs.run = runs.id
        WHERE unsettled AND NOT awaited AND (jobs.status = 'pending' OR jobs.status = 'running')
            AND jobs.lost_after IS NULL AND jobs.heard_at NOT NULL
    """
    for run, job_id in db.execute(query).fetchall():
        if any(said.status for speaker, said in writer.facts(run).statements.items() if speaker != "table"):
            ids[run].add(job_id)
    for run, lost in ids.items():
        rows = [row for _, row in jobs.rows(db, f"INDEXED BY jobs_open WHERE run = ? AND {jobs.IS_OPEN}", run)]
        writer.add(run, [_as_lost(row, now) for row in rows if row.job.id in lost])
    writer.finish()


def _as_lost(row: jobs.Row, now: float) -> jobs.Row:
    observations = tuple(job._replace(status="lost") for job in row.observations if job.status in OPEN_JOB_STATUSES)
    return row._replace(observations=observations, heard=row.heard._replace(at=now))
