"""Choose the runs that a view shows, so that its cost follows the view and not the ledger's history."""

import heapq
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from datapilot.model.labels import GROUP_LABELS
from datapilot.store.summary import RunSummary, summaries_of
from datapilot.store.tags import UNSUCCESSFUL, where

FRESH_FAILURE_SECONDS = 3600
RUNS_PER_QUERY = 500
FEWEST_PER_GROUP = 3
"""Fewer runs of one provider give no useful mean."""
_GROUP = "pipeline, samples, compute, storage"
_NEWEST_FIRST = "ORDER BY started_at DESC, id DESC"


class View(NamedTuple):
    """Some of the runs that match, oldest first."""

    runs: list[RunSummary]
    matching: int

    @property
    def coverage(self) -> str | None:
        """What to tell the reader, unless every matching run is here."""
        if len(self.runs) >= self.matching:
            return None
        return (
            f"This covers {len(self.runs):,} of {self.matching:,} runs: the latest failures, those that are running,"
            " and the newest of each provider, beginning with the pipelines that ran on several."
        )


def count(db: sqlite3.Connection, filters: Mapping[str, str]) -> int:
    condition, values = where(filters)
    return int(db.execute(f"SELECT count(*) FROM runs {f'WHERE {condition}' if values else ''}", values).fetchone()[0])


def _ids(db: sqlite3.Connection, filters: Mapping[str, str], rest: str, limit: int, index: str = "") -> list[int]:
    condition, values = where(filters)
    query = f"SELECT id FROM runs {index and f'INDEXED BY {index}'} WHERE {condition} {rest} LIMIT ?"
    return [run for (run,) in db.execute(query, (*values, limit))]


def newest(db: sqlite3.Connection, filters: Mapping[str, str], limit: int = -1) -> list[int]:
    """The ids of the matching runs that began last, newest first."""
    return _ids(db, filters, _NEWEST_FIRST, limit)


def unsuccessful(db: sqlite3.Connection, filters: Mapping[str, str]) -> list[int]:
    """The ids of the matching runs that are running, and then of those that failed or were lost. Newest first."""
    order = "ORDER BY status != 'running', started_at DESC, id DESC"
    return _ids(db, filters, f"AND {UNSUCCESSFUL} {order}", -1, "runs_unsuccessful")


def providers(db: sqlite3.Connection) -> list[tuple[str, str]]:
    """Each compute and storage, in the order in which the ledger first had a run of it."""
    # Leaving out the first saves counting its groups, of which a cluster's history may have one for each job.
    first = "SELECT compute, storage, id AS first FROM runs ORDER BY id LIMIT 1"
    others = f"""
        SELECT compute, storage, min(id) FROM runs
        WHERE (compute, storage) != (SELECT compute, storage FROM ({first})) GROUP BY {_GROUP}
    """
    query = (
        f"SELECT compute, storage FROM (SELECT * FROM ({first}) UNION ALL {others}) GROUP BY 1, 2 ORDER BY min(first)"
    )
    return [(compute, storage) for compute, storage in db.execute(query)]


def arrived_after(db: sqlite3.Connection, filters: Mapping[str, str], run: int, limit: int) -> list[int]:
    """The ids of the next matching runs. Ids are never used twice, and a new run gets the highest."""
    return _ids(db, filters, f"AND id > {run:d} ORDER BY id", limit)


