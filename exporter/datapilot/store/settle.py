"""Derive each changed run's outcome, totals and place in the means from its records."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from datapilot.identity.attempts import Attempt, link_attempts
from datapilot.model.measures import JOB_METRICS, NETWORK
from datapilot.model.records import OPEN_JOB_STATUSES, FileSet, Quality
from datapilot.store import daemons, jobs, pruning, stated_totals, steps
from datapilot.store.ledger import Ledger, add_to_counter
from datapilot.store.summary import Failure

MAX_FAILURES_KEPT = 20
AMPLIFICATION_THRESHOLD = 3.5
"""One upload to a backend with checksums already reads its data three times."""
MIN_AMPLIFIED_BYTES = 32 * 2**20
"""Below this, protocol overhead and Rclone's start-up would pass for amplification."""

# A brief job has no memory sample, a wrapped one may have no setup, and only containers count
# their network. None of these leaves a sum short.
_SUMMED = [m.column for m in JOB_METRICS if m.combine == "sum" and m.column != "setup_seconds" and m not in NETWORK]


@contextmanager
def settled(ledger: Ledger) -> Iterator[sqlite3.Connection]:
    """Read the ledger at a moment when every run's totals match its jobs."""
    with ledger.reading() as db:
        if not db.execute("SELECT 1 FROM runs WHERE unsettled").fetchone():
            yield db
            return
    # Holding the write lock keeps new records out between settling and reading.
    with ledger.writing() as db:
        settle(db)
        yield db


def settle(db: sqlite3.Connection) -> None:
    rows = db.execute("SELECT * FROM runs WHERE unsettled").fetchall()
    if not rows:
        return
    revision = add_to_counter(db, "revision")
    for row in rows:
        if row["pruned"]:
            status, summary = row["chosen_status"] or row["stated_status"], json.loads(row["summary"])
            summary["caveats"] = list(dict.fromkeys([*summary["caveats"], "pruned"]))
        else:
            steps.rebuild(db, row["id"])
            status, summary = _summarise(db, row)
            summary = stated_totals.restated(db, row["id"], summary)
        compared = status == "succeeded" and "partly_run" not in summary["caveats"]
        db.execute(
            "UPDATE runs SET unsettled = 0, revision = ?, status = ?, compared = ?, summary = ? WHERE id = ?",
            (revision, status, compared, json.dumps(summary), row["id"]),
        )
        _note_overlaps(db, row["id"], resumed="cached" in summary["jobs_by_status"])
    _count_shared_jobs_once(db, revision)


