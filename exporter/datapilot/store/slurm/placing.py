"""Which run a Slurm job counts in."""

import json
import sqlite3
from typing import NamedTuple

from datapilot.model.labels import MAX_LABEL_LENGTH, UNKNOWN, checked_label
from datapilot.model.records import Job, Labels, Report
from datapilot.model.slurm import identity_of, key_of, own_run_name
from datapilot.store import jobs, runs, stated_totals, totals_matching
from datapilot.store.run_lookup import run_for
from datapilot.store.slurm import accounts
from datapilot.store.slurm.combining import (
    WIDEST_ZONE_GAP_SECONDS,
    could_share_cluster,
    is_requeue,
    is_same_attempt,
    is_zone_gap,
)
from datapilot.store.slurm.commands import CLOCK_SLACK_SECONDS, LONGEST_SILENCE_SECONDS

NEXTFLOW_PREFIX = "nf-"
"""How Nextflow begins the name of every job that it submits."""


class Tasks(NamedTuple):
    """An engine's own records in a run."""

    first_began: float | None
    last_ended: float | None


def run_to_join(db: sqlite3.Connection, job: Job, labels: Labels, heard_at: float) -> int:
    if labels.run != UNKNOWN:
        return run_for(db, Report(labels, job), heard_at)
    name = own_run_name(key_of(job))
    for (run,) in db.execute("SELECT id FROM runs WHERE given_name = ? ORDER BY id DESC", (name,)).fetchall():
        if _holds_relatives(db, run, job):
            return int(run)
    return runs.create(db, labels._replace(run=name), given_name=name)


def _holds_relatives(db: sqlite3.Connection, run: int, job: Job) -> bool:
    """Other tasks of its array, or other attempts. Another cluster's job may have the same id."""
    if (first := accounts.first_in(db, run)) is None:
        if stated_totals.stand_in(db, run) is not None:
            return totals_matching.is_during(runs.row_of(db, run), job)
        wrapped = jobs.select(db, run, "1 LIMIT 1", timelines=False)
        return all(could_share_cluster(job, other) and _began_after_submission(other, job) for other in wrapped)
    others = [first.job, *(account.job for account in accounts.of_job(db, key_of(job)) if account.run == run)]
    return could_share_cluster(job, first.job) and any(_are_related(other, job) for other in others)


def _began_after_submission(command: Job, job: Job) -> bool:
    if command.started_at is None or job.submitted_at is None:
        return True
    return -CLOCK_SLACK_SECONDS <= command.started_at - job.submitted_at <= LONGEST_SILENCE_SECONDS


def _are_related(one: Job, other: Job) -> bool:
    if key_of(one) == key_of(other):
        return is_same_attempt(one, other) or is_requeue(one, other) or is_requeue(other, one)
    # An array's tasks are submitted together, and a requeue gives one a new time.
    if not one.submitted_at or not other.submitted_at or max(one.attempt or 1, other.attempt or 1) > 1:
        return True
    return is_zone_gap(one.submitted_at - other.submitted_at)


def _is_unnamed(row: sqlite3.Row, job: Job) -> bool:
    """Whether the run is the one that the job got because nobody named another."""
    name = own_run_name(key_of(job))
    return row["run_id"] is None and row["given_name"] == name and str(row["run"]).startswith(name)


def name_pipeline(db: sqlite3.Connection, run: int, job: Job) -> None:
    """Jobs that name no run are averaged with those of the same name, and not with every other job."""
    row = runs.row_of(db, run)
    step = checked_label("pipeline", job.step[:MAX_LABEL_LENGTH])
    wanted = json.loads(row["given_labels"]).get("pipeline", step)
    # Output in columns cuts a name, and marks that with a plus sign.
    is_derived = row["pipeline"] in (UNKNOWN, step, f"{step[: len(row['pipeline']) - 1]}+")
    if _is_unnamed(row, job) and is_derived and row["pipeline"] != wanted:
        runs.update(db, run, pipeline=wanted)


def run_of_task(db: sqlite3.Connection, job: Job, preferred: int) -> int | None:
    """The run that holds the Nextflow task in whose folder the job ran."""
    if (task := identity_of(job).get("nextflow_task")) is None:
        return None
    # A hash has only 32 bits, so the day must agree as well.
    row = db.execute(
        """
        SELECT run FROM jobs WHERE fingerprint = ? AND ifnull(abs(submitted_at - ?), 0) <= ?
        ORDER BY run = ? DESC, status = 'cached', run
        """,
        (task, job.submitted_at, WIDEST_ZONE_GAP_SECONDS, preferred),
    ).fetchone()
    return None if row is None else int(row[0])


def tasks_in(db: sqlite3.Connection, run: int) -> Tasks | None:
    count, *times = db.execute(
        f"""
        SELECT count(*), min(iif(status = 'cached', NULL, coalesce(submitted_at, started_at))), max(ended_at)
        FROM jobs WHERE run = ? AND fingerprint IS NOT NULL AND {stated_totals.IS_SINGLE_JOB}
        """,
        (run,),
    ).fetchone()
    return Tasks(*times) if count else None


def stand_for(tasks: Tasks, job: Job) -> bool:
    """Whether the job is one of the engine's tasks, or the one in which the engine itself ran."""
    if job.step.startswith(NEXTFLOW_PREFIX):
        return True
    if not (job.started_at and tasks.first_began) or job.started_at > tasks.first_began + CLOCK_SLACK_SECONDS:
        return False
    return job.ended_at is None or job.ended_at >= (tasks.last_ended or 0) - CLOCK_SLACK_SECONDS


def dissolve_if_empty(db: sqlite3.Connection, run: int, heir: int) -> None:
    """Remove a run whose jobs have all moved to `heir`."""
    row = db.execute(
        """
        SELECT * FROM runs WHERE id = :run AND run_id IS NULL AND launch IS NULL
        AND NOT EXISTS (SELECT 1 FROM jobs WHERE run = :run)
        AND NOT EXISTS (SELECT 1 FROM slurm_accounts WHERE run = :run)
        AND NOT EXISTS (SELECT 1 FROM file_sets WHERE run = :run)
        """,
        {"run": run},
    ).fetchone()
    if row is None:
        return
    db.execute("UPDATE OR IGNORE daemons SET run = ? WHERE run = ?", (heir, run))
    runs.delete(db, run)
    # It may have kept the heir from getting its name.
    db.execute(
        "UPDATE runs SET run = given_name, unsettled = 1 WHERE id = ? AND given_name = ? AND run GLOB '*-[0-9]*'",
        (heir, row["run"]),
    )
