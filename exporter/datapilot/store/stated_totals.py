"""Runs that came from a run table. All totals rest on jobs, so one job stands in for those of such a run."""

import math
import sqlite3
from typing import Any

from datapilot.model.records import ROLES, Daemon, Job, Launch
from datapilot.store import daemons, jobs, runs
from datapilot.store.stated import Stated
from datapilot.store.steps import OTHER_STEPS
from datapilot.store.summary import CAVEATS, RunSummary

STAND_IN = "(all jobs)"
IS_SINGLE_JOB = f"jobs.id != '{STAND_IN}'"
"""For whatever studies jobs one by one: a whole run's totals would pass for one enormous job."""
ALL_DAEMONS = "(all daemons)"
TOTALS_ONLY = f"Only its totals are known, as one job called {STAND_IN}. Import its job table for the single jobs."
FINGERPRINT_PREFIX = "~totals:"


def fingerprint_of(first_job: str | None, started_at: float | None) -> str | None:
    """Lets the run's real jobs find the stand-in through an index."""
    mark = first_job or (started_at and f"{started_at // 1:.0f}")
    return f"{FINGERPRINT_PREFIX}{mark}" if mark else None


def stand_in(db: sqlite3.Connection, run: int) -> Job | None:
    return next(iter(jobs.select(db, run, "id = ?", (STAND_IN,))), None)


def remove_stand_in(db: sqlite3.Connection, run: int) -> None:
    db.execute("DELETE FROM jobs WHERE run = ? AND id = ?", (run, STAND_IN))
    runs.update(db, run)


def has_totals(run: RunSummary, stated: Stated) -> bool:
    """A spreadsheet may have shortened a large figure to three digits."""
    return all(math.isclose(run.totals.get(c, math.nan), v, rel_tol=0.005) for c, v in (stated.totals or {}).items())


def describes(db: sqlite3.Connection, run: RunSummary, stated: Stated) -> bool:
    """Whether the row is of the run as it is now, and not as it once was."""
    counts = stated.jobs_by_status
    return has_totals(run, stated) and (not counts or counts == run.jobs_by_status or bool(stand_in(db, run.id)))


def store(db: sqlite3.Connection, run: int, launch: Launch, stated: Stated, *, is_new: bool) -> list[str]:
    """Keep the totals, unless the run has its real jobs."""
    for name in stated.same_jobs_as:
        if (other := runs.named(db, name)) is not None and other["id"] != run and is_new:
            db.executemany("INSERT OR IGNORE INTO overlaps VALUES (?, ?)", [(run, other["id"]), (other["id"], run)])
    stored = stand_in(db, run)
    if not (is_new or stored) or not (stated.totals or stated.jobs_by_status):
        return []
    details = {name: getattr(stated, name) for name in ("jobs_by_status", "retried_jobs", "caveats", "first_job")}
    details["caveats"] = [caveat for caveat in stated.caveats if caveat in CAVEATS and caveat != "counted_elsewhere"]
    job = Job(STAND_IN, STAND_IN, OTHER_STEPS, "completed", stated.totals or {}, details=details)
    job = job._replace(fingerprint=fingerprint_of(stated.first_job, launch.run.started_at))
    row = runs.row_of(db, run)
    is_corrected = row["source"] == launch.source and launch.run.status != "running"
    may_change = is_new or is_corrected or row["status"] in ("running", "lost")
    if job != stored and may_change:
        jobs.save(db, run, [job])
        runs.update(db, run)
    return [TOTALS_ONLY] if is_new else []


def restated(db: sqlite3.Connection, run: int, summary: dict[str, Any]) -> dict[str, Any]:
    """A run's summary, with the counts and caveats that its table stated in place of the stand-in's own."""
    job = stand_in(db, run)
    if job is None or not job.details or summary["jobs_by_status"] != {"completed": 1}:
        return summary
    caveats = [caveat for caveat in CAVEATS if caveat in (*job.details["caveats"], *summary["caveats"])]
    return summary | {name: job.details[name] for name in ("jobs_by_status", "retried_jobs")} | {"caveats": caveats}


def store_rclone_and_files(db: sqlite3.Connection, run: int, launch: Launch, stated: Stated) -> None:
    """Give the run those that it lacks. Earlier ones from a table yield to those of a later end."""
    moment = launch.run.ended_at or launch.run.started_at or 0
    changes_before = db.total_changes
    others = "SELECT 1 FROM daemons WHERE run = ? AND (node != ? OR last_at >= ?)"
    if stated.rclone and not db.execute(others, (run, ALL_DAEMONS, moment)).fetchone():
        began = launch.run.started_at or 0
        daemon = Daemon(str(run), ALL_DAEMONS, 0, began, moment, STAND_IN, ALL_DAEMONS, stated.rclone, owned=True)
        daemons.save(db, run, daemon)
    is_complete = "sizes_incomplete" not in stated.caveats
    for role in ROLES:
        sizes = (stated.files.get(f"{role}_bytes"), stated.files.get(f"{role}_files"))
        if sizes != (None, None):
            # Later than the daemon's reading, whose pending uploads are already in the caveat.
            row = (run, role, moment + 1, *sizes, is_complete)
            db.execute("INSERT OR IGNORE INTO file_sets VALUES (?, ?, ?, ?, ?, ?)", row)
    if db.total_changes > changes_before:
        runs.update(db, run)
