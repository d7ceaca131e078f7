"""The commands that `datapilot job` measured inside an allocation."""

import math
import sqlite3
from collections.abc import Sequence
from typing import NamedTuple

from datapilot.model.records import Job, Report
from datapilot.model.slurm import identity_of, key_of, own_run_name
from datapilot.store import jobs
from datapilot.store.slurm.combining import UNFINISHED, could_share_cluster, is_zone_gap, shifted

CLOCK_SLACK_SECONDS = 5
"""Slurm's times are whole seconds, by the controller's clock."""
LONGEST_SILENCE_SECONDS = 30 * 24 * 3600
"""How long a job may have gone on after it was last seen running."""


class Command(NamedTuple):
    """A wrapped job, where and as it is stored."""

    run: int
    job: Job


def marked(report: Report) -> Report:
    """Note on a wrapped command that it named no run, and so follows its job into whichever that names."""
    if not (isinstance(job := report.record, Job) and (identity := identity_of(job))):
        return report
    if report.run_id is not None or report.labels.run != own_run_name(key_of(job)):
        return report
    details = {**(job.details or {}), "slurm": {**identity, "names_no_run": True}}
    return report._replace(record=job._replace(details=details))


def with_id(db: sqlite3.Connection, key: str, job_id: str | None = None) -> list[Command]:
    """The wrapped commands that name this Slurm job, or only the one with `job_id`."""
    condition = f"""
        details IS NOT NULL AND json_extract(details, '$.slurm.{"array_task" if "_" in key else "job"}') = :key
        AND json_extract(details, '$.slurm.seen_by') IS NULL AND ifnull(id = :id, 1)
    """
    rows = db.execute(f"SELECT run, id FROM jobs WHERE {condition}", {"key": key, "id": job_id}).fetchall()
    return [Command(run, job) for run, found in rows for job in jobs.select(db, run, "id = ?", (found,))]


def by_attempt(commands: Sequence[Command], attempts: Sequence[Job]) -> list[list[Command]]:
    """Each command belongs to the last attempt that was running when it began."""
    placed: list[list[Command]] = [[] for _ in attempts]
    attempts = [in_zone_of(commands, attempt) for attempt in attempts]
    for command in commands:
        holding = [position for position, attempt in enumerate(attempts) if _holds(attempt, command.job)]
        if holding:
            placed[holding[-1]].append(command)
    return placed


def in_zone_of(commands: Sequence[Command], attempt: Job) -> Job:
    """The first wrapped command got its times from Slurm too, but in Unix seconds."""
    if identity_of(attempt).get("zoneless") and attempt.started_at:
        gaps = [c.job.started_at - attempt.started_at for c in commands if c.job.started_at]
        return shifted(attempt, min(filter(is_zone_gap, gaps), key=abs, default=0))
    return attempt


def _holds(attempt: Job, command: Job) -> bool:
    # A job that an array's task submits inherits that task's variables, though not its number.
    number = identity_of(attempt).get("job")
    if not could_share_cluster(attempt, command) or number not in (None, identity_of(command).get("job")):
        return False
    opened, began = attempt.started_at or attempt.submitted_at, command.started_at
    if opened is None or began is None:
        return True
    closed = attempt.ended_at or opened + attempt.measures.get("work_seconds", 0) + LONGEST_SILENCE_SECONDS
    return opened - CLOCK_SLACK_SECONDS <= began <= closed + CLOCK_SLACK_SECONDS


def as_reported(job: Job) -> Job:
    """The job without Slurm's correction, so that later reports of its wrapper merge as if there were none."""
    identity = dict(identity_of(job))
    reported = identity.pop("reported", {})
    if reported.get("status") not in (*UNFINISHED, "failed") or not job.details:
        return job
    identity.pop("state", None)
    exit_code, ended_at = reported.get("exit_code"), reported.get("ended_at")
    # A correction only ever fills these two in.
    return job._replace(
        status=reported["status"],
        exit_code=None if exit_code is None else job.exit_code,
        ended_at=None if ended_at is None else job.ended_at,
        on_failure=None,
        details={**job.details, "slurm": identity},
    )


def corrected(stored: Job, attempt: Job) -> Job:
    """A command that went down with its allocation gets the allocation's outcome.

    One that was killed in a job that then completed stays lost: its figures stop short of its end.
    """
    job = as_reported(stored)
    went_down = job.status in UNFINISHED or (
        job.status == "failed" and (job.ended_at or 0) >= (attempt.ended_at or math.inf) - CLOCK_SLACK_SECONDS
    )
    if attempt.status not in ("failed", "aborted") or not went_down:
        return job
    reported = {"status": job.status, "exit_code": job.exit_code, "ended_at": job.ended_at}
    identity = {**identity_of(job), "state": identity_of(attempt).get("state"), "reported": reported}
    return job._replace(
        status=attempt.status,
        exit_code=attempt.exit_code if job.exit_code is None else job.exit_code,
        ended_at=job.ended_at or attempt.ended_at,
        on_failure=attempt.on_failure,
        details={**(job.details or {}), "slurm": identity},
    )
