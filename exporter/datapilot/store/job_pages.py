"""Some of a run's jobs, with the labels and attempt numbers that they have among all of them."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from datapilot.identity.attempts import Attempt, link_attempts
from datapilot.model.records import Job
from datapilot.store import jobs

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


def keys_of_label(db: sqlite3.Connection, run: int, label: str) -> list[Key]:
    """The attempts of the job that users know by this label, which may be its name and a number."""
    namesakes = link_attempts(_outlines(db, run, {label, label.rpartition(" #")[0]}))
    return [(attempt.job.name, attempt.job.id) for attempt in namesakes if attempt.label == label]


def timelines(db: sqlite3.Connection, run: int, ids: Iterable[str]) -> Iterator[tuple[str, str]]:
    """The id and the samples, as JSON, of each of these jobs that has any."""
    for job in ids:
        yield from db.execute(
            "SELECT id, timeline FROM jobs WHERE run = ? AND id = ? AND timeline NOT NULL", (run, job)
        )


def times_of_others(
    db: sqlite3.Connection, run: int, listed: Iterable[str], steps: Iterable[str], origin: float, every: int
) -> list[tuple[str | None, str, list[list[int | None]]]]:
    """When one in `every` of the jobs that are not `listed` began, how long it had waited, and how long it took.

    The times are in tenths of a second, the first of them since `origin`. They are grouped by step and by status.
    Steps other than the given ones are None. SQLite does this many times faster than Python would.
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
    return [(step, status, json.loads(times)) for step, status, times in rows]


def attempts_at(db: sqlite3.Connection, run: int, keys: Sequence[Key], *, timelines: bool = False) -> list[Attempt]:
    """In the order given."""
    names = {name for name, _ in keys}
    # A job that is really called "sort #2" keeps that label from the second job called "sort".
    lookalikes = (
        "SELECT name FROM jobs INDEXED BY jobs_by_name WHERE run = ?1 AND name > ?2 || ' #' AND name < ?2 || ' $'"
    )
    namesakes = _outlines(db, run, names)
    repeated = [name for name, count in Counter(job.name for job in namesakes).items() if count > 1]
    others = {other for name in repeated for (other,) in db.execute(lookalikes, (run, name))} - names
    by_id = {attempt.job.id: attempt for attempt in link_attempts([*namesakes, *_outlines(db, run, others)])}
    whole = {job.id: job for job in jobs.with_ids(db, run, (job for _, job in keys), timelines=timelines)}
    return [by_id[job]._replace(job=whole[job]) for _, job in keys]


def _outlines(db: sqlite3.Connection, run: int, names: Iterable[str]) -> list[Job]:
    """Only what `link_attempts` reads. All the jobs of a large array may have one name."""
    query = """
        SELECT id, name, step, status, full_seconds, attempt, submitted_at, started_at, ended_at, on_failure, task_id,
            quality
        FROM jobs WHERE run = ? AND name IN (SELECT value FROM json_each(?)) AND left_out IS NULL
    """
    return [
        Job(
            *(job, name, step, status, {} if full is None else {"full_seconds": full}, attempt),
            submitted_at=submitted,
            started_at=started,
            ended_at=ended,
            on_failure=on_failure,
            task_id=task,
            quality=quality,
        )
        for job, name, step, status, full, attempt, submitted, started, ended, on_failure, task, quality in db.execute(
            query, (run, json.dumps(list(names)))
        )
    ]
