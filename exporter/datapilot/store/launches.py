"""Put imported files into the ledger."""

import json
import sqlite3
import time
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from datapilot.errors import InputError, excerpt
from datapilot.model.labels import UNKNOWN
from datapilot.model.records import Job, Labels, Launch, Quality, Run
from datapilot.store import jobs, pruning, restore, runs, slurm, totals_matching
from datapilot.store.ledger import add_to_counter
from datapilot.store.matching import Pairs, holders_of_each, paired, runs_holding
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
    is_listing = slurm.is_listing(launches)
    stored = list(map(Stored._make, slurm.store_listing(db, launches, labels))) if is_listing else []
    for launch in () if is_listing else launches:
        if (pruned := pruning.run_that_was(db, launch)) is not None:
            stored.append(Stored(pruned, "unchanged", (pruning.NOTE,)))
            continue
        if launch.table is not None:
            stored.append(Stored(*restore.store(db, launch, labels)))
            continue
        store = _store_fragment if launch.fragment else _store_launch
        stored.append(slurm.beside_tasks(store, db, launch, launch.labels._replace(**labels.known())))
        _mark_followed(db, stored[-1], launch, growing)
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


def _mark_followed(db: sqlite3.Connection, stored: Stored, launch: Launch, growing: bool) -> None:
    """A trace that is being followed is of a running run. Afterwards its jobs decide the outcome again."""
    if growing and stored.change == "new":
        # A new launch has overwritten the file, so the one that was followed there is over.
        query = "SELECT id FROM runs WHERE stated_status IN ('running', 'lost') AND run_id IS NULL AND source = ?"
        for (earlier,) in db.execute(query, (launch.source,)).fetchall():
            runs.update(db, earlier, stated_status=None)
    row = runs.row_of(db, stored.run)
    if row["run_id"] is not None or row["stated_status"] not in (None, "running", "lost"):
        return
    if growing:
        # The first rows of a resumed launch look just like those of the resumed launch before it.
        if any(job.status != "cached" for job in launch.jobs) or len(launch.jobs) >= _job_count(db, stored.run):
            silence = {"heard_at": time.time(), "lost_after": FOLLOWED_LOST_AFTER_SECONDS}
            runs.update(db, stored.run, stated_status="running", **silence)
    elif row["stated_status"] is not None and launch.run.status is None:
        runs.update(db, stored.run, stated_status=None)


def _job_count(db: sqlite3.Connection, run: int) -> int:
    return int(db.execute("SELECT count(*) FROM jobs WHERE run = ?", (run,)).fetchone()[0])


def _named(db: sqlite3.Connection, labels: Labels) -> sqlite3.Row | None:
    return None if labels.run == UNKNOWN else runs.named(db, labels.run)


def _is_loose(db: sqlite3.Connection, run: int) -> bool:
    """Whether the run is only a gathering of fragments, which may be of several launches."""
    if runs.row_of(db, run)["pruned"]:
        return False
    return db.execute("SELECT 1 FROM jobs WHERE run = ? AND quality != ?", (run, Quality.PARTIAL)).fetchone() is None


def _answers_to(db: sqlite3.Connection, run: int, name: str) -> bool:
    """Whether the run has this name, or can take it."""
    row = runs.row_of(db, run)
    return name in (UNKNOWN, row["run"], row["given_name"]) or (not row["given_name"] and not runs.named(db, name))


def _store_launch(db: sqlite3.Connection, launch: Launch, labels: Labels) -> Stored:
    same = runs_holding(db, launch)
    loose = {run: pairs for run, pairs in same.items() if _is_loose(db, run) and _job_count(db, run)}
    whole = {run: pairs for run, pairs in same.items() if run not in loose}
    target = next((run for run in whole if _answers_to(db, run, labels.run)), None)
    for run, pairs in loose.items():
        twins = {twin.id for twin, _ in pairs if twin}
        strangers = {job.id for job in jobs.select(db, run)} - twins
        is_named = runs.row_of(db, run)["run"] == labels.run
        if target is None and (is_named or (not strangers and _answers_to(db, run, labels.run))):
            target = run
            _remove_jobs(db, run, strangers)
        else:
            # These tasks have found their launch, and take their figures along.
            filled = (
                jobs.merged(job, twin) if twin else job for job, (twin, _) in zip(launch.jobs, pairs, strict=True)
            )
            launch = launch._replace(jobs=list(filled))
            _remove_jobs(db, run, twins)
            if not strangers:
                runs.delete(db, run)
    if target is not None:
        pairs = [(twin, job) for (twin, _), job in zip(same[target], launch.jobs, strict=True)]
        return _update(db, target, launch, labels, pairs)
    totals = totals_matching.runs_of(db, launch)
    if (target := next((run for run in totals if _answers_to(db, run, labels.run)), None)) is not None:
        if not totals_matching.give_way(db, target, launch.jobs):
            return Stored(target, "unchanged", (totals_matching.KEPT,))
        return _update(db, target, launch, labels, [(None, job) for job in launch.jobs])
    if (named := _named(db, labels)) is None:
        return _create(db, launch, labels, [*whole, *totals])
    if _job_count(db, named["id"]) or named["launch"] or named["pruned"]:
        raise InputError(
            launch.source,
            f"the run {excerpt(labels.run)} already holds other jobs, and adding these would merge two runs."
            " Choose another name, or remove that run with `datapilot runs delete`",
        )
    return _update(db, named["id"], launch, labels, [(None, job) for job in launch.jobs])


