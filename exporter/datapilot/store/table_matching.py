"""Recognise a run of a table or crate that the ledger already holds, under whatever name."""

import json
import os
import sqlite3

from datapilot.identity.attempts import link_attempts
from datapilot.model.labels import UNKNOWN
from datapilot.model.records import Job, Labels, Launch
from datapilot.store import jobs, matching, runs, stated_totals, steps, totals_matching
from datapilot.store.matching import Pairs
from datapilot.store.settle import settle
from datapilot.store.stated import Stated
from datapilot.store.summary import summary_of


def twins_of(db: sqlite3.Connection, launch: Launch, stated: Stated, labels: Labels) -> dict[int, Pairs]:
    """The runs that are this one, each with its jobs paired to the file's."""
    found: dict[int, Pairs] = {}
    for run in _candidates(db, launch, stated, labels):
        row = runs.row_of(db, run)
        identities = {row[key] == value for key in ("launch", "run_id") if (value := getattr(stated, key)) and row[key]}
        if False in identities:
            continue
        is_named = labels.run in (row["run"], row["given_name"])
        stored = [] if stated.totals is not None else jobs.select(db, run, stated_totals.IS_SINGLE_JOB)
        if not stored:
            if identities or _is_same_without_jobs(db, run, launch, stated, is_named):
                found[run] = [(None, job) for job in launch.jobs]
            continue
        is_reread = stated.typed and row["source"] == launch.source
        # In a table without names, labels tell the runs apart.
        if is_reread and not is_named and not launch.labels.known().items() <= json.loads(row["given_labels"]).items():
            continue
        pairs = _paired_by_label(stored, launch) if stated.typed else matching.paired(stored, launch)
        # A table that its author corrected is still of the same run, while some row is as it was.
        is_corrected = is_reread and {job.fingerprint for job in stored} & {job.fingerprint for job in launch.jobs}
        if identities or is_corrected or _are_same_jobs(stored, pairs, stated):
            found[run] = pairs
    return found


def _candidates(db: sqlite3.Connection, launch: Launch, stated: Stated, labels: Labels) -> list[int]:
    query = "SELECT id FROM runs WHERE run = :name OR given_name = :name OR launch = :launch OR run_id = :run_id"
    keys = {"name": labels.run, "launch": stated.launch, "run_id": stated.run_id}
    found = {run for (run,) in db.execute(query, keys)}
    if not stated.typed:
        found.update(totals_matching.runs_naming(db, launch.jobs))
    if stated.typed:
        # Typed runs with like figures are still two runs, if their names or labels say so.
        if labels.run == UNKNOWN:
            found.update(run for (run,) in db.execute("SELECT id FROM runs WHERE source = ?", (launch.source,)))
            alike = (runs.row_of(db, run) for run in matching.candidates(db, launch))
            found.update(row["id"] for row in alike if all(row[k] in (v, UNKNOWN) for k, v in labels.known().items()))
    elif launch.jobs and launch.jobs[0].fingerprint:
        found.update(matching.candidates(db, launch))
    elif probe := launch.jobs[0].id if launch.jobs else stated.first_job:
        query = "SELECT id FROM runs WHERE EXISTS (SELECT 1 FROM jobs WHERE run = runs.id AND jobs.id = ?)"
        found.update(run for (run,) in db.execute(query, (probe,)))
    elif os.path.basename(launch.source) == "ro-crate-metadata.json":
        # The crate of a pruned run names no job, and the trace inside it may have been read first.
        query = "SELECT id FROM runs WHERE substr(source, 1, length(:folder)) = :folder"
        found.update(run for (run,) in db.execute(query, {"folder": os.path.join(os.path.dirname(launch.source), "")}))
    return sorted(found)


def _is_same_without_jobs(db: sqlite3.Connection, run: int, launch: Launch, stated: Stated, is_named: bool) -> bool:
    """Where one side has only totals, a run is known by its start, or else by those totals."""
    settle(db)
    stored = summary_of(db, run)
    if stored.started_at and launch.run.started_at:
        return abs(stored.started_at - launch.run.started_at) < (1 if is_named else 0.002)
    if stated.totals is None:
        totals = steps.combine(job.measures for job in launch.jobs)
        stated = stated._replace(totals={column: totals[column] for column in totals.keys() & stored.totals.keys()})
    is_reread = is_named and runs.row_of(db, run)["source"] == launch.source
    return is_reread or ((is_named or bool(stated.totals)) and stated_totals.has_totals(stored, stated))


def _paired_by_label(stored: list[Job], launch: Launch) -> Pairs:
    """Typed rows have no ids, only the job and attempt that a table shows."""
    by_label = {(attempt.label, attempt.number): attempt.job for attempt in link_attempts(stored)}
    return [(by_label.get((attempt.label, attempt.number)), attempt.job) for attempt in link_attempts(launch.jobs)]


def _are_same_jobs(stored: list[Job], pairs: Pairs, stated: Stated) -> bool:
    # Jobs that have identities of their own are not the same for merely looking alike.
    shared = (twin.id == job.id or twin.fingerprint == (job.fingerprint or "") for twin, job in pairs if twin)
    return (stated.typed or any(shared)) and matching.is_same_launch(stored, pairs) and all(map(_began_together, pairs))


def _began_together(pair: tuple[Job | None, Job]) -> bool:
    """Tables and crates often lack the time of submission, by which traces are told apart."""
    stored, arrived = pair
    if stored is None or not (stored.started_at and arrived.started_at) or stored.status in ("pending", "running"):
        return True
    is_same_job = stored.fingerprint is not None and stored.fingerprint == arrived.fingerprint
    return is_same_job or abs(stored.started_at - arrived.started_at) < 1