def most_wanted(db: sqlite3.Connection, filters: Mapping[str, str], limit: int) -> list[int]:
    """The ids of the runs that a view must least do without, in that order."""
    alarms = "AND alarm_at IS NOT NULL {} ORDER BY alarm_at DESC"
    is_fresh = f"AND alarm_at > {time.time() - FRESH_FAILURE_SECONDS}"
    fresh = _ids(db, filters, alarms.format(is_fresh), limit, "runs_by_alarm")
    # Each kind takes its turn, at its own pace, so that no flood of one kind hides another.
    kinds = (
        (_ids(db, filters, "AND status = 'running' ORDER BY id DESC", limit, "runs_running"), 1.0),
        (newest_of_each_group(db, filters, limit), 1.01),
        (_ids(db, filters, alarms.format(""), limit // 8 + 1, "runs_by_alarm"), 8.0),
        (newest(db, filters, limit // 8 + 1), 8.01),
    )
    turns = sorted((place * pace, run) for ids, pace in kinds for place, run in enumerate(ids, 1))
    return list(dict.fromkeys([*fresh, *(run for _, run in turns)]))[:limit]


def shortlist(
    db: sqlite3.Connection, filters: Mapping[str, str], length: int, *, ranked: bool = False
) -> list[str] | None:
    """The pipelines that may have run on several providers, and the `length` latest of all or of those that are ranked.

    An import of `sacct` makes a pipeline of every job's name. Unless there are far more than `length`, this is None.
    """
    names = """
        WITH RECURSIVE names (name) AS (
            SELECT min(pipeline) FROM runs UNION ALL
            SELECT (SELECT min(pipeline) FROM runs WHERE pipeline > name) FROM names WHERE name NOT NULL LIMIT ?1
        )
        SELECT count(name) = ?1 FROM names
    """
    if filters.keys() & {"run", "pipeline"} or not db.execute(names, (2 * length,)).fetchone()[0]:
        return None
    condition, values = where(filters)
    # Whatever has a rival has also run away from any one provider. That of the middle run is likely the commonest.
    middle = "SELECT compute, storage FROM runs ORDER BY started_at LIMIT 1 OFFSET (SELECT count(*) / 2 FROM runs)"
    away = f"SELECT DISTINCT pipeline FROM runs WHERE {condition} AND (compute, storage) != ({middle})"
    latest, bound = f"SELECT DISTINCT pipeline FROM runs INDEXED BY runs_by_start WHERE {condition}", list(values)
    if ranked:
        # A failure also counts as a ranking's latest run.
        has_ranking = f"(pipeline, samples) IN (SELECT pipeline, samples FROM runs WHERE {condition} AND compared)"
        latest += f" AND (compared OR (status != 'running' AND NOT excluded AND {has_ranking}))"
        bound += values
    found = (*db.execute(away, values), *db.execute(f"{latest} {_NEWEST_FIRST} LIMIT ?", (*bound, length)))
    return list({pipeline for (pipeline,) in found})


def among(pipelines: Sequence[str] | None) -> tuple[str, list[str]]:
    """More of a condition, and its value."""
    return (
        ("", []) if pipelines is None else ("AND pipeline IN (SELECT value FROM json_each(?))", [json.dumps(pipelines)])
    )


def newest_of_each_group(db: sqlite3.Connection, filters: Mapping[str, str], limit: int) -> list[int]:
    (condition, values), (listed, names) = where(filters), among(shortlist(db, filters, limit))
    groups = db.execute(
        f"""
        SELECT {_GROUP}, runs, id, count(*) OVER (PARTITION BY pipeline, samples) > 1 AS has_rivals
        FROM (
            SELECT {_GROUP}, count(*) AS runs, max(started_at) AS latest, id
            FROM runs WHERE {condition} {listed} GROUP BY {_GROUP}
        )
        ORDER BY has_rivals DESC, latest DESC LIMIT ?
        """,
        (*values, *names, limit),
    ).fetchall()
    # A group's turn for its next run comes once the others have had theirs. Those with rivals get a head start.
    waiting = [(0 if group["has_rivals"] else FEWEST_PER_GROUP, place, 0) for place, group in enumerate(groups)]
    turns: list[tuple[int, int]] = []
    while waiting and len(turns) < limit:
        turn, place, depth = heapq.heappop(waiting)
        turns.append((place, depth))
        if depth + 1 < groups[place]["runs"]:
            heapq.heappush(waiting, (turn + 1, place, depth + 1))
    ids = {
        place: newest(db, {**filters, **{name: groups[place][name] for name in GROUP_LABELS}}, deepest + 1)
        if groups[place]["runs"] > 1
        else [groups[place]["id"]]
        for place, deepest in dict(turns).items()
    }
    return [ids[place][depth] for place, depth in turns]


def view(db: sqlite3.Connection, filters: Mapping[str, str], limit: int) -> View:
    """Every matching run if there are at most `limit`, or else the most wanted."""
    total = count(db, filters)
    return View(oldest_first(db, newest(db, filters) if total <= limit else most_wanted(db, filters, limit)), total)


def peers(db: sqlite3.Connection, run: RunSummary, limit: int) -> list[RunSummary]:
    """The run itself, and the newest runs of its pipeline and sample count on each provider. Oldest first."""
    workload = {"pipeline": run.labels.pipeline, "samples": run.labels.samples}
    return oldest_first(db, {run.id, *newest_of_each_group(db, workload, limit)})


def oldest_first(db: sqlite3.Connection, ids: Iterable[int]) -> list[RunSummary]:
    return sorted(summaries_of(db, ids), key=lambda run: (run.started_at or 0, run.id))


def one_by_one(db: sqlite3.Connection, ids: Sequence[int]) -> Iterator[RunSummary]:
    """In the order given, with only a few in memory at a time."""
    for first in range(0, len(ids), RUNS_PER_QUERY):
        some = ids[first : first + RUNS_PER_QUERY]
        by_id = {run.id: run for run in summaries_of(db, some)}
        yield from map(by_id.__getitem__, some)


def matching(
    db: sqlite3.Connection, filters: Mapping[str, str], since: float | None = None, until: float | None = None
) -> Iterator[RunSummary]:
    """Every matching run that began in this time, oldest first."""
    period = "".join(f"AND started_at {sign} {at} " for sign, at in ((">=", since), ("<", until)) if at is not None)
    return one_by_one(db, _ids(db, filters, period + _NEWEST_FIRST, -1)[::-1])


def changed_since(db: sqlite3.Connection, revision: int) -> dict[int, str]:
    """The status of each run that has changed."""
    return dict(db.execute("SELECT id, status FROM runs WHERE revision > ?", (revision,)).fetchall())


def size_of_change(db: sqlite3.Connection, revision: int, most_runs: int) -> tuple[int, int]:
    """How many runs have changed since, counting no further than `most_runs`, and the jobs of those that have ended."""
    changed = "SELECT iif(status = 'running', 0, jobs) AS jobs FROM runs WHERE revision > ? LIMIT ?"
    runs, jobs = db.execute(f"SELECT count(*), ifnull(sum(jobs), 0) FROM ({changed})", (revision, most_runs)).fetchone()
    return runs, jobs