def _summarise(db: sqlite3.Connection, row: sqlite3.Row) -> tuple[str, dict[str, Any]]:
    run = row["id"]
    by_status = {
        part["status"]: part
        for part in db.execute(
            f"""
            SELECT status, count(*) AS jobs, min(coalesce(submitted_at, started_at)) AS first,
                max(ended_at) AS last, max(attempt) AS attempts, {", ".join(f"count({c}) AS {c}" for c in _SUMMED)}
            FROM jobs WHERE run = ? GROUP BY status
            """,
            (run,),
        )
    }
    untroubled = by_status.keys().isdisjoint(("failed", "aborted", "lost")) and all(
        (part["attempts"] or 1) == 1 for part in by_status.values()
    )
    troubled = [] if untroubled else _troubled_attempts(db, run)
    has_open_jobs = not by_status.keys().isdisjoint(OPEN_JOB_STATUSES)
    status = row["chosen_status"] or row["stated_status"] or _outcome(troubled, has_open_jobs, bool(by_status))

    fresh = [part for part in by_status.values() if part["status"] != "cached"]
    started_at = row["stated_start"] or min((part["first"] for part in fresh if part["first"]), default=None)
    ended_at = row["stated_end"] or max((part["last"] for part in fresh if part["last"]), default=None)
    if status == "running":
        ended_at = None
    elif status == "lost":
        ended_at = _found_lost_at(db, row) or ended_at
    wall_seconds = round(ended_at - started_at, 6) if started_at and ended_at and status != "lost" else None

    ended = db.execute(f"SELECT {steps.COMBINED} FROM steps WHERE run = ?", (run,)).fetchone()
    still_open = jobs.select(db, run, jobs.IS_OPEN, timelines=False) if has_open_jobs else []
    used = daemons.uses(db, run, started_at)
    rclone = steps.combine(daemon.measures for daemon in used)
    files = {
        part["role"]: FileSet._make((*part[1:5], bool(part["complete"])))
        for part in db.execute("SELECT * FROM file_sets WHERE run = ?", (run,))
    }
    completed = by_status.get("completed")
    # Snakemake and cwltool keep no figures of the jobs that they reuse.
    unpriced = "SELECT 1 FROM jobs WHERE run = ? AND status = 'cached' AND quality = ? AND work_seconds IS NULL"
    partly_run = "cached" in by_status and bool(db.execute(unpriced, (run, Quality.MEASURED)).fetchone())
    caveats = {
        "resumed": "cached" in by_status and not partly_run,
        "partly_run": partly_run,
        "partial_measures": completed and any(0 < completed[c] < completed["jobs"] for c in _SUMMED),
        "retries_uncounted": any(attempt.number is None for attempt in troubled),
        "sizes_incomplete": not all(file_set.complete for file_set in files.values())
        # Another node's daemon may have been uploading when the sizes were taken.
        or ("output" in files and daemons.were_uploading(db, run, files["output"].taken_at)),
        "shared_daemon": any(daemon.shared for daemon in used),
        "uploads_unfinished": status != "running" and rclone.get("pending_uploads"),
        **_amplification(rclone),
    }
    return status, {
        "started_at": started_at,
        "ended_at": ended_at,
        "wall_seconds": wall_seconds,
        "upload_seconds": row["upload_seconds"],
        "totals": steps.combine([steps.known_measures(ended), *(job.measures for job in still_open)]),
        "jobs_by_status": {name: part["jobs"] for name, part in by_status.items()},
        "retried_jobs": _retried_jobs(troubled),
        "failures": _latest_failures(db, run, troubled),
        "pending_since": by_status["pending"]["first"] if "pending" in by_status else None,
        "daemons": used,
        "rclone": rclone,
        "files": files,
        "caveats": [name for name, applies in caveats.items() if applies],
    }


def _found_lost_at(db: sqlite3.Connection, row: sqlite3.Row) -> Any:
    if row["stated_status"] == "lost":
        return row["heard_at"]
    return db.execute("SELECT max(heard_at) FROM jobs WHERE run = ? AND status = 'lost'", (row["id"],)).fetchone()[0]


def _troubled_attempts(db: sqlite3.Connection, run: int) -> list[Attempt]:
    """All attempts of the jobs that went wrong or were retried."""
    condition = """
        name IN (SELECT name FROM jobs WHERE run = ? AND (status IN ('failed', 'aborted', 'lost') OR attempt > 1))
    """
    return link_attempts(jobs.select(db, run, condition, (run,), timelines=False))


def _outcome(troubled: list[Attempt], has_open_jobs: bool, has_jobs: bool) -> str:
    # Daemon readings or sizes can arrive ahead of the first job.
    if has_open_jobs or not has_jobs:
        return "running"
    endings = {attempt.job.status for attempt in troubled if attempt.ends_run}
    if not endings:
        return "succeeded"
    return "lost" if endings == {"lost"} else "failed"


def _retried_jobs(troubled: list[Attempt]) -> dict[int, int]:
    numbers = (attempt.number or 1 for attempt in troubled if not attempt.retried)
    return dict(sorted(Counter(number for number in numbers if number > 1).items()))


