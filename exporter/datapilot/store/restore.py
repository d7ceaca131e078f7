"""Put runs from tables and crates into the ledger.

Unlike a trace, these name their runs and may be old copies of what the ledger holds. So they add what
the ledger lacks and never overrule it, except where a typed table is read again after a correction.
"""

import json
import sqlite3
from typing import Any, Literal

from datapilot.errors import InputError, excerpt
from datapilot.model.labels import GROUP_LABELS, UNKNOWN
from datapilot.model.records import OPEN_JOB_STATUSES, Job, Labels, Launch
from datapilot.store import jobs, runs, slurm, stated_totals, table_matching
from datapilot.store.ledger import add_to_counter
from datapilot.store.matching import Pairs
from datapilot.store.settle import link_overlap, settle
from datapilot.store.stated import Stated, checked
from datapilot.store.summary import summary_of

SAME_MOMENT_SECONDS = 0.0011
"""`runs list` writes its times in milliseconds."""


def store(
    db: sqlite3.Connection, launch: Launch, chosen: Labels
) -> tuple[int, Literal["new", "updated", "unchanged"], tuple[str, ...]]:
    """Store one run of a table. `chosen` holds the labels that the user gave, which come first."""
    launch, stated = checked(launch)
    if chosen.run != UNKNOWN and stated.runs_in_file > 1:
        raise InputError(launch.source, f"holds {stated.runs_in_file:,} runs, which cannot share one name; drop --run")
    labels = launch.labels._replace(**chosen.known())
    changes_at_first = db.total_changes
    slurm.gather(db, launch, labels)
    twins = table_matching.twins_of(db, launch, stated, labels)
    run = _same_run(db, launch, labels, list(twins), is_renamed=chosen.run != UNKNOWN)
    is_new = run is None
    if run is None:
        run = _create(db, launch, stated, labels)
        for other in twins:
            link_overlap(db, run, other)
    pairs = twins.get(run) or [(None, job) for job in launch.jobs]
    changes_before = db.total_changes
    notes = [] if is_new else _relabel(db, run, launch, chosen)
    if stated.totals is None:
        notes += _store_jobs(db, run, launch, stated, pairs)
    else:
        notes += stated_totals.store(db, run, launch, stated, is_new=is_new)
    stated_totals.store_rclone_and_files(db, run, launch, stated)
    _identify(db, run, stated)
    _state_outcome(db, run, launch, stated, pairs, has_changed=db.total_changes > changes_before)
    if db.total_changes > changes_before:
        for holder in slurm.runs_listed(db, [launch]):
            if holder is not None and holder != run:
                link_overlap(db, run, holder)
                runs.update(db, run)
    if is_new and twins:
        notes.append(f"It holds the same jobs as {runs.row_of(db, min(twins))['run']}; the means count them once.")
    return run, "new" if is_new else "updated" if db.total_changes > changes_at_first else "unchanged", tuple(notes)


def _same_run(db: sqlite3.Connection, launch: Launch, labels: Labels, twins: list[int], is_renamed: bool) -> int | None:
    """Of the runs with these jobs, the one that the table means. A ledger may hold one launch under two names."""
    rows = [runs.row_of(db, run) for run in twins]
    for column in ("run", "given_name"):
        if named := [row["id"] for row in rows if labels.run in (row[column], UNKNOWN)]:
            return int(named[0])
    return next((row["id"] for row in rows if row["source"] != launch.source and not is_renamed), None)


def _create(db: sqlite3.Connection, launch: Launch, stated: Stated, labels: Labels) -> int:
    name = launch.suggested_name if labels.run == UNKNOWN else labels.run
    if labels.run != UNKNOWN and runs.named(db, name) is not None:
        advice = "Rename either, or remove that run with `datapilot runs delete`"
        raise InputError(launch.source, f"the ledger has another run called {excerpt(name)}. {advice}")
    _require_all_jobs(launch, stated)
    given_name = None if labels.run == UNKNOWN else name
    return runs.create(db, labels._replace(run=name), given_name=given_name, source=launch.source)


def _require_all_jobs(launch: Launch, stated: Stated) -> None:
    if stated.jobs is not None and len(launch.jobs) < stated.jobs:
        raise InputError(
            launch.source,
            f"holds {len(launch.jobs):,} of the {stated.jobs:,} jobs of the run {excerpt(launch.labels.run)}, whose"
            " totals would be too low. Export it whole, or remove the run_jobs column to take these as a whole run",
        )


