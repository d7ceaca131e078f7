"""Imported files: sacct's listings, and the traces of runs whose tasks were Slurm jobs."""

import json
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Literal, TypeVar

from datapilot.errors import InputError
from datapilot.model.labels import UNKNOWN
from datapilot.model.records import Job, Labels, Launch
from datapilot.model.slurm import LISTING_FORMAT, key_of
from datapilot.store import runs, stated_totals, totals_matching
from datapilot.store.ledger import add_to_counter
from datapilot.store.slurm import accounts, restored
from datapilot.store.slurm.accounts import Account, Claim
from datapilot.store.slurm.changes import IS_DERIVED, Changes, is_account
from datapilot.store.slurm.combining import is_same_attempt
from datapilot.store.slurm.placing import NEXTFLOW_PREFIX

Outcome = tuple[int, Literal["new", "updated", "unchanged"], tuple[str, ...]]
Stored = TypeVar("Stored", bound=Outcome)

OWN_RUNS = (
    "Jobs that name no run became a run each, or one for an array, and are compared with jobs of the same name."
    " To make one run of several, give them the comment run=NAME, or import them with --run."
)


def is_listing(launches: Sequence[Launch]) -> bool:
    return bool(launches) and all(launch.format == LISTING_FORMAT and launch.jobs for launch in launches)


def store_listing(db: sqlite3.Connection, launches: Sequence[Launch], flags: Labels) -> list[Outcome]:
    """For each launch: the run in which most of its jobs count, what changed, and notes."""
    if strange := next((launch for launch in launches if not all(map(is_account, launch.jobs))), None):
        raise InputError(strange.source, "holds jobs without a Slurm id")
    (last_run,) = db.execute("SELECT ifnull(max(id), 0) FROM runs").fetchone()
    changes = Changes(db, time.time())
    taken = [_add_launch(db, changes, launch, flags) for launch in launches]
    changes.reconcile()

    outcomes: list[Outcome] = []
    for launch, pairs in zip(launches, taken, strict=True):
        holders = Counter(_run_of(db, account) for _, account in pairs)
        run = holders.most_common(1)[0][0]
        notes = _notes_on_grouping(db, launches, launch, flags, holders)
        earlier = [before.labels if before else Labels() for before, _ in pairs]
        # Repeating an import must not undo `datapilot runs label`.
        fresh = {name: v for name, v in flags.known().items() if any(getattr(e, name) != v for e in earlier)}
        notes += _relabel(db, run, fresh)
        if stated_totals.stand_in(db, run) is not None:
            notes.append(totals_matching.KEPT)
        changed = sum(before != account for before, account in pairs)
        add_to_counter(db, "records_taken", changed)
        if run > last_run:
            runs.update(db, run, source=launch.source)
        outcomes.append((run, "new" if run > last_run else "updated" if changed else "unchanged", tuple(notes)))
    return outcomes


def runs_listed(db: sqlite3.Connection, launches: Sequence[Launch]) -> set[int | None]:
    """The runs in which these Slurm jobs count, and None if the ledger lacks any."""
    listed = (job for launch in launches for job in launch.jobs if is_account(job))
    return {next((account.run for account in _accounts_of(db, job)), None) for job in listed}


def _accounts_of(db: sqlite3.Connection, job: Job) -> list[Account]:
    return [account for account in accounts.of_job(db, key_of(job)) if is_same_attempt(account.job, job)]


def gather(db: sqlite3.Connection, launch: Launch, labels: Labels) -> None:
    """Where a table names the run of jobs that have only runs of their own here, they move into that one."""
    listed = [job for job in launch.jobs if is_account(job) and not restored.is_own_name(labels.run, job)]
    known = [account for job in listed for account in _accounts_of(db, job)]
    named = runs.named(db, labels.run)
    if labels.run == UNKNOWN or (named is not None and all(account.run != named["id"] for account in known)):
        return
    changes, run = Changes(db, time.time()), named["id"] if named else 0
    for account in known:
        if not account.claim and restored.is_own_name(runs.row_of(db, account.run)["run"], account.job):
            given = labels._replace(**account.labels.known())
            run = changes.add(account._replace(run=run, labels=given, claim=Claim.IMPORT))[1].run
    changes.reconcile()


