"""The few columns that explain a run. Whole jobs take several times as long to read."""

import sqlite3
from typing import NamedTuple

from datapilot.model.labels import UNKNOWN
from datapilot.store import bulk
from datapilot.store.jobs import IS_TROUBLED
from datapilot.store.summary import RunSummary

_GROUP = ("pipeline", "samples", "compute", "storage")


class TimedJob(NamedTuple):
    """One attempt. The names are those of `Job` and its measures."""

    name: str
    step: str
    status: str
    node: str | None = None
    submitted_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    work_seconds: float | None = None
    setup_seconds: float | None = None
    execution_seconds: float | None = None
    cpus: float | None = None
    cpu_seconds: float | None = None
    memory_bytes: float | None = None
    peak_resident_memory_bytes: float | None = None
    input_bytes: float | None = None
    mount_bytes: float | None = None
    """The reads and writes that could have gone through a mount, which no disk read does."""


class Sibling(NamedTuple):
    """A run that is compared with another as its equal."""

    id: int
    revision: int
    jobs: int


def of_run(db: sqlite3.Connection, run: int) -> list[TimedJob]:
    columns = ", ".join((*TimedJob._fields[:-1], "max(read_bytes - ifnull(disk_read_bytes, 0), 0) + written_bytes"))
    return list(
        map(TimedJob._make, bulk.tuples(db, f"SELECT {columns} FROM jobs WHERE run = ? AND left_out IS NULL", run))
    )


def completions(db: sqlite3.Connection, run: int) -> list[tuple[str, float | None, float | None, float | None]]:
    """The step, end, Work and input size of each job that the run itself completed."""
    columns = "step, ended_at, work_seconds, input_bytes"
    query = f"SELECT {columns} FROM jobs WHERE run = ? AND status = 'completed' AND left_out IS NULL"
    return bulk.tuples(db, query, run).fetchall()


def done_by_step(db: sqlite3.Connection, run: int) -> dict[str, int]:
    """Completed and cached jobs, counted without reading them. A step that has none is absent."""
    done = dict(bulk.tuples(db, "SELECT step, jobs FROM steps WHERE run = ?", run))
    query = f"""
        SELECT step, count(*) FROM jobs INDEXED BY jobs_troubled
        WHERE run = ? AND {IS_TROUBLED} AND status IN ('failed', 'aborted', 'lost') AND left_out IS NULL GROUP BY step
    """
    for step, count in bulk.tuples(db, query, run):
        done[step] = done.get(step, count) - count
    return {step: count for step, count in done.items() if count}


def siblings(db: sqlite3.Connection, run: RunSummary, most_runs: int, most_jobs: int) -> list[Sibling]:
    """The newest other runs with the same labels that succeeded from scratch. The first may have any size."""
    if run.labels.pipeline == UNKNOWN:
        return []
    query = f"""
        SELECT id, revision, jobs FROM runs WHERE {" AND ".join(f"{name} = ?" for name in _GROUP)}
        AND compared AND NOT cached_jobs AND id != ? ORDER BY started_at DESC LIMIT ?
    """
    found: list[Sibling] = []
    for row in bulk.tuples(db, query, *(getattr(run.labels, name) for name in _GROUP), run.id, most_runs).fetchall():
        if found and sum(one.jobs for one in found) + row[2] > most_jobs:
            break
        found.append(Sibling(*row))
    return found


def last_end(db: sqlite3.Connection, run: int) -> float | None:
    query = "SELECT max(ended_at) FROM jobs WHERE run = ? AND status != 'cached' AND left_out IS NULL"
    return db.execute(query, (run,)).fetchone()[0]  # type: ignore[no-any-return]
