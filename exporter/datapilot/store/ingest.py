"""Put live reports into the ledger. Delivering one twice, late or out of order changes nothing."""

import sqlite3
from collections.abc import Iterable

from datapilot.records import Daemon, FileSet, Job, Labels, Report, Run
from datapilot.store import daemons, jobs, runs, slurm
from datapilot.store.ledger import add_to_counter
from datapilot.store.run_lookup import run_for
from datapilot.store.settle import link_overlap


def store_reports(db: sqlite3.Connection, reports: Iterable[Report], heard_at: float) -> None:
    """Store reports that were sent at `heard_at`, by this host's clock."""
    found: dict[tuple[Labels, str | None], int] = {}
    allocations = slurm.Changes(db, heard_at)
    count = 0
    for arrived in reports:
        count += 1
        if allocations.take_account(arrived):
            continue
        report = slurm.marked(arrived)
        key = (report.labels, report.run_id)
        if (run := allocations.run_holding(report) or found.get(key)) is None:
            run = run_for(db, report, heard_at)
        if found.get(key) != run:
            found[key] = run
            db.execute(
                "UPDATE runs SET unsettled = 1, heard_at = max(ifnull(heard_at, 0), ?) WHERE id = ?",
                (heard_at, run),
            )
        if _store(db, run, report, heard_at) and isinstance(report.record, Job):
            allocations.note_jobs(run, [report.record])
    allocations.reconcile()
    add_to_counter(db, "records_taken", count)


def _store(db: sqlite3.Connection, run: int, report: Report, heard_at: float) -> bool:
    """Say whether a job changed."""
    match record := report.record:
        case Job():
            return _store_job(db, run, record, report, heard_at)
        case Run():
            if runs.state(db, run, record) and report.lost_after is not None:
                runs.update(db, run, process=report.process, lost_after=report.lost_after)
        case Daemon():
            daemons.save(db, run, record)
        case FileSet():
            db.execute(
                """
                INSERT INTO file_sets VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
                SET (taken_at, size_bytes, files, complete)
                    = (excluded.taken_at, excluded.size_bytes, excluded.files, excluded.complete)
                WHERE excluded.taken_at > taken_at
                """,
                (run, *record),
            )
    return False


def _store_job(db: sqlite3.Connection, run: int, job: Job, report: Report, heard_at: float) -> bool:
    stored = next(map(slurm.as_reported, jobs.select(db, run, "id = ?", (job.id,))), None)
    if stored is not None and (job := jobs.merged(stored, job)) == stored:
        return False
    jobs.save(db, run, [job])
    if stored is None and job.fingerprint and job.submitted_at and job.status != "cached":
        _link_runs_that_hold(db, run, job)
    # An ended job keeps the time at which its end was first heard: alerts count from then.
    if stored is None or stored.status != job.status or job.status in ("pending", "running"):
        db.execute(
            "UPDATE jobs SET process = ?, heard_at = ?, lost_after = ? WHERE run = ? AND id = ?",
            (report.process, heard_at, report.lost_after, run, job.id),
        )
    return True


def _link_runs_that_hold(db: sqlite3.Connection, run: int, job: Job) -> None:
    """A launch that reached the ledger by two ways, as two runs, must count once in the means."""
    query = """
        SELECT run FROM jobs WHERE fingerprint = ? AND id = ? AND name = ? AND run != ? AND status != 'cached'
        AND CAST(round(abs(submitted_at - ?) * 1000) AS INTEGER) % 900000 = 0
    """
    for (other,) in db.execute(query, (job.fingerprint, job.id, job.name, run, job.submitted_at)).fetchall():
        link_overlap(db, run, other)