def _latest_failures(db: sqlite3.Connection, run: int, troubled: list[Attempt]) -> list[Failure]:
    if not troubled:
        return []
    heard = dict(db.execute("SELECT id, heard_at FROM jobs WHERE run = ? AND status IN ('failed', 'lost')", (run,)))
    by_kind: dict[tuple[str, str], list[Failure]] = {}
    for attempt in troubled:
        if (job := attempt.job).id in heard:
            identity = (attempt.label, job.step, attempt.number_label, job.status, attempt.handling)
            failure = Failure(*identity, job.node, job.exit_code, heard[job.id] or job.ended_at)
            by_kind.setdefault((attempt.handling, job.status), []).append(failure)
    # Each kind keeps its share, so that a storm of retries cannot hide a final failure.
    share = MAX_FAILURES_KEPT // max(len(by_kind), 1)
    return [f for kind in sorted(by_kind) for f in sorted(by_kind[kind], key=lambda f: -(f.at or 0))[:share]]


def _amplification(rclone: Mapping[str, float]) -> dict[str, bool]:
    """Tell why Rclone read more than it moved. docs/rclone.md gives the reasoning."""
    read, written = rclone.get("read_bytes", 0), rclone.get("written_bytes")
    if written is None or read < MIN_AMPLIFIED_BYTES or rclone.get("pending_uploads"):
        return {}
    # Whatever passes through the cache is also written; discarded read-ahead never is.
    if read > 2 * written:
        return {"discarded_read_ahead": True}
    transferred = rclone.get("transferred_bytes")
    return {"cache_passes": transferred is not None and read > AMPLIFICATION_THRESHOLD * transferred}


def _note_overlaps(db: sqlite3.Connection, run: int, *, resumed: bool) -> None:
    """Find the runs that reuse this one's jobs, or whose jobs it reuses."""
    if not db.execute("SELECT 1 FROM jobs INDEXED BY jobs_cached WHERE status = 'cached'").fetchone():
        return
    reused_from = "OR mine.status = 'cached' AND other.status = 'completed'" if resumed else ""
    # A hash has only 32 bits, so the step and the time taken must agree as well.
    others = db.execute(
        f"""
        SELECT DISTINCT other.run FROM (
            SELECT DISTINCT fingerprint, step, status, work_seconds FROM jobs
            WHERE run = :run AND status IN ('completed', 'cached')
        ) mine CROSS JOIN jobs other ON other.fingerprint = mine.fingerprint
        WHERE other.run != :run AND other.step = mine.step
            AND (other.status = 'cached' {reused_from})
            AND ifnull(abs(other.work_seconds - mine.work_seconds), 0) <= 1
        """,
        {"run": run},
    ).fetchall()
    reused = jobs.select(db, run, "status = 'cached'", timelines=False) if resumed else []
    for other in {*(other for (other,) in others), *pruning.holders(db, reused)}:
        link_overlap(db, run, other)


def link_overlap(db: sqlite3.Connection, run: int, other: int) -> None:
    db.executemany("INSERT OR IGNORE INTO overlaps VALUES (?, ?)", [(run, other), (other, run)])


def _count_shared_jobs_once(db: sqlite3.Connection, revision: int) -> None:
    """Of successful runs that share jobs, the one that reused least is compared."""
    others: dict[int, set[int]] = {}
    for run, other in db.execute("SELECT run, other FROM overlaps"):
        others.setdefault(run, set()).add(other)
    rows = db.execute(
        """
        SELECT id, compared FROM runs WHERE id IN (SELECT run FROM overlaps) AND status = 'succeeded'
            AND 'partly_run' NOT IN (SELECT value FROM json_each(summary, '$.caveats'))
        ORDER BY ifnull(json_extract(summary, '$.jobs_by_status.cached'), 0),
            json_extract(summary, '$.started_at') NULLS LAST, id
        """
    ).fetchall()
    counted: set[int] = set()
    for run, was_compared in rows:
        if compared := counted.isdisjoint(others[run]):
            counted.add(run)
        if compared != was_compared:
            db.execute("UPDATE runs SET compared = ?, revision = ? WHERE id = ?", (compared, revision, run))
