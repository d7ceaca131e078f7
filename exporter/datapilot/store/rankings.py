"""What rankings ask of the runs. The index `runs_by_group` answers most of it, without reading any summary."""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from datapilot.identity.power import TOO_LOW
from datapilot.model.measures import DAEMON_MEASURES, EFFICIENCY, JOB_METRICS
from datapilot.model.tags import PREFIX, VERSION, checked_key
from datapilot.store import bulk, selection, tags
from datapilot.store.summary import RunSummary, summaries_of

FIGURES = {
    **{m.column: f"json_extract(summary, '$.totals.{m.column}')" for m in JOB_METRICS if m.column not in TOO_LOW},
    **{f"rclone_{m.column}": f"json_extract(summary, '$.rclone.{m.column}')" for m in DAEMON_MEASURES},
    **{m.column: f"json_extract(summary, '$.efficiency.{m.column}')" for m in EFFICIENCY},
    "wall_seconds": "whole_wall_seconds",
    "work_seconds": "total_work_seconds",
}
"""The SQL for each column of the run table that can be ranked without loading the runs."""
ANY = "(any)"
"""In place of a label that a ranking by something else does not tell apart."""
_ENDED = "status != 'running'"
_GROUP = "pipeline, samples, compute, storage"
_NEWEST_FIRST = "ORDER BY started_at DESC, id DESC"
Labels = Mapping[str, str]


class Tried(NamedTuple):
    """The runs of one pipeline and sample count on one compute and storage, counted."""

    pipeline: str
    samples: str
    compute: str
    storage: str
    choice: str | None
    """The value of the tag or label by which they were counted instead."""
    ended: int
    succeeded: int
    compared: int
    timed: int
    """This and what follows are of the compared runs."""
    resumed: int
    partly_measured: int
    fewest_jobs: int | None
    most_jobs: int | None
    first_version: str | None
    last_version: str | None
    """In the order of their text."""
    latest: float
    """When the newest run began."""
    revision: int
    """With `ended`, it changes whenever any of the runs does."""


def columns_of(summary: Mapping[str, Any]) -> dict[str, Any]:
    """What the index repeats of a run's summary."""
    is_resumed, jobs = "resumed" in summary["caveats"], summary["jobs_by_status"]
    return {
        "whole_wall_seconds": None if is_resumed else summary.get("wall_seconds"),
        "total_work_seconds": summary["totals"].get("work_seconds"),
        "succeeded_jobs": jobs.get("completed", 0) + jobs.get("cached", 0),
        "resumed": is_resumed,
        "partly_measured": "partial_measures" in summary["caveats"],
        "excluded": "excluded" in summary["caveats"],
        "version": summary.get("tags", {}).get(VERSION),
    }


def _query(db: sqlite3.Connection, columns: str, labels: Labels, rest: str, *values: object) -> sqlite3.Cursor:
    condition, wanted = tags.where(labels)
    return bulk.tuples(db, f"SELECT {columns} FROM runs WHERE {condition} {rest}", *wanted, *values)


def state(db: sqlite3.Connection) -> tuple[int, int]:
    """Changes whenever an ended run comes, goes or changes, and not for a run that is still running."""
    query = f"""
        SELECT (SELECT count(*) FROM runs) - (SELECT count(*) FROM runs WHERE status = 'running'),
            (SELECT revision FROM runs WHERE {_ENDED} ORDER BY revision DESC LIMIT 1)
    """
    ended, revision = db.execute(query).fetchone()
    return ended, revision or 0


def size(db: sqlite3.Connection, labels: Labels) -> tuple[int, int]:
    """How many compared runs there are, and of how many pairs of pipeline and sample count."""
    condition, wanted = tags.where(labels)
    compared = f"FROM runs WHERE {condition} AND compared"
    query = f"SELECT (SELECT count(*) {compared}), count(*) FROM (SELECT 1 {compared} GROUP BY pipeline, samples)"
    runs, workloads = db.execute(query, wanted * 2).fetchone()
    return runs, workloads


