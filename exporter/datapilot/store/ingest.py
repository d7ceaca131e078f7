"""Put live reports into the ledger. Delivering one twice, late or out of order changes nothing."""

import json
import sqlite3
from collections.abc import Iterable

from datapilot.records import Daemon, FileSet, Job, Labels, Report, Run
from datapilot.store import daemons, jobs, runs
from datapilot.store.ledger import add_to_counter
from datapilot.store.settle import link_overlap

ADOPTION_SECONDS = 600
"""How long jobs that only know a run's name may arrive ahead of that run's own first record."""


def store_reports(db: sqlite3.Connection, reports: Iterable[Report], heard_at: float) -> None:
    """Store reports that were sent at `heard_at`, by this host's clock."""
    found: dict[tuple[Labels, str | None], int] = {}
    count = 0
    for report in reports:
        if (run := found.get(key := (report.labels, report.run_id))) is None:
            run = found[key] = _run_for(db, report, heard_at)
            db.execute(
                "UPDATE runs SET unsettled = 1, heard_at = max(ifnull(heard_at, 0), ?) WHERE id = ?",
                (heard_at, run),
            )
        _store(db, run, report, heard_at)
        count += 1
    add_to_counter(db, "records_taken", count)


def _store(db: sqlite3.Connection, run: int, report: Report, heard_at: float) -> None:
    match record := report.record:
        case Job():
            _store_job(db, run, record, report, heard_at)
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


def _store_job(db: sqlite3.Connection, run: int, job: Job, report: Report, heard_at: float) -> None:
    stored = next(iter(jobs.select(db, run, "id = ?", (job.id,))), None)
    if stored is not None and (job := jobs.merged(stored, job)) == stored:
        return
    jobs.save(db, run, [job])
    if stored is None and job.fingerprint and job.submitted_at and job.status != "cached":
        _link_runs_that_hold(db, run, job)
    # An ended job keeps the time at which its end was first heard: alerts count from then.
    if stored is None or stored.status != job.status or job.status in ("pending", "running"):
        db.execute(
            "UPDATE jobs SET process = ?, heard_at = ?, lost_after = ? WHERE run = ? AND id = ?",
            (report.process, heard_at, report.lost_after, run, job.id),
        )


def _link_runs_that_hold(db: sqlite3.Connection, run: int, job: Job) -> None:
    """A launch that reached the ledger by two ways, as two runs, must count once in the means."""
    query = """
        SELECT run FROM jobs WHERE fingerprint = ? AND id = ? AND name = ? AND run != ? AND status != 'cached'
        AND CAST(round(abs(submitted_at - ?) * 1000) AS INTEGER) % 900000 = 0
    """
    for (other,) in db.execute(query, (job.fingerprint, job.id, job.name, run, job.submitted_at)).fetchall():
        link_overlap(db, run, other)


def _run_for(db: sqlite3.Connection, report: Report, heard_at: float) -> int:
    labels, run_id = report.labels, report.run_id
    # A weblog's id is its launch, whose report may have been imported already.
    row = db.execute("SELECT * FROM runs WHERE run_id = :id OR launch = :id ORDER BY id", {"id": run_id}).fetchone()
    if row is None and (row := _namesake(db, report, heard_at)) is not None and run_id is not None:
        runs.update(db, row["id"], run_id=run_id)
    if row is None:
        return runs.create(db, labels, run_id=run_id, given_name=labels.run)
    runs.fill_unknown_labels(db, row, labels)
    return int(row["id"])


def _namesake(db: sqlite3.Connection, report: Report, heard_at: float) -> sqlite3.Row | None:
    """The run of this name that the report belongs to. One that ran elsewhere is another run."""
    condition = "1" if report.run_id is None else "run_id IS NULL AND source IS NULL AND heard_at > :since"
    rows = db.execute(
        f"SELECT * FROM runs WHERE (given_name = :name OR run = :name) AND {condition} ORDER BY id DESC",
        {"name": report.labels.run, "since": heard_at - ADOPTION_SECONDS},
    )
    claimed = report.labels.known()
    del claimed["run"]
    fitting: list[sqlite3.Row] = []
    row: sqlite3.Row
    for row in rows:
        given = json.loads(row["given_labels"])
        if all(value in (given.get(name, value), row[name]) for name, value in claimed.items()):
            fitting.append(row)
    if isinstance(report.record, Job) and len(fitting) > 1:
        # A job stays in the run where it began, although a newer one now has the name.
        for row in fitting:
            if jobs.select(db, row["id"], "id = ?", (report.record.id,)):
                return row
    return fitting[0] if fitting else None
