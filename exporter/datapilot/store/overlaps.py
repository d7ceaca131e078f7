"""Runs that hold the same job, through a resume or a second name. The means take only one of them."""

import heapq
import sqlite3
from collections.abc import Iterable

from datapilot.store import runs

MAX_NAMED = 100


def link(db: sqlite3.Connection, run: int, others: Iterable[int]) -> None:
    if pairs := [pair for other in others if other != run for pair in ((run, other), (other, run))]:
        db.executemany("INSERT OR IGNORE INTO overlaps VALUES (?, ?)", pairs)
        runs.update(db, run)


def of_run(db: sqlite3.Connection, run: int) -> set[int]:
    return {other for (other,) in db.execute("SELECT other FROM overlaps WHERE run = ?", (run,))}


def names(db: sqlite3.Connection, run: int) -> list[str]:
    query = (
        "SELECT runs.run FROM overlaps JOIN runs ON id = other WHERE overlaps.run = ? ORDER BY NOT compared, runs.run"
    )
    return [name for (name,) in db.execute(query, (run,)).fetchmany(MAX_NAMED)]


def forget(db: sqlite3.Connection, run: int) -> None:
    for other in of_run(db, run):
        runs.update(db, other)
    db.execute("DELETE FROM overlaps WHERE run = ?1 OR other = ?1", (run,))


def link_reuse(db: sqlite3.Connection, run: int, candidates: Iterable[int]) -> None:
    """Link those that reuse this run's jobs, or whose jobs it reuses."""
    # A hash has only 32 bits, so the step and the time taken must agree as well.
    queries = [
        f"""
        SELECT 1 FROM jobs mine CROSS JOIN jobs other INDEXED BY jobs_by_{key}
        WHERE mine.run = ?1 AND other.run = ?2 AND other.{key} = mine.{key} AND other.step = mine.step
            AND 'cached' IN (mine.status, other.status) AND NOT (mine.provisional OR other.provisional)
            AND mine.status IN ('completed', 'cached') AND other.status IN ('completed', 'cached')
            AND ifnull(abs(other.work_seconds - mine.work_seconds), 0) <= 1
        """
        for key in ("fingerprint", "likeness")
    ]
    unlinked = set(candidates) - of_run(db, run) - {run}
    may_reuse = "SELECT 1 FROM jobs INDEXED BY jobs_cached WHERE run IN (?1, ?2) AND status = 'cached'"
    checked = (other for other in unlinked if db.execute(may_reuse, (run, other)).fetchone())
    link(db, run, [other for other in checked if any(db.execute(q, (run, other)).fetchone() for q in queries)])


_ORDER = "cached_jobs, ifnull(started_at, 1e99), runs.run"


def choose_compared(db: sqlite3.Connection, changed: Iterable[int], revision: int) -> None:
    """Of successful runs that share jobs, the one that reused least is compared."""
    state = f"SELECT {_ORDER}, id, eligible, compared FROM runs"
    neighbours = "JOIN overlaps ON other = id WHERE overlaps.run = ?"
    unsure = set(changed)
    waiting = sorted(tuple(db.execute(f"{state} WHERE id = ?", (run,)).fetchone()[:4]) for run in unsure)
    while waiting:
        *order, run = heapq.heappop(waiting)
        is_eligible, was_compared = db.execute("SELECT eligible, compared FROM runs WHERE id = ?", (run,)).fetchone()
        is_outranked = f"SELECT 1 FROM runs {neighbours} AND compared AND eligible AND ({_ORDER}) < (?, ?, ?)"
        compared = bool(is_eligible) and db.execute(is_outranked, (run, *order)).fetchone() is None
        if compared != was_compared:
            db.execute("UPDATE runs SET compared = ?, revision = ? WHERE id = ?", (compared, revision, run))
        # Its place in the order may have changed too.
        if compared != was_compared or (compared and run in unsure):
            affected = "compared" if compared and not was_compared else "eligible"
            for *other_order, other, _, _ in db.execute(f"{state} {neighbours} AND {affected}", (run,)).fetchall():
                if (*other_order, other) not in waiting:
                    heapq.heappush(waiting, (*other_order, other))
        unsure.discard(run)
