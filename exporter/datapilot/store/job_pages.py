"""Some of a run's jobs, with the labels and attempt numbers that they have among all of them."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from itertools import starmap

import msgspec

from datapilot.identity.attempts import Attempt, Link, Outline, links
from datapilot.store import bulk, jobs

Key = tuple[str, str]
"""A job's name and id."""


def keys_after(db: sqlite3.Connection, run: int, after: Sequence[str] | None, limit: int) -> list[Key]:
    query = """
        SELECT name, id FROM jobs INDEXED BY jobs_by_name
        WHERE run = ?1 AND name >= ?2 AND (name, id) > (?2, ?3) AND left_out IS NULL ORDER BY name, id LIMIT ?4
    """
    return [(name, job) for name, job in db.execute(query, (run, *(after or ("", "")), limit))]


def most_telling(db: sqlite3.Connection, run: int, words: Sequence[str], limit: int) -> list[Key]:
    """Of the jobs that hold every word, those that went wrong, then those that have not ended, then the longest."""
    text = "lower(name || ' ' || step || ' ' || status || ' ' || ifnull(node, '') || ' ' || ifnull(exit_code, ''))"
    query = f"""
        SELECT name, id FROM jobs WHERE run = ? AND left_out IS NULL {f"AND instr({text}, lower(?)) " * len(words)}
        ORDER BY status IN ('completed', 'cached'), status = 'pending', status = 'running', work_seconds DESC LIMIT ?
    """
    return [(name, job) for name, job in db.execute(query, (run, *words, limit))]


def timelines(db: sqlite3.Connection, run: int, ids: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The id and the samples, as JSON, of each of these jobs that has any."""
    for job in ids:
        yield from db.execute(
            "SELECT id, timeline FROM jobs WHERE run = ? AND id = ? AND timeline NOT NULL", (run, job)
        )


def times_of_others(
    db: sqlite3.Connection, run: int, listed: Iterable[str], steps: Iterable[str], origin: float, every: int
) -> list[tuple[str | None, str, msgspec.Raw]]:
    """When one in `every` of the jobs that are not `listed` began, how long it had waited, and how long it took.

    The times are in tenths of a second, the first of them since `origin`. They are grouped by step and by status.
    Steps other than the given ones are None. SQLite writes this JSON many times faster than Python would.
    """
    took = "coalesce(execution_seconds, work_seconds)"
    query = f"""
        SELECT lane, status, json_group_array(json_array(
            CAST(round(10 * (began - :origin)) AS INT), CAST(round(10 * (began - submitted_at)) AS INT),
            CAST(round(10 * coalesce(ended_at - began, iif(status = 'running', NULL, took))) AS INT)
        ))
        FROM (
            SELECT iif(step IN (SELECT value FROM json_each(:steps)), step, NULL) AS lane, status, submitted_at,
                ended_at, {took} AS took, coalesce(started_at, ended_at - {took}, submitted_at) AS began
            FROM jobs WHERE run = :run AND left_out IS NULL AND status != 'cached' AND rowid % :every = 0
                AND id NOT IN (SELECT value FROM json_each(:listed))
        )
        WHERE began NOT NULL GROUP BY lane, status
    """
    lists = {"listed": json.dumps(list(listed)), "steps": json.dumps(list(steps))}
    rows = db.execute(query, {"run": run, "origin": origin, "every": every, **lists})
    return [(step, status, msgspec.Raw(times)) for step, status, times in rows]


class Attempts:
    """Of one run. The jobs of a name are linked once, however often a page asks for some of them."""

    def __init__(self, db: sqlite3.Connection, run: int) -> None:
        self.db, self._run = db, run
        self._links: dict[str, list[Link[Outline]]] = {}

    def at(self, keys: Sequence[Key], *, timelines: bool = False) -> list[Attempt]:
        """In the order given, without the rows that do not count."""
        whole = {job.id: job for job in jobs.with_ids(self.db, self._run, (i for _, i in keys), timelines=timelines)}
        linked = (link for name in {name for name, _ in keys} for link in self._of_name(name) if link[0].id in whole)
        found = {job.id: Attempt(whole[job.id], label, number, retried) for job, label, number, retried in linked}
        return [found[job] for _, job in keys if job in found]

    def keys_of(self, label: str) -> list[Key]:
        """The attempts of the job that users know by this label, which may be its name and a number."""
        names = {label, label.rpartition(" #")[0]}
        return [(name, job.id) for name in names for job, own, _, _ in self._of_name(name) if own == label]

    def _of_name(self, name: str) -> list[Link[Outline]]:
        if name not in self._links:
            where = "FROM jobs INDEXED BY jobs_by_name WHERE run = ?1 AND left_out IS NULL"
            query = f"SELECT {', '.join(Outline.__struct_fields__)} {where} AND name = ?2"
            namesakes = list(starmap(Outline, bulk.tuples(self.db, query, self._run, name)))
            lookalikes = f"SELECT name {where} AND name > ?2 || ' #' AND name < ?2 || ' $'"
            taken = {other for (other,) in self.db.execute(lookalikes, (self._run, name))} if namesakes[1:] else ()
            self._links[name] = list(links(name, namesakes, taken))
        return self._links[name]
