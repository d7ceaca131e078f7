"""Put live reports into the ledger. Delivering one twice, late or out of order changes nothing."""

import json
import sqlite3
from collections.abc import Iterable

from datapilot.model.records import OPEN_JOB_STATUSES, Daemon, FileSet, Job, Labels, Report, Run
from datapilot.store import daemons, jobs, runs, slurm
from datapilot.store.ledger import add_to_counter
from datapilot.store.run_lookup import run_for
from datapilot.store.settle import link_overlap


def store_reports(db: sqlite3.Connection, reports: Iterable[Report], heard_at: float) -> None:
    """Store reports that were sent at `heard_at`, by this host's clock."""
    found: dict[tuple[Labels, str | None], int] = {}
    allocations = slurm.Changes(db, heard_at)
    batch, count = _JobBatch(db, heard_at, allocations), 0
    for arrived in reports:
        count += 1
        # Finding a run, and placing a Slurm job, look at the jobs that came before.
        is_slurms = isinstance(arrived.record, Job) and "slurm" in (arrived.record.details or ())
        if is_slurms or (arrived.labels, arrived.run_id) not in found:
            batch.flush()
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
        if isinstance(report.record, Job):
            batch.add(run, report.record, report)
        else:
            _store(db, run, report)
    batch.flush()
    allocations.reconcile()
    add_to_counter(db, "records_taken", count)


def _store(db: sqlite3.Connection, run: int, report: Report) -> None:
    match record := report.record:
        case Run():
            if report.process is not None:
                runs.overrule_labels(db, run, report.labels)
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


class _JobBatch:
    """Jobs that wait to be stored together, which is several times faster than one by one."""

    def __init__(self, db: sqlite3.Connection, heard_at: float, allocations: slurm.Changes) -> None:
        self._db, self._heard_at, self._allocations = db, heard_at, allocations
        self._waiting: dict[int, dict[str, tuple[Job, Report]]] = {}

    def add(self, run: int, job: Job, report: Report) -> None:
        if job.id in self._waiting.get(run, ()):
            self.flush()
        self._waiting.setdefault(run, {})[job.id] = (job, report)

    def flush(self) -> None:
        for run, arrivals in self._waiting.items():
            self._store(run, arrivals)
        self._waiting = {}

    def _store(self, run: int, arrivals: dict[str, tuple[Job, Report]]) -> None:
        known = jobs.select(self._db, run, "id IN (SELECT value FROM json_each(?))", (json.dumps(list(arrivals)),))
        before = {job.id: slurm.as_reported(job) for job in known}
        changed, heard = [], []
        for arrived, report in arrivals.values():
            stored = before.get(arrived.id)
            if (job := jobs.merged(stored, arrived) if stored else arrived) == stored:
                continue
            changed.append(job)
            if stored is None and job.fingerprint and job.submitted_at and job.status != "cached":
                _link_runs_that_hold(self._db, run, job)
            # An ended job keeps the time at which its end was first heard: alerts count from then.
            if stored is None or stored.status != job.status or job.status in OPEN_JOB_STATUSES:
                heard.append((report.process, self._heard_at, report.lost_after, run, job.id))
        jobs.save(self._db, run, changed)
        self._db.executemany(
            "UPDATE jobs SET process = ?, heard_at = ?, lost_after = ? WHERE run = ? AND id = ?", heard
        )
        self._allocations.note_jobs(run, changed)


def _link_runs_that_hold(db: sqlite3.Connection, run: int, job: Job) -> None:
    """A launch that reached the ledger by two ways, as two runs, must count once in the means."""
    query = """
        SELECT run FROM jobs WHERE fingerprint = ? AND id = ? AND name = ? AND run != ? AND status != 'cached'
        AND CAST(round(abs(submitted_at - ?) * 1000) AS INTEGER) % 900000 = 0
    """
    for (other,) in db.execute(query, (job.fingerprint, job.id, job.name, run, job.submitted_at)).fetchall():
        link_overlap(db, run, other)
