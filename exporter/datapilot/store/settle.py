"""Derive each changed run's outcome, totals and place in the means."""

import json
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from datapilot import parallel
from datapilot.identity import power, typed
from datapilot.identity.facts import Facts, best_statement, progress
from datapilot.identity.outcome import (
    Failure,
    Tally,
    Trouble,
    added,
    combine,
    current_table,
    is_troubled,
    outcome_of,
    tally_of,
    trouble_in,
)
from datapilot.identity.reservation import Reservation
from datapilot.model.measures import ESTIMATES
from datapilot.model.records import OPEN_JOB_STATUSES, ROLES, FileSet, Job, RunTable
from datapilot.store import bulk, daemons, jobs, overlaps, rankings, runs, steps, tags
from datapilot.store.counters import add_to_counter
from datapilot.store.daemons import DaemonUse
from datapilot.store.ledger import Ledger
from datapilot.store.steps import OTHER_STEPS, StepTotals
from datapilot.store.summary import CAVEATS, LEFT_OUT_OF_MEANS

FEWEST_JOBS_TALLIED = 200
"""A smaller run is counted afresh at each change, so that not even rounding depends on the order of its jobs."""
AMPLIFICATION_THRESHOLD = 3.5
"""One upload to a backend with checksums already reads its data three times."""
MIN_AMPLIFIED_BYTES = 32 * 2**20
"""Below this, protocol overhead and Rclone's start-up would pass for amplification."""
ALL_DAEMONS = "(all daemons)"
JOBS_PER_INSERT = 1000


class NewRun(NamedTuple):
    """A run that the ledger does not hold yet, with a name that is free."""

    name: str
    facts: Facts
    jobs: Sequence[Job]


class _Jobs(NamedTuple):
    ended: Tally
    still_open: Sequence[Job]
    trouble: Trouble


def is_unsettled(db: sqlite3.Connection) -> bool:
    return db.execute("SELECT 1 FROM runs WHERE unsettled").fetchone() is not None


@contextmanager
def settled(ledger: Ledger) -> Iterator[sqlite3.Connection]:
    """Read the ledger once each run's totals match its jobs. If it cannot be written now, read it as it is."""
    with ledger.reading() as db:
        has_work = is_unsettled(db)
    if has_work:
        with ledger.if_writable(), ledger.writing() as db:
            settle(db)
    with ledger.reading() as db:
        yield db


