"""Recognise a launch that the ledger already holds: by its jobs, never by its file's name."""

import json
import os
import sqlite3

from datapilot.records import OPEN_JOB_STATUSES, Job, Launch, Quality
from datapilot.store import jobs, runs

PROBES = 16
"""Jobs looked up from each end of a file. A grown or cut copy of it shares some of these."""
ZONE_STEP_SECONDS = 900
"""Every time zone is a multiple of this from UTC."""

Pairs = list[tuple[Job | None, Job]]
"""Each job of a file, after its twin in the ledger."""


def runs_holding(db: sqlite3.Connection, launch: Launch) -> dict[int, Pairs]:
    """The runs that are this launch, each with its jobs paired to the file's."""
    found = {}
    for run in _candidates(db, launch):
        stored_launch = runs.row_of(db, run)["launch"]
        if stored_launch and launch.run.launch and stored_launch != launch.run.launch:
            continue
        stored = jobs.select(db, run)
        pairs = paired(stored, launch)
        if (stored_launch and stored_launch == launch.run.launch) or _is_same_launch(stored, pairs, launch):
            found[run] = pairs
    return found


def _candidates(db: sqlite3.Connection, launch: Launch) -> list[int]:
    probes = [job.fingerprint for job in (*launch.jobs[:PROBES], *launch.jobs[-PROBES:])]
    rows = db.execute(
        """
        SELECT run FROM jobs WHERE fingerprint IN (SELECT value FROM json_each(?))
        UNION SELECT id FROM runs WHERE launch = ?
        """,
        (json.dumps(probes), launch.run.launch),
    ).fetchall()
    # A trace without hashes shares no fingerprint with its report, which usually lies beside it.
    if launch.run.launch or not all(map(_is_engine_hash, probes)):
        folder = os.path.dirname(launch.source) + os.sep
        rows += db.execute(
            """
            SELECT id FROM runs WHERE substr(source, 1, length(:folder)) = :folder AND iif(:from_report,
                launch IS NULL AND (SELECT fingerprint FROM jobs WHERE run = runs.id) LIKE '~%', launch NOT NULL)
            """,
            {"folder": folder, "from_report": bool(launch.run.launch)},
        ).fetchall()
    return sorted({row[0] for row in rows})


def _is_engine_hash(fingerprint: str | None) -> bool:
    return fingerprint is not None and not fingerprint.startswith("~")


def paired(stored: list[Job], launch: Launch) -> Pairs:
    """Give each arriving job its stored twin, by the most exact key that both sides have."""
    unclaimed = {job.id: job for job in stored}
    by_key: dict[tuple[str, str | None], list[Job]] = {}
    for job in stored:
        for key in (("fingerprint", job.fingerprint), ("task", job.task_id), ("name", job.name)):
            by_key.setdefault(key, []).append(job)

    def twin_of(job: Job) -> Job | None:
        for key in (("fingerprint", job.fingerprint), ("task", job.task_id), ("name", job.name)):
            for other in by_key.get(key, ())[:PROBES] if key[1] else ():
                if other.id in unclaimed and _may_be_twins(other, job, key[0]):
                    return unclaimed.pop(other.id)
        return None

    exact = [unclaimed.pop(job.id, None) for job in launch.jobs]
    return [(twin or twin_of(job), job) for twin, job in zip(exact, launch.jobs, strict=True)]


def _may_be_twins(stored: Job, arrived: Job, shared_key: str) -> bool:
    if stored.task_id and arrived.task_id and stored.task_id != arrived.task_id:
        return False
    if _is_engine_hash(stored.fingerprint) and _is_engine_hash(arrived.fingerprint):
        return stored.fingerprint == arrived.fingerprint
    return shared_key != "name" or (stored.quality != Quality.MEASURED and _agree(stored, arrived))


def _is_same_launch(stored: list[Job], pairs: Pairs, launch: Launch) -> bool:
    shared = [(twin, job) for twin, job in pairs if twin is not None]
    if not shared or not all(_agree(twin, job, ignore_caching=launch.fragment) for twin, job in shared):
        return False
    # Only one launch ever ran a given hash. Otherwise one side must hold all of the other.
    return len(shared) in (len(stored), len(pairs)) or any(
        twin.status != "cached" and _is_engine_hash(twin.fingerprint) and _is_engine_hash(job.fingerprint)
        for twin, job in shared
    )


def _agree(stored: Job, arrived: Job, *, ignore_caching: bool = False) -> bool:
    """An ended job's record never changes, so two that differ are of two launches."""
    if stored.status in (*OPEN_JOB_STATUSES, "lost") or Quality.DOUBTFUL in (stored.quality, arrived.quality):
        return True
    if (stored.status == "cached") != (arrived.status == "cached") and not ignore_caching:
        return False
    if stored.submitted_at and arrived.submitted_at:
        apart = abs(stored.submitted_at - arrived.submitted_at)
        # Only times in human units lack a zone, and zones lie within 26 hours of each other.
        if Quality.ROUNDED in (stored.quality, arrived.quality) and apart <= 26 * 3600:
            apart = abs(apart - round(apart / ZONE_STEP_SECONDS) * ZONE_STEP_SECONDS)
        if apart > 0.002:
            return False
    rounded = stored.quality != arrived.quality
    for column, rounding in (("work_seconds", 1.0), ("full_seconds", 1.0)):
        mine, theirs = stored.measures.get(column), arrived.measures.get(column)
        if mine is not None and theirs is not None and abs(mine - theirs) > (rounding if rounded else 0.002):
            return False
    return True