def tried(
    db: sqlite3.Connection, labels: Labels, by: str | None = None, pipelines: Sequence[str] | None = None
) -> list[Tried]:
    """Of the ended runs with these labels that nobody excluded. Those of one pipeline and sample count stand together.

    With `by`, a label or a prefixed tag, they are counted by that and not by compute and storage.
    """
    group, shown, (rest, names) = _GROUP, f"{_GROUP}, NULL", selection.among(pipelines)
    if by is not None:
        workload = [f"'{ANY}'" if name == by else name for name in ("pipeline", "samples")]
        # A tag's key has been checked, and holds no quote.
        choice = tags.VALUE_OF.replace("?", f"'{checked_key(by.removeprefix(PREFIX))}'") if ":" in by else by
        group, shown = "1, 2, 5", f"{', '.join(workload)}, '{ANY}', '{ANY}', {choice} AS choice"
        rest += " AND choice NOT NULL"
    columns = f"""
        {shown}, count(*), sum(status = 'succeeded'), sum(compared), sum(compared AND whole_wall_seconds NOT NULL),
        sum(compared AND resumed), sum(compared AND partly_measured),
        min(succeeded_jobs) FILTER (WHERE compared), max(succeeded_jobs) FILTER (WHERE compared),
        min(version) FILTER (WHERE compared), max(version) FILTER (WHERE compared),
        ifnull(max(started_at), 0), max(revision)
    """
    rest += f" AND {_ENDED} AND NOT excluded GROUP BY {group} ORDER BY {group}"
    return list(map(Tried._make, _query(db, columns, labels, rest, *names)))


def places(db: sqlite3.Connection, labels: Labels) -> dict[tuple[str, str], int]:
    """How many of the compared runs ran on each compute and storage."""
    found = _query(db, "compute, storage, count(*)", labels, "AND compared GROUP BY 1, 2")
    return {(compute, storage): runs for compute, storage, runs in found}


def values(db: sqlite3.Connection, labels: Labels, figure: str) -> list[float]:
    """Of every compared run that has it."""
    return [value for (value,) in _query(db, FIGURES[figure], labels, "AND compared") if value is not None]


def usual_jobs(db: sqlite3.Connection, labels: Labels) -> int:
    """The commonest number of jobs that succeeded in a compared run, and the greater of two that are as common."""
    rest = "AND compared GROUP BY 1 ORDER BY count(*) DESC, 1 DESC LIMIT 1"
    return next((jobs for (jobs,) in _query(db, "succeeded_jobs", labels, rest)), 0)


def count_short(db: sqlite3.Connection, labels: Labels, usual: int) -> int:
    return int(_query(db, "count(*)", labels, "AND compared AND succeeded_jobs < ?", usual).fetchone()[0])


def names_of_short(db: sqlite3.Connection, labels: Labels, usual: int, limit: int) -> list[str]:
    return [name for (name,) in _query(db, "run", labels, "AND compared AND succeeded_jobs < ? LIMIT ?", usual, limit)]


def names_of_partly_measured(db: sqlite3.Connection, labels: Labels, limit: int) -> list[str]:
    return [name for (name,) in _query(db, "run", labels, "AND compared AND partly_measured LIMIT ?", limit)]


def newest(db: sqlite3.Connection, labels: Labels, limit: int) -> list[RunSummary]:
    """Compared runs, in no order."""
    found = _query(db, "id", labels, f"AND compared {_NEWEST_FIRST} LIMIT ?", limit)
    return summaries_of(db, [run for (run,) in found])


def before(db: sqlite3.Connection, run: RunSummary) -> list[int]:
    """The earlier compared runs with the same labels, newest first. One with no start has only its place to go by."""
    labels = {name: value for name, value in run.labels._asdict().items() if name != "run"}
    rest = f"AND compared AND ifnull((started_at, id) < (?, ?), id < ?) {_NEWEST_FIRST}"
    return [other for (other,) in _query(db, "id", labels, rest, run.started_at, run.id, run.id)]
