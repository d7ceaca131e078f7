"""Recognise the real jobs of a run that came from a run table, and let them replace its totals."""

import json
import math
import sqlite3
from collections import Counter
from collections.abc import Sequence

from datapilot.model.records import Job, Launch, Quality
from datapilot.store import runs, stated_totals, steps
from datapilot.store.stated_totals import FINGERPRINT_PREFIX, fingerprint_of

WIDEST_ZONE_GAP_SECONDS = 26 * 3600
CLOCK_SLACK_SECONDS = 5
KEPT = (
    "The file did not replace its totals from a run table, which have more jobs or figures."
    " To take the file all the same, delete the run first."
)


def any_in(db: sqlite3.Connection) -> bool:
    query = f"SELECT 1 FROM jobs WHERE fingerprint GLOB '{FINGERPRINT_PREFIX}*'"
    return db.execute(query).fetchone() is not None


def runs_naming(db: sqlite3.Connection, arrived: Sequence[Job], started_at: float | None = None) -> list[int]:
    """The runs of totals whose table named one of these jobs, or else none but the same start."""
    if not any_in(db):
        return []
    marks = [*(fingerprint_of(job.id, None) for job in arrived), fingerprint_of(None, started_at)]
    query = "SELECT run FROM jobs WHERE fingerprint IN (SELECT value FROM json_each(?)) ORDER BY run"
    return [run for (run,) in db.execute(query, (json.dumps(marks),))]


def runs_of(db: sqlite3.Connection, launch: Launch) -> list[int]:
    """The runs of totals that are this launch."""
    if not any_in(db):
        return []
    fresh = [job for job in launch.jobs if job.status != "cached"]
    began = launch.run.started_at or min(filter(None, (j.submitted_at or j.started_at for j in fresh)), default=None)
    return [run for run in runs_naming(db, launch.jobs, began) if _is_same(db, run, launch.jobs, fresh)]


def _is_same(db: sqlite3.Connection, run: int, arrived: Sequence[Job], fresh: Sequence[Job]) -> bool:
    """One job proves little: a resumed launch repeats it, and a trace without hashes can match it by chance."""
    stand_in, row = stated_totals.stand_in(db, run), runs.row_of(db, run)
    if stand_in is None or not stand_in.details or not all(is_during(row, job) for job in fresh[:1]):
        return False
    counts, first = stand_in.details["jobs_by_status"], stand_in.details["first_job"]
    # Only one launch ever ran a given hash.
    has_run_it = any(job.id == first and not (job.fingerprint or "~").startswith("~") for job in fresh)
    if has_run_it and counts.get("cached", 0) == len(arrived) - len(fresh):
        return True
    totals = steps.combine(job.measures for job in arrived)
    shared = totals.keys() & stand_in.measures.keys()
    agree = all(math.isclose(totals[column], stand_in.measures[column], rel_tol=0.005) for column in shared)
    return bool(shared) and agree and counts == Counter(job.status for job in arrived)


def is_during(run: sqlite3.Row, job: Job) -> bool:
    """Whether the job began within the run, where both have times. Times in human units may lack a zone."""
    if not (moment := job.submitted_at or job.started_at) or not run["stated_start"]:
        return True
    slack = WIDEST_ZONE_GAP_SECONDS if job.quality <= Quality.ROUNDED else CLOCK_SLACK_SECONDS
    return bool(run["stated_start"] - slack <= moment <= (run["stated_end"] or math.inf) + slack)


def give_way(db: sqlite3.Connection, run: int, arrived: Sequence[Job]) -> bool:
    """Remove the run's totals if these jobs hold all that they do, and say whether that was so."""
    if (stand_in := stated_totals.stand_in(db, run)) is None:
        return True
    stated_jobs = sum((stand_in.details or {}).get("jobs_by_status", {}).values())
    was_over = runs.row_of(db, run)["stated_status"] not in ("running", "lost")
    known = set().union(*(job.measures for job in arrived))
    if len(arrived) < stated_jobs or (was_over and not known >= stand_in.measures.keys()):
        return False
    stated_totals.remove_stand_in(db, run)
    if not was_over or len(arrived) > stated_jobs:
        # The run went on after the table was written.
        runs.update(db, run, stated_status=None, stated_end=None)
    return True
