"""Slurm jobs that reached the ledger in an exported table or a crate, and so have no accounts."""

import sqlite3
from collections.abc import Sequence

from datapilot.model.labels import UNKNOWN
from datapilot.model.records import Job, Labels
from datapilot.model.slurm import AGENT, SACCT, identity_of, key_of, own_run_name
from datapilot.store import runs, stated_totals, totals_matching
from datapilot.store.slurm import accounts
from datapilot.store.slurm.accounts import Account, Claim
from datapilot.store.slurm.combining import attempts_from, is_same_attempt


def adopt(db: sqlite3.Connection, rows: dict[tuple[int, str], Job], known: Sequence[Account]) -> bool:
    """Make an account of each row that has none, so that later ones add to it where it is. Say whether any was."""
    told = [account.job for account in known]
    for (run, _), job in sorted(rows.items()):
        if any(other.id == job.id or is_same_attempt(other, job) for other in told):
            continue
        told.append(job)
        # A sum over several nodes cannot be taken apart, and only sacct's account is of the whole job.
        first = str(identity_of(job)["seen_by"]).partition(", ")[0]
        identity = {**identity_of(job), "seen_by": first if first.startswith(AGENT) else SACCT}
        name = runs.row_of(db, run)["run"]
        if is_own_name(name, job):
            runs.update(db, run, given_name=own_run_name(key_of(job)))
            name = UNKNOWN
        claim = Claim.NOBODY if name == UNKNOWN else Claim.IMPORT
        accounts.save(db, Account(None, run, job._replace(details={"slurm": identity}), Labels(name), claim))
    return len(told) > len(known)


def is_own_name(name: str, job: Job) -> bool:
    """Such as slurm-4, or slurm-4-2 where another cluster's job had taken that."""
    stem, _, number = name.rpartition("-")
    return own_run_name(key_of(job)) in (name, stem if number.isdecimal() else None)


def replace_totals(db: sqlite3.Connection, run: int) -> list[str]:
    """Once the accounts in a run of totals tell as much as these, they replace them. Return the jobs' keys then."""
    stand_in = stated_totals.stand_in(db, run)
    # Wrapped commands and an engine's tasks stand for their Slurm jobs, also as totals.
    if stand_in is None or not ((stand_in.details or {}).get("first_job") or "slurm:").startswith("slurm:"):
        return []
    row = runs.row_of(db, run)
    keys = [key for (key,) in db.execute("SELECT DISTINCT job FROM slurm_accounts WHERE run = ?", (run,))]
    held = (attempts_from([account for account in accounts.of_job(db, key) if account.run == run]) for key in keys)
    during = [attempt.job for attempts in held for attempt in attempts if totals_matching.is_during(row, attempt.job)]
    return keys if during and totals_matching.give_way(db, run, during) else []


def is_in_totals(db: sqlite3.Connection, run: int, job: Job) -> bool:
    return stated_totals.stand_in(db, run) is not None and totals_matching.is_during(runs.row_of(db, run), job)