def _store_fragment(db: sqlite3.Connection, launch: Launch, labels: Labels) -> Stored:
    """Fragments fill gaps in the runs that know their jobs. The rest gather in a run of their own."""
    holders = holders_of_each(db, launch.jobs)
    beside = [run for (run,) in db.execute("SELECT id FROM runs WHERE source = ?", (launch.source,))]
    own = next((run for run in (*holders, *beside) if _is_loose(db, run) and _answers_to(db, run, labels.run)), None)
    if (named := _named(db, labels)) is not None:
        own = named["id"]
    if own is not None and not _is_loose(db, own):
        stored = _update(db, own, launch, labels, holders.get(own, []))
        if strangers := len(launch.jobs) - len(holders.get(own, [])):
            return stored._replace(notes=(*stored.notes, f"Tasks that are not of this run were left out: {strangers}."))
        return stored

    known = {run: pairs for run, pairs in holders.items() if not _is_loose(db, run)}
    placed = {job.id for pairs in known.values() for _, job in pairs}
    rest = launch._replace(jobs=[job for job in launch.jobs if job.id not in placed])
    if not rest.jobs:
        own = max(known, key=lambda run: len(known[run]), default=own)
        labels = labels if len(known) == 1 and own and _answers_to(db, own, labels.run) else Labels()
    for run in known.keys() - {own}:
        _update(db, run, launch, Labels(), known[run])
    if own is None:
        stored = _create(db, rest, labels, holders.keys() - known.keys())
    else:
        stored = _update(db, own, launch, labels, known.get(own) or paired(jobs.select(db, own), rest))
    if elsewhere := len(placed) - len(known.get(stored.run, [])):
        return stored._replace(notes=(*stored.notes, f"Tasks that other runs already hold count there: {elsewhere}."))
    return stored


def _remove_jobs(db: sqlite3.Connection, run: int, ids: Iterable[str]) -> None:
    db.executemany("DELETE FROM jobs WHERE run = ? AND id = ?", ((run, job_id) for job_id in ids))
    runs.update(db, run)


def _create(db: sqlite3.Connection, launch: Launch, labels: Labels, copy_of: Iterable[int]) -> Stored:
    given_name = None if labels.run == UNKNOWN else labels.run
    name = given_name or launch.suggested_name
    run = runs.create(db, labels._replace(run=name), given_name=given_name, source=launch.source)
    jobs.save(db, run, launch.jobs)
    runs.state(db, run, launch.run)
    add_to_counter(db, "records_taken", len(launch.jobs))
    notes = []
    for other in copy_of:
        link_overlap(db, run, other)
        notes.append(f"It holds the same jobs as the run {runs.row_of(db, other)['run']}; the means count them once.")
    return Stored(run, "new", tuple(notes))


def _combined(stored: Job | None, arrived: Job) -> Job:
    if stored is None:
        return arrived
    # Nothing of a line that may be cut is kept beside a whole one.
    if stored.quality == Quality.DOUBTFUL and arrived.quality != Quality.PARTIAL:
        return arrived._replace(id=stored.id)
    if arrived.quality == Quality.DOUBTFUL and stored.quality != Quality.PARTIAL and stored.status == arrived.status:
        return stored
    return jobs.merged(stored, arrived)


def _update(db: sqlite3.Connection, run: int, launch: Launch, labels: Labels, pairs: Pairs) -> Stored:
    changed_jobs = [job for stored, arrived in pairs if (job := _combined(stored, arrived)) != stored]
    jobs.save(db, run, changed_jobs)
    add_to_counter(db, "records_taken", len(changed_jobs))

    row = runs.row_of(db, run)
    given = json.loads(row["given_labels"]) | {"run": row["given_name"]}
    # Repeating an import must not undo `datapilot runs label`.
    wanted = {name: value for name, value in labels.known().items() if given.get(name) != value}
    notes = tuple(
        f"Its {name} label changed from {row[name]} to {value}."
        for name, value in wanted.items()
        if row[name] not in (UNKNOWN, value)
    )
    relabelled = runs.relabel(db, run, wanted)
    if wanted:
        given_labels = json.dumps(json.loads(row["given_labels"]) | wanted)
        runs.update(db, run, given_name=wanted.get("run", row["given_name"]), given_labels=given_labels)
    # A wrapper saw the whole run, so a file's outcome only fills in what it left open.
    restated = launch.run != Run() and runs.state(db, run, launch.run)
    if not (changed_jobs or relabelled or restated):
        return Stored(run, "unchanged")
    runs.update(db, run)
    return Stored(run, "updated", notes)
