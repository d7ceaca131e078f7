"""Some of a run's jobs, with the labels and attempt numbers that they have among all of them."""

import sqlite3
from collections import Counter
from collections.abc import Sequence

from datapilot.identity.attempts import Attempt, link_attempts
from datapilot.store import jobs

Key = tuple[str, str]
"""A job's name and id."""


def keys_after(db: sqlite3.Connection, run: int, after: Sequence[str] | None, limit: int) -> list[Key]:
    query = """
        SELECT name, id FROM jobs INDEXED BY jobs_by_name
        WHERE run = ?1 AND name >= ?2 AND (name, id) > (?2, ?3) AND left_out IS NULL ORDER BY name, id LIMIT ?4
    """
    return [(name, job) for name, job in db.execute(query, (run, *(after or ("", "")), limit))]


def attempts_at(db: sqlite3.Connection, run: int, keys: Sequence[Key], *, timelines: bool = False) -> list[Attempt]:
    """In the order given."""
    names = {name for name, _ in keys}
    # A job that is really called "sort #2" keeps that label from the second job called "sort".
    lookalikes = (
        "SELECT name FROM jobs INDEXED BY jobs_by_name WHERE run = ?1 AND name > ?2 || ' #' AND name < ?2 || ' $'"
    )
    namesakes = jobs.named(db, run, names, timelines=timelines)
    repeated = [name for name, count in Counter(job.name for job in namesakes).items() if count > 1]
    others = {other for name in repeated for (other,) in db.execute(lookalikes, (run, name))} - names
    by_id = {attempt.job.id: attempt for attempt in link_attempts([*namesakes, *jobs.named(db, run, others)])}
    return [by_id[job] for _, job in keys]
