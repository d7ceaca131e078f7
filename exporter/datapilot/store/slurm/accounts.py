"""The table of accounts."""

import json
import sqlite3
from enum import IntEnum
from typing import NamedTuple

from datapilot.model.records import Job, Labels
from datapilot.model.slurm import identity_of, key_of


class Claim(IntEnum):
    """Who named the run. The highest stands, except that a wrapper's own choice beats them all."""

    NOBODY = 0
    COMMENT_OR_AGENT = 1
    IMPORT = 2


class Account(NamedTuple):
    """What one source says of one attempt of a job."""

    id: int | None
    run: int
    """Where the job counts."""
    job: Job
    labels: Labels
    claim: int
    process: str | None = None
    heard_at: float | None = None
    lost_after: float | None = None

    @property
    def seen_by(self) -> str:
        return str(identity_of(self.job)["seen_by"])


def _account_from(row: sqlite3.Row) -> Account:
    job, labels = Job(**json.loads(row["record"])), Labels(*json.loads(row["labels"]))
    return Account(row["id"], row["run"], job, labels, row["claim"], row["process"], row["heard_at"], row["lost_after"])


def of_job(db: sqlite3.Connection, key: str) -> list[Account]:
    """Of every attempt, and of any other cluster's job with that id."""
    return list(map(_account_from, db.execute("SELECT * FROM slurm_accounts WHERE job = ? ORDER BY id", (key,))))


def first_in(db: sqlite3.Connection, run: int) -> Account | None:
    row = db.execute("SELECT * FROM slurm_accounts WHERE run = ? LIMIT 1", (run,)).fetchone()
    return None if row is None else _account_from(row)


def save(db: sqlite3.Connection, account: Account) -> None:
    job = account.job
    record = json.dumps(job._asdict(), separators=(",", ":"))
    found_by = (account.id, account.run, key_of(job), identity_of(job).get("nextflow_task"))
    db.execute(
        "INSERT OR REPLACE INTO slurm_accounts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*found_by, json.dumps(account.labels), account.claim, record, *account[-3:]),
    )