def _add_launch(
    db: sqlite3.Connection, changes: Changes, launch: Launch, flags: Labels
) -> list[tuple[Account | None, Account]]:
    labels = launch.labels._replace(**flags.known())
    claim = Claim.IMPORT if flags.run != UNKNOWN else Claim.COMMENT_OR_AGENT if labels.run != UNKNOWN else Claim.NOBODY
    pairs, run = [], 0
    if claim and (named := runs.named(db, labels.run)) is not None:
        # A run that has some of these jobs is this one, even where the import corrects its labels.
        known = (account for job in launch.jobs for account in accounts.of_job(db, key_of(job)))
        run = named["id"] if any(account.run == named["id"] for account in known) else 0
    if not run and claim != Claim.IMPORT:
        run = next(iter(totals_matching.runs_naming(db, launch.jobs)), 0)
    for job in launch.jobs:
        before, account = changes.add(Account(None, run, job, labels, claim))
        pairs.append((before, account))
        if before is None:
            run = account.run
    return pairs


def _run_of(db: sqlite3.Connection, account: Account) -> int:
    stored = (other for other in accounts.of_job(db, key_of(account.job)) if other.seen_by == account.seen_by)
    return next(other.run for other in stored if is_same_attempt(other.job, account.job))


def _notes_on_grouping(
    db: sqlite3.Connection, launches: Sequence[Launch], launch: Launch, flags: Labels, holders: Counter[int]
) -> list[str]:
    rows = [runs.row_of(db, run) for run in holders]
    wanted = flags.run if flags.run != UNKNOWN else launch.labels.run
    if wanted == UNKNOWN:
        is_own = rows[0]["given_name"] == launch.suggested_name
        return [OWN_RUNS] if is_own and len(launches) > 1 else []
    if any(wanted not in (row["run"], row["given_name"]) for row in rows):
        return ["Jobs that a wrapper or a trace has put into another run count there, and only there."]
    if flags.run != UNKNOWN and len(launches) > 1:
        return ["Every job of the listing counts in this one run, as --run says. Check that they belong together."]
    return []


def _relabel(db: sqlite3.Connection, run: int, labels: dict[str, str]) -> list[str]:
    row = runs.row_of(db, run)
    if not (labels := {name: value for name, value in labels.items() if name != "run" and row[name] != value}):
        return []
    given = json.loads(row["given_labels"])
    if db.execute(f"SELECT 1 FROM jobs WHERE run = ? AND NOT ifnull({IS_DERIVED}, 0)", (run,)).fetchone():
        return [f"It keeps its {name} label {row[name]}; `datapilot runs label` changes that." for name in labels]
    runs.update(db, run, given_labels=json.dumps(given | labels), **labels)
    return [f"Its {name} label changed from {row[name]} to {value}." for name, value in labels.items()]


def beside_tasks(
    store: Callable[[sqlite3.Connection, Launch, Labels], Stored],
    db: sqlite3.Connection,
    launch: Launch,
    labels: Labels,
) -> Stored:
    """Store an engine's launch, whose tasks then stand for the Slurm jobs that ran them."""
    if not db.execute("SELECT 1 FROM slurm_accounts").fetchone():
        return store(db, launch, labels)
    changes = Changes(db, time.time())
    named = runs.named(db, labels.run)
    submitted_by_nextflow = f"SELECT 1 FROM jobs WHERE run = ? AND step GLOB '{NEXTFLOW_PREFIX}*' AND {IS_DERIVED}"
    if named and launch.format.startswith("Nextflow") and db.execute(submitted_by_nextflow, (named["id"],)).fetchone():
        # These would pass for the jobs of another run. Those that no task stands for come back.
        changes.note_keys(key for (key,) in db.execute("SELECT job FROM slurm_accounts WHERE run = ?", (named["id"],)))
        db.execute(
            f"""
            DELETE FROM jobs WHERE run = :run AND {IS_DERIVED}
            AND EXISTS (SELECT 1 FROM slurm_accounts WHERE run = :run)
            """,
            {"run": named["id"]},
        )
    stored = store(db, launch, labels)
    changes.note_jobs(stored[0], launch.jobs)
    changes.reconcile()
    return stored
