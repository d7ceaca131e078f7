"""Find the run that a report belongs to, or begin it."""

import json
import sqlite3

from datapilot.model.records import Job, Report, Run
from datapilot.store import jobs, pruning, runs

ADOPTION_SECONDS = 600
"""How long jobs that only know a run's name may arrive ahead of that run's own first record."""


def run_for(db: sqlite3.Connection, report: Report, heard_at: float) -> int:
    labels, run_id = report.labels, report.run_id
    # A weblog's id is its launch, whose report may have been imported already.
    row = db.execute("SELECT * FROM runs WHERE run_id = :id OR launch = :id ORDER BY id", {"id": run_id}).fetchone()
    if row is None and (row := _namesake(db, report, heard_at)) is not None and run_id is not None:
        runs.update(db, row["id"], run_id=run_id)
    if row is None:
        return runs.create(db, labels, run_id=run_id, given_name=labels.run)
    runs.fill_unknown_labels(db, row, labels)
    return int(row["id"])


def _may_join(db: sqlite3.Connection, report: Report, row: sqlite3.Row) -> bool:
    record = report.record
    if row["pruned"]:
        return isinstance(record, Job) and row["id"] in pruning.holders(db, [record])
    if report.run_id is not None and isinstance(record, Run) and record.started_at:
        # Jobs from before the run began are of an earlier run that had the name.
        earlier = "SELECT 1 FROM jobs WHERE run = ? AND started_at < ?"
        return db.execute(earlier, (row["id"], record.started_at)).fetchone() is None
    return True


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
            fitting += [row] if _may_join(db, report, row) else []
    if isinstance(report.record, Job) and len(fitting) > 1:
        # A job stays in the run where it began, although a newer one now has the name.
        for row in fitting:
            if jobs.select(db, row["id"], "id = ?", (report.record.id,)):
                return row
    return fitting[0] if fitting else None
