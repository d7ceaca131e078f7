"""Put imported files into the ledger."""

import sqlite3
import time
from collections.abc import Sequence
from typing import Literal, NamedTuple

from datapilot.errors import InputError, excerpt
from datapilot.labels import UNKNOWN
from datapilot.records import Labels, Launch, Run
from datapilot.store import jobs, runs
from datapilot.store.ledger import add_to_counter
from datapilot.store.matching import Pairs, paired, runs_holding
from datapilot.store.settle import link_overlap, settle
from datapilot.store.summary import summary_of

FOLLOWED_LOST_AFTER_SECONDS = 120

Change = Literal["new", "updated", "unchanged"]


class Stored(NamedTuple):
    """What an import did."""

    run: int
    change: Change
    notes: tuple[str, ...] = ()


class Receipt(NamedTuple):
    """A run as it stands after an import."""

    run: int
    labels: Labels
    status: str
    jobs: int
    change: Change
    notes: Sequence[str]
    is_best_source: bool
    """No better source has reported the run's jobs, so what this file lacks is really missing."""


def store_file(
    db: sqlite3.Connection, launches: Sequence[Launch], labels: Labels, *, growing: bool = False
) -> list[Receipt]:
    """Store one file's launches under the user's labels, inside the caller's transaction."""
    stored = [_store_launch(db, launch, labels) for launch in launches]
    for outcome in stored:
        _mark_followed(db, outcome.run, growing)
    settle(db)
    receipts = []
    for launch, (run, change, notes) in zip(launches, stored, strict=True):
        summary = summary_of(db, run)
        is_best = change == "new" or _is_best_source(db, run, launch)
        receipts.append(Receipt(run, summary.labels, summary.status, summary.job_count, change, notes, is_best))
    return receipts


def _is_best_source(db: sqlite3.Connection, run: int, launch: Launch) -> bool:
    (best,) = db.execute("SELECT ifnull(max(quality), 0) FROM jobs WHERE run = ?", (run,)).fetchone()
    known = set().union(*(job.measures for job in launch.jobs))
    return all(job.quality >= best for job in launch.jobs[:1]) and known >= summary_of(db, run).totals.keys()


def _mark_followed(db: sqlite3.Connection, run: int, growing: bool) -> None:
    """A trace that is being followed is of a running run. Afterwards its jobs decide the outcome again."""
    row = runs.row_of(db, run)
    if row["run_id"] is None and row["stated_status"] in (None, "running", "lost"):
        if growing:
            silence = {"heard_at": time.time(), "lost_after": FOLLOWED_LOST_AFTER_SECONDS}
            runs.update(db, run, stated_status="running", **silence)
        elif row["stated_status"] is not None:
            runs.update(db, run, stated_status=None)


def _store_launch(db: sqlite3.Connection, launch: Launch, labels: Labels) -> Stored:
    labels = launch.labels._replace(**labels.known())
    same = runs_holding(db, launch)
    for run, pairs in same.items():
        row = runs.row_of(db, run)
        if labels.run in (UNKNOWN, row["run"], row["given_name"]) or (
            row["given_name"] is None and runs.named(db, labels.run) is None
        ):
            return _update(db, row, launch, labels, pairs)

    if (extended := _run_to_extend(db, launch, labels)) is not None:
        return _update(db, extended, launch, labels, paired(jobs.select(db, extended["id"]), launch))

    given_name = None if labels.run == UNKNOWN else labels.run
    labels = labels._replace(run=given_name or launch.suggested_name)
    run = runs.create(db, labels, given_name=given_name, source=launch.source)
    jobs.save(db, run, launch.jobs)
    runs.state(db, run, launch.run)
    add_to_counter(db, "records_taken", len(launch.jobs))
    for other in same:
        link_overlap(db, run, other)
    copied = (runs.row_of(db, other)["run"] for other in same)
    return Stored(
        run,
        "new",
        tuple(f"It holds the same jobs as the run {name}; the means count them once." for name in copied),
    )


def _run_to_extend(db: sqlite3.Connection, launch: Launch, labels: Labels) -> sqlite3.Row | None:
    """The run that a file adds to although they share no job."""
    row: sqlite3.Row | None
    if labels.run == UNKNOWN:
        query = "SELECT * FROM runs WHERE source = ? AND given_name IS NULL"
        row = db.execute(query, (launch.source,)).fetchone() if launch.fragment else None
        return row
    if (row := runs.named(db, labels.run)) is None or launch.fragment:
        return row
    if db.execute("SELECT 1 FROM jobs WHERE run = ?", (row["id"],)).fetchone() or row["launch"]:
        raise InputError(
            launch.source,
            f"the run {excerpt(labels.run)} already holds other jobs, and adding these would merge two runs."
            " Choose another name, or remove that run with `datapilot runs delete`",
        )
    return row


def _update(db: sqlite3.Connection, row: sqlite3.Row, launch: Launch, labels: Labels, pairs: Pairs) -> Stored:
    run = row["id"]
    changed_jobs = [
        job for stored, arrived in pairs if (job := jobs.merged(stored, arrived) if stored else arrived) != stored
    ]
    jobs.save(db, run, changed_jobs)
    add_to_counter(db, "records_taken", len(changed_jobs))

    wanted = labels.known()
    if wanted.get("run") == row["given_name"]:
        wanted.pop("run", None)
    elif "run" in wanted:
        runs.update(db, run, given_name=wanted["run"])
    notes = tuple(
        f"Its {name} label changed from {row[name]} to {value}."
        for name, value in wanted.items()
        if row[name] not in (UNKNOWN, value)
    )
    relabelled = runs.relabel(db, run, wanted)
    # A wrapper saw the whole run, so a file's outcome only fills in what it left open.
    restated = launch.run != Run() and runs.state(db, run, launch.run)
    if not (changed_jobs or relabelled or restated):
        return Stored(run, "unchanged")
    runs.update(db, run)
    return Stored(run, "updated", notes)
