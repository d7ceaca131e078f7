"""Drop the single jobs of old runs, and keep their totals.

A few bytes stay for each job: its mark, by which a later import or resume still recognises it.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Sequence

from datapilot.errors import InputError, excerpt
from datapilot.identity.facts import Facts
from datapilot.identity.times import WIDEST_ZONE_GAP_SECONDS
from datapilot.model.records import Job, Run
from datapilot.store import jobs, runs

_HAS_ROWS = "EXISTS (SELECT 1 FROM jobs WHERE run = runs.id)"
_CAN_SHRINK = "(watched_by IS NULL OR timeline NOT NULL)"


def _mark(job: Job) -> int:
    """A hash has only 32 bits, and a wrapped job has none. Stored marks fix this spelling."""
    key = job.fingerprint or (job.likeness and f"~{job.likeness}") or job.id
    # An allocation has its task's hash, but not its step.
    return _digest("" if job.watched_by else job.step, key)


def _digest(step: str, key: str) -> int:
    digest = hashlib.blake2b(f"{step}\n{key}".encode(errors="replace"), digest_size=8)
    return int.from_bytes(digest.digest(), signed=True)


def prunable(db: sqlite3.Connection, ended_before: float, *, only: int | None = None) -> list[int]:
    """Settled runs that are over. One that does not say when it ended is never old."""
    query = f"""
        SELECT id FROM runs WHERE NOT pruned AND status != 'running' AND ended_at < ?
        AND NOT EXISTS (SELECT 1 FROM jobs WHERE run = runs.id AND {jobs.IS_OPEN} AND left_out IS NULL)
        AND (EXISTS (SELECT 1 FROM jobs WHERE run = runs.id AND {_CAN_SHRINK}) OR NOT {_HAS_ROWS})
        {"" if only is None else f"AND id = {only:d}"}
    """
    return [run for (run,) in db.execute(query, (ended_before,))]


def prune(db: sqlite3.Connection, run: int) -> int:
    """Return the number of jobs dropped. The run must be settled."""
    rows = jobs.rows_of_run(db, run)
    if rows and all(row.job.watched_by for row in rows):
        # Allocations have to stay in any case, so their run stays open to a requeue or to its tasks' trace.
        jobs.save(db, run, list(map(_without_timeline, rows)))
        runs.update(db, run, runs.HAS_CHANGED)
        return 0
    observations = [job for row in rows for job in row.observations if not job.watched_by]
    marks = [(_mark(job), run, job.status == "cached") for job in observations]
    marks += [
        (_digest("", job.fingerprint), run, False) for job in observations if job.fingerprint and job.status != "cached"
    ]
    db.executemany("INSERT OR IGNORE INTO pruned_jobs VALUES (?, ?, ?)", marks)
    # A later listing knows an allocation by its times, which a mark cannot tell.
    db.execute("DELETE FROM jobs WHERE run = ? AND watched_by IS NULL", (run,))
    db.execute("UPDATE jobs SET left_out = 'covered', timeline = NULL, observations = NULL WHERE run = ?", (run,))
    # With no jobs left to show the outcome, it has to be stated.
    (status,) = db.execute("SELECT status FROM runs WHERE id = ?", (run,)).fetchone()
    facts = runs.facts_of(db, run)
    if not facts.edits.get("status"):
        facts = facts._replace(
            statements={**facts.statements, "wrapper": facts.statements.get("wrapper", Run())._replace(status=status)}
        )
    runs.save(db, run, facts._replace(pruned=True, whole=True), may_rename=False)
    return sum(row.left_out is None for row in rows)


def _without_timeline(row: jobs.Row) -> jobs.Row:
    observations = tuple(job._replace(timeline=None) for job in row.observations)
    return row._replace(job=row.job._replace(timeline=None), observations=observations)


def _holders(db: sqlite3.Connection, some_jobs: Iterable[Job]) -> dict[int, dict[int, bool]]:
    """Each pruned run that held any of the jobs, with their marks and whether it had them cached."""
    found: dict[int, dict[int, bool]] = {}
    if db.execute("SELECT 1 FROM pruned_jobs").fetchone():
        by_mark = {_mark(job): job for job in some_jobs}
        query = """
            SELECT id, mark, cached, started_at, ended_at FROM pruned_jobs JOIN runs ON id = pruned_jobs.run
            WHERE mark IN (SELECT value FROM json_each(?))
        """
        for run, mark, cached, started_at, ended_at in db.execute(query, (json.dumps(list(by_mark)),)):
            job, slack = by_mark[mark], WIDEST_ZONE_GAP_SECONDS
            # An allocation's mark is only a hash, which repeats by chance, so the day must agree as well.
            if not (job.watched_by and job.began_at) or (started_at or 0) - slack <= job.began_at <= ended_at + slack:
                found.setdefault(run, {})[mark] = bool(cached)
    return found


def that_ran_pruned_tasks(db: sqlite3.Connection, allocations: Sequence[Job]) -> list[Job]:
    hosts = [job for job in allocations if job.fingerprint]
    held = set().union(*_holders(db, hosts).values())
    return [job for job in hosts if held and _mark(job) in held]


def reused_from(db: sqlite3.Connection, arrived: Iterable[Job]) -> list[int]:
    return list(_holders(db, (job for job in arrived if job.status == "cached" and (job.fingerprint or job.likeness))))


def without_pruned(db: sqlite3.Connection, facts: Facts, arrived: Sequence[Job]) -> tuple[int | None, Sequence[Job]]:
    """The pruned run that held some of these jobs, and the jobs that it did not hold."""
    for run, held in _holders(db, arrived).items():
        rest = [job for job in arrived if held.get(_mark(job)) != (job.status == "cached")]
        is_proven = any(job.fingerprint and job.status != "cached" and held.get(_mark(job)) is False for job in arrived)
        if rest and facts.whole and facts.source:
            if is_proven:
                name = excerpt(runs.labels_of(db, run).run)
                cause = f"has more jobs than the pruned run {name}. Delete that run, and import it again"
                raise InputError(facts.source, cause)
        elif is_proven or (len(rest) < len(arrived) and _is_of(db, run, facts, arrived)):
            return run, rest
    return None, arrived


def _is_of(db: sqlite3.Connection, run: int, facts: Facts, arrived: Sequence[Job]) -> bool:
    """Jobs that no engine hashed can look alike by chance, so the file, the name or the time must agree too."""
    stored = runs.facts_of(db, run)
    if facts.run_id and stored.run_id:
        return facts.run_id == stored.run_id
    if (facts.source and stored.source == facts.source) or (facts.is_named and stored.answers_to(facts.name.value)):
        return True
    started_at, ended_at = db.execute("SELECT started_at, ended_at FROM runs WHERE id = ?", (run,)).fetchone()
    ends = [job.ended_at for job in arrived if job.ended_at]
    return bool(facts.source and ends and started_at and started_at - 1 <= max(ends) <= ended_at + 1)
