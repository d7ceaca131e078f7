"""Drop the single jobs of old runs, and keep their totals.

A few bytes stay for each job: its mark, by which a later import or resume still recognises it.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable

from datapilot.errors import InputError, excerpt
from datapilot.model.labels import UNKNOWN
from datapilot.model.records import Job, Launch
from datapilot.store import jobs, runs

NOTE = "Its jobs were pruned, so the file was not read again. Delete the run first to get them back."


def _mark(job: Job) -> int:
    """A hash has only 32 bits, and a wrapped job has none."""
    digest = hashlib.blake2b(f"{job.step}\n{job.fingerprint or job.id}".encode(errors="replace"), digest_size=8)
    return int.from_bytes(digest.digest(), signed=True)


def prunable(db: sqlite3.Connection, ended_before: float, *, only: int | None = None) -> list[int]:
    """Settled runs that are over. One that does not say when it ended is never old."""
    one = "" if only is None else f"AND id = {only:d}"
    query = f"""
        SELECT id FROM runs WHERE NOT pruned AND status != 'running' AND json_extract(summary, '$.ended_at') < ?
        AND NOT EXISTS (SELECT 1 FROM jobs WHERE run = runs.id AND {jobs.IS_OPEN})
        {one}
    """
    return [run for (run,) in db.execute(query, (ended_before,))]


def prune(db: sqlite3.Connection, run: int) -> int:
    """Return the number of jobs dropped. The run must be settled."""
    dropped = jobs.select(db, run, timelines=False)
    marks = ((_mark(job), run, job.status == "cached") for job in dropped)
    db.executemany("INSERT OR IGNORE INTO pruned_jobs VALUES (?, ?, ?)", marks)
    db.execute("DELETE FROM jobs WHERE run = ?", (run,))
    # With no jobs left to show the outcome, it has to be stated.
    row = runs.row_of(db, run)
    runs.update(db, run, pruned=True, stated_status=row["stated_status"] or row["status"])
    return len(dropped)


def holders(db: sqlite3.Connection, some_jobs: Iterable[Job]) -> dict[int, dict[int, bool]]:
    """Each pruned run that held any of the jobs, with their marks and whether it had them cached."""
    found: dict[int, dict[int, bool]] = {}
    if db.execute("SELECT 1 FROM pruned_jobs").fetchone():
        query = "SELECT run, mark, cached FROM pruned_jobs WHERE mark IN (SELECT value FROM json_each(?))"
        for run, mark, cached in db.execute(query, (json.dumps(list(map(_mark, some_jobs))),)):
            found.setdefault(run, {})[mark] = bool(cached)
    return found


def _is_of(row: sqlite3.Row, launch: Launch) -> bool:
    """Jobs that no engine hashed can look alike by chance, so the file, the name or the time must agree too."""
    if row["source"] == launch.source or launch.labels.run in (row["run"], row["given_name"]):
        return True
    summary = json.loads(row["summary"])
    ends = [job.ended_at for job in launch.jobs if job.ended_at]
    if launch.labels.run != UNKNOWN or not (ends and summary["started_at"]):
        return False
    return bool(summary["started_at"] - 1 <= max(ends) <= summary["ended_at"] + 1)


def run_that_was(db: sqlite3.Connection, launch: Launch) -> int | None:
    """The pruned run that held all of a file's jobs."""
    for run, held in holders(db, launch.jobs).items():
        alike = [job for job in launch.jobs if held.get(_mark(job)) == (job.status == "cached")]
        is_engines = any(job.status != "cached" and (job.fingerprint or "~")[0] != "~" for job in alike)
        row = runs.row_of(db, run)
        if len(alike) == len(launch.jobs) and (is_engines or _is_of(row, launch)):
            return run
        if is_engines:
            cause = f"has more jobs than the pruned run {excerpt(row['run'])}. Delete that run, and import it again"
            raise InputError(launch.source, cause)
    return None