def _relabel(db: sqlite3.Connection, run: int, launch: Launch, chosen: Labels) -> list[str]:
    """An old export must not undo `datapilot runs label`, so only a run's own table may change a label."""
    row = runs.row_of(db, run)
    given = json.loads(row["given_labels"])
    wanted, notes = {}, []
    for name, value in (launch.labels.known() | chosen.known()).items():
        if value in (row[name], given.get(name)):
            continue
        if name in GROUP_LABELS:
            is_gap = row[name] == UNKNOWN and name not in given
        else:
            is_gap = not row["given_name"] and row["run"] == given.get("run") and not runs.named(db, value)
        if is_gap or name in chosen.known() or row["source"] == launch.source:
            wanted[name] = value
            notes += [] if is_gap else [f"Its {name} label changed from {row[name]} to {value}."]
        else:
            notes.append(f"Its {name} label stays {row[name]}, although the file says {value}.")
    if wanted:
        runs.relabel(db, run, wanted)
        runs.update(db, run, given_name=wanted.get("run", row["given_name"]), given_labels=json.dumps(given | wanted))
    return notes


def _store_jobs(db: sqlite3.Connection, run: int, launch: Launch, stated: Stated, pairs: Pairs) -> list[str]:
    if stated_totals.stand_in(db, run) is not None:
        _require_all_jobs(launch, stated)
        stated_totals.remove_stand_in(db, run)
    notes = []
    if stated.typed and runs.row_of(db, run)["source"] == launch.source:
        stored = {job.id: job for job in jobs.select(db, run)}
        changed = [job for job in launch.jobs if stored.get(job.id) != job]
        if gone := stored.keys() - {job.id for job in launch.jobs}:
            db.executemany("DELETE FROM jobs WHERE run = ? AND id = ?", ((run, job_id) for job_id in gone))
            runs.update(db, run)
        if replaced := len(gone) + sum(job.id in stored for job in changed):
            notes.append(f"The file has changed. Jobs that were replaced or removed: {replaced:,}.")
    else:
        changed = [job for twin, arrived in pairs if (job := _filled(twin, arrived)) != twin]
    if changed:
        jobs.save(db, run, changed)
        runs.update(db, run)
        add_to_counter(db, "records_taken", len(changed))
    return notes


def _filled(stored: Job | None, arrived: Job) -> Job:
    if stored is None:
        return arrived
    if stored.status in (*OPEN_JOB_STATUSES, "lost"):
        is_later = arrived.status not in (*OPEN_JOB_STATUSES, "lost") or arrived.sequence > stored.sequence
        return jobs.merged(stored, arrived) if is_later else stored
    if arrived.status in (*OPEN_JOB_STATUSES, "lost"):
        return stored
    if arrived.quality > stored.quality and not (arrived.fingerprint or "").startswith("~"):
        return jobs.merged(stored, arrived)
    return stored._replace(
        measures={**arrived.measures, **stored.measures},
        details={**(arrived.details or {}), **(stored.details or {})} or None,
        timeline=stored.timeline or arrived.timeline,
    )


def _identify(db: sqlite3.Connection, run: int, stated: Stated) -> None:
    """Let the run's reports and live records find it. They would double the totals of one from a run table."""
    if stated_totals.stand_in(db, run) is not None:
        return
    row = runs.row_of(db, run)
    gaps = {name: getattr(stated, name) for name in ("launch", "run_id", "exit_code") if row[name] is None}
    if db.execute("SELECT 1 FROM runs WHERE run_id = ?", (stated.run_id,)).fetchone():
        gaps.pop("run_id", None)
    if gaps := {name: value for name, value in gaps.items() if value is not None}:
        runs.update(db, run, **gaps)


def _state_outcome(
    db: sqlite3.Connection, run: int, launch: Launch, stated: Stated, pairs: Pairs, *, has_changed: bool
) -> None:
    """State only what the jobs do not already show, so that a run which goes on growing is not frozen."""
    row, told = runs.row_of(db, run), launch.run
    is_own = row["source"] == launch.source
    has_ended = row["stated_status"] in ("succeeded", "failed")
    if not any(told) or row["heard_at"] is not None or (has_ended and not is_own and not has_changed):
        return
    settle(db)
    now = summary_of(db, run)
    is_stale = now.job_count > len(pairs) if stated.totals is None else not stated_totals.describes(db, now, stated)
    if is_stale or (told.status == "running" and now.status != "running" and not has_changed):
        return
    columns: dict[str, Any] = {}
    if told.status not in (None, now.status, row["stated_status"]) and row["chosen_status"] is None:
        columns["stated_status"] = told.status
    moments = {"stated_start": (told.started_at, now.started_at), "stated_end": (told.ended_at, now.ended_at)}
    for column, (moment, shown) in moments.items():
        slack = 1e-6 if has_changed else SAME_MOMENT_SECONDS * 2
        if moment not in (None, row[column]) and (shown is None or abs(moment - shown) > slack):
            columns[column] = moment
    if columns:
        runs.update(db, run, **columns)