def create(db: sqlite3.Connection, new: Sequence[NewRun]) -> range:
    """Store runs, settled. Their jobs are at hand, and need not be read back."""
    ids, revision = runs.next_ids(db, len(new)), add_to_counter(db, "revision")
    numbered = list(zip(ids, new, strict=True))
    size = max(len(new) * JOBS_PER_INSERT // max(sum(len(run.jobs) for run in new), 1), 1)
    batches = [numbered[first : first + size] for first in range(0, len(new), size)]
    with parallel.mapped(partial(_tables_for, revision=revision), batches) as derived:
        for tables in derived:
            for table, columns in tables.items():
                bulk.insert(db, table, columns)
    return ids


def _tables_for(batch: Sequence[tuple[int, NewRun]], revision: int) -> dict[str, bulk.Columns]:
    rows, parts, tagged = [], [], []
    for run, (name, facts, own) in batch:
        counted, by_step = _counted(own, {})
        columns = _derived(facts, counted, by_step)
        identity = {"id": run, "run": name, "unsettled": 0, "revision": revision, "compared": columns["eligible"]}
        rows.append({**identity, **runs.columns_of(facts), **columns})
        parts += [(run, part) for part in by_step]
        tagged += [{"run": run, "key": key, "value": value} for key, value in facts.remarks().tags.items()]
    return {
        "runs": bulk.by_column(rows),
        "jobs": jobs.columns_of([n for n, run in batch for _ in run.jobs], [j for _, run in batch for j in run.jobs]),
        "steps": steps.columns_of(parts),
        "tags": bulk.by_column(tagged),
    }


def note_changes(db: sqlite3.Connection, run: int, changes: Sequence[tuple[Job | None, Job | None]]) -> None:
    """Take jobs as they counted before and now. One that has just ended adds to the tally; other changes void it."""
    runs.update(db, run, runs.HAS_CHANGED)
    if (kept := db.execute("SELECT tally FROM runs WHERE id = ?", (run,)).fetchone()[0]) is None:
        return
    ended = [[job if job and job.status not in OPEN_JOB_STATUSES else None for job in change] for change in changes]
    if any(before and not (now and _as_tallied(before) == _as_tallied(now)) for before, now in ended):
        runs.update(db, run, tally=None)
        return
    tally, trouble = json.loads(kept)
    fresh = [now for before, now in ended if now and not before]
    touched = [job for change in changes for job in change if job]
    if any(map(is_troubled, touched)) or jobs.any_troubled(db, run, (job.name for job in touched)):
        trouble = None
    steps.add(db, run, steps.totals_of(fresh))
    runs.update(db, run, tally=bulk.document((added(_tally_from(tally), tally_of(fresh)), trouble)))


def _tally_from(kept: list[Any]) -> Tally:
    return Tally._make((*kept[:-1], Reservation(*kept[-1])))


def _as_tallied(job: Job) -> tuple[object, ...]:
    return (job.step, job.status, job.measures, job.began_at, job.ended_at, job.quality)


def settle(db: sqlite3.Connection) -> None:
    if not (rows := db.execute("SELECT * FROM runs WHERE unsettled").fetchall()):
        return
    revision, sharing = add_to_counter(db, "revision"), []
    for row in rows:
        facts = runs.facts_in(row)
        columns = _pruned(facts, row) if facts.pruned else _of_stored(db, facts, row)
        summary, before = json.loads(columns["summary"]), json.loads(row["summary"])
        is_same = (columns["status"], summary) == (row["status"], before)
        if summary.get("tags") != before.get("tags"):
            tags.replace(db, row["id"], summary.get("tags", {}))
        if columns["status"] != row["status"]:
            # By this host's clock, and only for news: an import of old runs must raise no alert.
            columns["failed_at"] = time.time() if row["has_news"] and columns["status"] in ("failed", "lost") else None
        columns["alarm_at"] = max(columns["alarm_at"] or 0, columns.get("failed_at", row["failed_at"]) or 0) or None
        if overlaps.of_run(db, row["id"]):
            sharing.append(row["id"])
        else:
            columns["compared"] = columns["eligible"]
        if (
            not is_same
            or row["unsettled"] == runs.HAS_CHANGED
            or columns.get("compared", row["compared"]) != row["compared"]
        ):
            columns["revision"] = revision
        assignments = ", ".join(f"{column} = ?" for column in columns)
        db.execute(
            f"UPDATE runs SET unsettled = 0, has_news = 0, {assignments} WHERE id = ?", (*columns.values(), row["id"])
        )
    overlaps.choose_compared(db, sharing, revision)


def _counted(own: Sequence[Job], heard_at: Mapping[str, float | None]) -> tuple[_Jobs, list[StepTotals]]:
    ended = [job for job in own if job.status not in OPEN_JOB_STATUSES]
    still_open = [job for job in own if job.status in OPEN_JOB_STATUSES] if len(ended) < len(own) else []
    return _Jobs(tally_of(ended), still_open, trouble_in(own, heard_at)), steps.totals_of(ended)


def _of_stored(db: sqlite3.Connection, facts: Facts, row: sqlite3.Row) -> dict[str, Any]:
    run = row["id"]
    tally, trouble = json.loads(row["tally"]) if row["tally"] and not typed.table_of(facts) else (None, None)
    troubled = [] if trouble else jobs.troubled(db, run)
    heard_at = {job_id: at for _, job_id, at in troubled}
    by_step: list[StepTotals] = []
    if tally is None:
        counted, by_step = _counted(jobs.of_run(db, run), heard_at)
    else:
        if trouble:
            trouble = Trouble._make((*trouble[:-1], [Failure(*failure) for failure in trouble[-1]]))
        else:
            trouble = trouble_in(jobs.named(db, run, (name for name, *_ in troubled)), heard_at)
        counted = _Jobs(_tally_from(tally), jobs.still_open(db, run), trouble)
    columns = _derived(facts, counted, by_step, (db, row))
    if tally is None:
        steps.replace(db, run, by_step)
    return columns


def _pruned(facts: Facts, row: sqlite3.Row) -> dict[str, Any]:
    summary = json.loads(row["summary"])
    summary |= {"caveats": list(dict.fromkeys([*summary["caveats"], "pruned"])), "itemised": False}
    return _columns(
        facts.edits.get("status") or best_statement(facts.statements).status or row["status"], summary, facts
    )


def _derived(
    facts: Facts,
    counted: _Jobs,
    by_step: list[StepTotals],
    stored: tuple[sqlite3.Connection, sqlite3.Row] | None = None,
) -> dict[str, Any]:
    """The run's derived columns. What only a table's totals give is added to `by_step`."""
    ended, still_open, trouble = counted
    tally = added(ended, tally_of(still_open)) if still_open else ended
    run = outcome_of(facts, tally, trouble)
    status, ended_at = run.status or "running", run.ended_at
    if status == "lost":
        lost = [failure.at for failure in trouble.failures if failure.status == "lost" and failure.at]
        is_stated = any(said.status == "lost" and said.ended_at for said in facts.statements.values())
        ended_at = ended_at if is_stated else max(lost, default=ended_at or (stored and stored[1]["heard_at"]))
    completed = tally.jobs_by_status.get("completed", 0)
    caveats = {
        "resumed": "cached" in tally.jobs_by_status and not tally.has_unmeasured_reuse,
        "partly_run": tally.has_unmeasured_reuse,
        "partial_measures": min(tally.completed_with.values(), default=completed) < completed,
        "retries_uncounted": trouble.are_retries_uncounted,
        **power.caveats_of(tally.power, tally.totals),
    }
    summary: dict[str, Any] = {
        "started_at": run.started_at,
        "ended_at": ended_at,
        "wall_seconds": round(ended_at - run.started_at, 6)
        if run.started_at and ended_at and status != "lost"
        else None,
        "totals": tally.totals,
        "jobs_by_status": dict(sorted(tally.jobs_by_status.items())),
        "retried_jobs": trouble.retried_jobs,
        "failures": trouble.failures,
        "failed_by_reason": trouble.failed_by_reason,
        "efficiency": tally.reservation.figures(),
        "draw": power.run_draw(tally.power, tally.totals),
        "pending_since": min((j.began_at for j in still_open if j.status == "pending" and j.began_at), default=None),
        "upload_seconds": run.upload_seconds,
        "caveats": [name for name, applies in caveats.items() if applies],
    }
    if stored is not None:
        _add_daemons_and_files(stored[0], stored[1]["id"], status, summary)
    if (table := typed.table_of(facts)) is not None:
        _add_table(table, summary, by_step, is_current=current_table(facts._replace(table=table), tally) is not None)
    is_worth_keeping = sum(ended.jobs_by_status.values()) >= FEWEST_JOBS_TALLIED and stored is not None
    # A typed table that gives only a run's wall time does not say that it had no jobs.
    is_empty = not summary["jobs_by_status"] and not (facts.table and facts.table.jobs is None)
    has_figures = (
        summary["totals"] or any(summary.get("rclone", {}).values()) or (summary["wall_seconds"] and not is_empty)
    )
    if status == "succeeded" and not has_figures:
        summary["caveats"].append("nothing_measured")
    return _columns(status, summary, facts) | {"tally": bulk.document((ended, trouble)) if is_worth_keeping else None}


def _columns(status: str, summary: dict[str, Any], facts: Facts) -> dict[str, Any]:
    remarks = facts.remarks()
    summary["caveats"] = [name for name in summary["caveats"] if name != "excluded"] + ["excluded"] * remarks.excluded
    for name, said in (("tags", remarks.tags), ("note", remarks.note)):
        summary.pop(name, None)
        if said:
            summary[name] = said
    return {
        "status": status,
        "eligible": status == "succeeded" and LEFT_OUT_OF_MEANS.isdisjoint(summary["caveats"]),
        "started_at": summary["started_at"],
        "ended_at": summary["ended_at"],
        "alarm_at": _alarm_time(status, summary),
        "jobs": sum(summary["jobs_by_status"].values()),
        "cached_jobs": summary["jobs_by_status"].get("cached", 0),
        "summary": bulk.document(summary),
        **rankings.columns_of(summary),
    }


def _alarm_time(status: str, summary: Mapping[str, Any]) -> float | None:
    """When the run or one of its jobs last went wrong."""
    times = [Failure(*failure).at for failure in summary.get("failures", ())]
    times.append(summary.get("ended_at") if status in ("failed", "lost") else None)
    return max(filter(None, times), default=None)


def _add_daemons_and_files(db: sqlite3.Connection, run: int, status: str, summary: dict[str, Any]) -> None:
    used = daemons.uses(db, run, summary["started_at"])
    rclone = combine(daemon.measures for daemon in used)
    files = {
        row["role"]: FileSet._make((*row[1:5], bool(row["complete"])))
        for row in db.execute("SELECT * FROM file_sets WHERE run = ?", (run,))
    }
    caveats = {
        "sizes_incomplete": not all(file_set.complete for file_set in files.values())
        # Another node's daemon may have been uploading when the sizes were taken.
        or ("output" in files and daemons.were_uploading(db, run, files["output"].taken_at)),
        "shared_daemon": any(daemon.shared for daemon in used),
        "uploads_unfinished": status != "running" and rclone.get("pending_uploads"),
        **_amplification(rclone),
    }
    summary["caveats"] += [name for name, applies in caveats.items() if applies]
    summary |= {name: part for name, part in (("daemons", used), ("rclone", rclone), ("files", files)) if part}


def _add_table(table: RunTable, summary: dict[str, Any], by_step: list[StepTotals], *, is_current: bool) -> None:
    """A table's figures are used only where no job, daemon or count of files gives them."""
    stated: set[str] = set()
    if table.rclone and "daemons" not in summary:
        daemon = DaemonUse(
            ALL_DAEMONS, 0, summary["started_at"] or 0, ALL_DAEMONS, ALL_DAEMONS, False, dict(table.rclone)
        )
        summary |= {"daemons": [daemon], "rclone": table.rclone}
        stated |= {"shared_daemon", "uploads_unfinished", "cache_passes", "discarded_read_ahead"}
    for role in ROLES:
        sizes = (table.files.get(f"{role}_bytes"), table.files.get(f"{role}_files"))
        if sizes != (None, None) and role not in summary.setdefault("files", {}):
            summary["files"][role] = FileSet(
                role, summary["ended_at"] or 0, *sizes, "sizes_incomplete" not in table.caveats
            )
            stated.add("sizes_incomplete")
    if table.totals is not None and is_current:
        if not summary["jobs_by_status"] or progress(summary["jobs_by_status"]) < progress(table.jobs_by_status):
            summary |= {"jobs_by_status": table.jobs_by_status, "retried_jobs": table.retried_jobs, "totals": {}}
            summary |= {"caveats": [], "itemised": False, "efficiency": {}, "draw": None}
            stated = set(CAVEATS) - {"counted_elsewhere", "nothing_measured"}
            by_step.clear()
        summary["efficiency"] = {**table.efficiency, **summary["efficiency"]}
        lacking = {column: value for column, value in table.totals.items() if column not in summary["totals"]}
        summary["totals"] = summary["totals"] | lacking
        stated |= {caveat for column, caveat in power.TOO_LOW.items() if column in lacking}
        # An estimate from factors is in no job, and so does not show that any is missing.
        if lacking.keys() - {measure.column for measure in ESTIMATES}:
            summary["itemised"] = False
            by_step.append(StepTotals(OTHER_STEPS, 0 if by_step else sum(table.jobs_by_status.values()), lacking))
    summary["caveats"] = [name for name in CAVEATS if name in summary["caveats"] or name in stated & set(table.caveats)]


def _amplification(rclone: Mapping[str, float]) -> dict[str, bool]:
    """Tell why Rclone read more than it moved. docs/guides/rclone.md gives the reasoning."""
    read, written = rclone.get("read_bytes", 0), rclone.get("written_bytes")
    if written is None or read < MIN_AMPLIFIED_BYTES or rclone.get("pending_uploads"):
        return {}
    # Whatever passes through the cache is also written; discarded read-ahead never is.
    if read > 2 * written:
        return {"discarded_read_ahead": True}
    transferred = rclone.get("transferred_bytes")
    return {"cache_passes": transferred is not None and read > AMPLIFICATION_THRESHOLD * transferred}
