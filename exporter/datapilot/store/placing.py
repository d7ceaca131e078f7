"""Find the allocations that changed jobs are or ran in, and say where each of their rows belongs. This only reads."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from datapilot.identity import allocations
from datapilot.identity.facts import FactsOf
from datapilot.identity.labels import Weight
from datapilot.identity.merge import merged, with_undated_at_latest
from datapilot.model.records import Job
from datapilot.store import find
from datapilot.store.jobs import Row

Stored = tuple[int, Row]
"""A row, and the run that holds it."""


class Allocation(NamedTuple):
    """One scheduler job, and what may have run inside it."""

    attempts: list[Stored]
    others: list[Stored]
    has_all_others: bool


class Move(NamedTuple):
    """A job that belongs in another run."""

    run: int
    job: Job
    to: int


class Rewrite(NamedTuple):
    """A row that changes where it is."""

    run: int
    before: Row
    after: Row


def around(db: sqlite3.Connection, changed: Sequence[tuple[int, Job]], facts: FactsOf) -> list[Allocation]:
    attempts_by_id: dict[str | None, list[Stored]] = defaultdict(list)
    for run, row in find.allocations_around(db, [job for _, job in changed]):
        if not facts(run).pruned:
            attempts_by_id[row.job.allocation].append((run, row))
    if not attempts_by_id:
        return []
    unsure = _unsure([stored for attempts in attempts_by_id.values() for stored in attempts], changed)
    inner_by_key: dict[str, dict[tuple[int, str], Stored]] = defaultdict(dict)
    for run, row in (*find.inside(db, unsure), *_changed_commands(db, changed)):
        for key in () if row.job.watched_by else _keys(row.job):
            inner_by_key[key][run, row.job.id] = (run, row)
    unsure_ids, found = {job.allocation for job in unsure}, []
    for allocation, attempts in attempts_by_id.items():
        keys = [key for _, row in attempts for key in _keys(row.job)]
        others = {place: stored for key in keys for place, stored in inner_by_key[key].items()}
        found.append(Allocation(attempts, list(others.values()), has_all_others=allocation in unsure_ids))
    return found


def _unsure(attempts: Sequence[Stored], changed: Sequence[tuple[int, Job]]) -> list[Job]:
    """One more command in a covered allocation changes nothing for the thousands before it, so those stay unread."""
    runs_by_key: dict[str, set[int | None]] = defaultdict(set)
    for run, job in changed:
        for key in _keys(job):
            runs_by_key[key].add(None if job.watched_by else run)
    return [
        row.job
        for run, row in attempts
        if row.left_out != "covered" or any(runs_by_key[key] - {run} for key in _keys(row.job))
    ]


def _changed_commands(db: sqlite3.Connection, changed: Sequence[tuple[int, Job]]) -> list[Stored]:
    by_run: dict[int, list[Job]] = defaultdict(list)
    for run, job in changed:
        if job.allocation and not job.watched_by:
            by_run[run].append(job)
    return [(run, row) for run, commands in by_run.items() for row in find.rows_like(db, run, commands)]


def _keys(job: Job) -> list[str]:
    return [key for key in (job.scheduler_job, job.array_task, job.fingerprint) if key]


def steps(allocation: Allocation, facts: FactsOf) -> Iterator[Move | Rewrite]:
    """Rows that move are touched again, and are rewritten only once they are all in one run."""
    attempts, others = _with_undated_at_latest(allocation.attempts), allocation.others
    for (run, before), (_, after) in zip(allocation.attempts, attempts, strict=True):
        if before != after:
            yield Rewrite(run, before, after)
    for chain in allocations.arranged(_observed(attempts), _observed(others)):
        own = [attempts[placed.place] for placed in chain]
        inner = [others[place] for placed in chain for place in placed.inside]
        if moves := _moves(own, _of_one_submission(own[0], inner), facts):
            yield from moves
            continue
        for placed in chain:
            run, row = attempts[placed.place]
            stays_out = row.left_out == "engine" or row.job.provisional or not allocation.has_all_others
            left_out = "covered" if placed.inside else row.left_out if stays_out else None
            rewrites = [Rewrite(run, row, row._replace(job=placed.job, left_out=left_out))]
            for place, job in placed.inside.items():
                holder, command = others[place]
                rewrites.append(Rewrite(holder, command, command._replace(job=job)))
            yield from (rewrite for rewrite in rewrites if rewrite.before != rewrite.after)


def _with_undated_at_latest(attempts: list[Stored]) -> list[Stored]:
    if len(attempts) == 1:
        return attempts
    shared_out = with_undated_at_latest([row.observations for _, row in attempts])
    return [
        (run, row if own == row.observations else row._replace(job=merged(own), observations=own))
        for (run, row), own in zip(attempts, shared_out, strict=True)
    ]


def _of_one_submission(allocation: Stored, inner: list[Stored]) -> list[Stored]:
    """An undated allocation holds the commands of every job of its id, and must not draw them together."""
    home, row = allocation
    if not (inner and allocations.is_undated(row.job)):
        return inner
    _, chosen = max(inner, key=lambda stored: (stored[0] == home, stored[1].job.began_at or 0))
    return [(run, row) for run, row in inner if allocations.are_related(chosen.job, row.job)]


def _observed(stored: Sequence[Stored]) -> list[Job]:
    return [row.as_observed for _, row in stored]


def _moves(attempts: Sequence[Stored], inner: Sequence[Stored], facts: FactsOf) -> list[Move]:
    """An engine's task stays where it is, and so does a wrapped command that named its run. The rest follow."""
    anchors = [run for run, row in inner if not row.job.allocation or facts(run).grip >= Weight.JOB_FLAG]
    movable = [*attempts, *((run, row) for run, row in inner if run not in anchors)]
    if anchors:
        home = min(anchors, key=lambda run: facts(run).name.value)
        return [Move(run, row.job, home) for run, row in movable if run not in anchors]
    home = max((run for run, _ in movable), key=lambda run: (facts(run).grip, -run))
    firmest = max(facts(home).grip, Weight.SOURCE)
    return [Move(run, row.job, home) for run, row in movable if run != home and facts(run).grip < firmest]
