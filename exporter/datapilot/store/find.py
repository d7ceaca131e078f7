"""Look up what the ledger holds under the keys of arriving records. Each query goes by an index."""

import json
import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from datapilot.identity.facts import Facts
from datapilot.identity.match import is_extract, is_same_job
from datapilot.identity.runs import key_of
from datapilot.identity.times import rounding_seconds
from datapilot.model.records import Job, Quality
from datapilot.store import jobs
from datapilot.store.jobs import Row

CLOSEST_RUNS = 16
"""Most runs of a pipeline can share a likeness by chance, so only this many are looked at."""
MOST_RUNS_FOR_EXTRACT = 200

_IN = "IN (SELECT value FROM json_each(?))"
_OF_EXTRACTS = "INDEXED BY jobs_of_extracts WHERE quality = 1 AND task_id IS NOT NULL AND fingerprint IS NULL"
_IS_ALLOCATION, _IS_NO_ALLOCATION = "watched_by IS NOT NULL", "watched_by IS NULL"


class Key(NamedTuple):
    """A column by which jobs are found. SQLite takes a partial index only where the conditions are spelled as in it."""

    column: str
    index_name: str | None
    conditions: tuple[str, ...] = ()

    def only(self, *conditions: str) -> "Key":
        return self._replace(conditions=(*self.conditions, *conditions))

    @property
    def clause(self) -> str:
        """It takes a JSON list of values."""
        where = " AND ".join((f"WHERE {self.column} {_IN}", *self.conditions))
        return f"INDEXED BY {self.index_name} {where}" if self.index_name else where


_FINGERPRINT = Key("fingerprint", "jobs_by_fingerprint")
_LIKENESS = Key("likeness", "jobs_by_likeness")
_BARE_ID = Key("id", "jobs_by_id", ("fingerprint IS NULL", "likeness IS NULL", _IS_NO_ALLOCATION))
_ID_IN_RUN = Key("id", None)
_SCHEDULER_JOB = Key("scheduler_job", "jobs_by_scheduler_job")
_ARRAY_TASK = Key("array_task", "jobs_by_array_task")
_FRAGMENT = Key("fingerprint", "jobs_with_fragment", ("has_fragment",))
_ALLOCATION_FOLDER = Key("fingerprint", "allocations_by_fingerprint", (_IS_ALLOCATION,))

Lookups = dict[Key, list[str | None]]
"""The values to look for under each key."""
Pairs = list[tuple[Row, Job]]
"""Stored rows, each with the arriving job that is the same."""
Twins = dict[int, Pairs]
"""By run."""


def _each(lookups: Lookups) -> Iterator[tuple[Key, str]]:
    for key, values in lookups.items():
        if known := list(filter(None, values)):
            yield key, json.dumps(known)


def _rows(
    db: sqlite3.Connection, lookups: Lookups, *conditions: str, bound: Sequence[int] = (), limit: int = -1
) -> list[tuple[int, Row]]:
    """`bound` fills the conditions' parameters. In their text, each new value would have SQLite prepare them anew."""
    found = {}
    for key, values in _each(lookups):
        for run, row in jobs.rows(db, f"{key.only(*conditions).clause} LIMIT ?", values, *bound, limit):
            found[run, row.job.id] = (run, row)
    return list(found.values())


def _by(key: Key, some: Sequence[Job]) -> Lookups:
    return {key: list(map(attrgetter(key.column), some))}


def _by_allocation(some: Sequence[Job], *conditions: str) -> Lookups:
    return _by(_SCHEDULER_JOB.only(*conditions), some) | _by(_ARRAY_TASK.only(*conditions), some)


def _by_bare_id(some: Sequence[Job]) -> Lookups:
    unkeyed = (job for job in some if not (job.fingerprint or job.likeness or job.watched_by))
    # Other programs may number their jobs from 1.
    return _by(_BARE_ID, [job for job in unkeyed if job.copied or (job.quality == Quality.MEASURED and job.started_at)])


def _by_own_key(some: Sequence[Job]) -> Lookups:
    return _by(_FINGERPRINT, some) | _by(_LIKENESS, some) | _by_bare_id(some)


def _same_allocations(some: Sequence[Job]) -> Lookups:
    return _by_allocation([job for job in some if job.watched_by], _IS_ALLOCATION)


def _by_any_key(some: Sequence[Job]) -> Lookups:
    scheduled = [job for job in some if job.scheduler_job or job.array_task]
    allocations = [job for job in scheduled if job.watched_by]
    inner = [job for job in scheduled if not job.watched_by]
    return _by_own_key(some) | _by_allocation(allocations) | _by_allocation(inner, _IS_ALLOCATION)


def runs_sharing_keys(db: sqlite3.Connection, some: Sequence[Job]) -> set[int]:
    """Nearly always none, and then nothing more needs to be asked."""
    queries = ((f"SELECT DISTINCT run FROM jobs {key.clause}", values) for key, values in _each(_by_any_key(some)))
    return {run for query, values in queries for (run,) in db.execute(query, (values,))}


def known_keys(db: sqlite3.Connection, allocations: Sequence[Job], names: Sequence[str]) -> set[str]:
    """Those keys of the allocations, and those names, under which the ledger holds anything."""
    lookups = _by_allocation(allocations) | _by(_FINGERPRINT, allocations)
    queries = [(f"SELECT {key.column} FROM jobs {key.clause}", values) for key, values in _each(lookups)]
    queries += [
        (f"SELECT {column} FROM runs WHERE {column} {_IN}", json.dumps(names)) for column in ("run", "given_name")
    ]
    queries.append(("SELECT job_key FROM runs WHERE job_key > ?", ""))
    return {key for query, values in queries for (key,) in db.execute(query, (values,))}


def twins(db: sqlite3.Connection, arrived: Sequence[Job]) -> Twins:
    found = _possible_twins(db, arrived)
    by_key: dict[str, list[Job]] = defaultdict(list)
    for job in arrived if found else ():
        by_key[key_of(job)].append(job)
    by_run: Twins = defaultdict(list)
    for run, row in found:
        sides = (row.as_observed, *(job for job in row.observations if job.provisional))
        if same := [job for job in by_key[key_of(row.job)] if any(is_same_job(side, job) for side in sides)]:
            by_run[run].append((row, same[0]))
    return dict(by_run)


def _possible_twins(db: sqlite3.Connection, arrived: Sequence[Job]) -> list[tuple[int, Row]]:
    """A cached job is left out, since each of a hundred resumes repeats it. Only a task's own files describe it too."""
    fresh = [job for job in arrived if job.status != "cached"]
    exact, allocations = _by(_FINGERPRINT, fresh) | _by_bare_id(fresh), _rows(db, _same_allocations(fresh))
    if any(job.provisional and not job.watched_by for job in fresh):
        return _rows(db, exact) + allocations
    return _rows(db, exact, "status != 'cached'", "NOT has_fragment") + allocations + _rows(db, _by(_FRAGMENT, arrived))


def rows_like(db: sqlite3.Connection, run: int, arrived: Sequence[Job]) -> list[Row]:
    """The rows of one run that have the id or a key of these jobs."""
    lookups = _by(_FINGERPRINT, arrived) | _by(_LIKENESS, arrived) | _same_allocations(arrived)
    return [row for _, row in _rows(db, lookups | _by(_ID_IN_RUN, arrived), "run = ?", bound=[run])]


def allocations_around(db: sqlite3.Connection, some: Sequence[Job]) -> list[tuple[int, Row]]:
    """Every attempt of the allocations that these jobs are, or may have run in."""
    found = [row.job for _, row in _rows(db, _by(_ALLOCATION_FOLDER, some))]
    return _rows(db, _by_allocation([*some, *found], _IS_ALLOCATION))


def inside(db: sqlite3.Connection, allocations: Sequence[Job]) -> list[tuple[int, Row]]:
    lookups = _by_allocation(allocations) | _by(_FINGERPRINT, allocations)
    return _rows(db, lookups, _IS_NO_ALLOCATION, "status != 'cached'")


def beside_in_allocation(db: sqlite3.Connection, job: Job) -> list[int]:
    return [run for run, _ in _rows(db, _by_allocation([job]), _IS_NO_ALLOCATION, limit=CLOSEST_RUNS)]


def sample_of(db: sqlite3.Connection, run: int) -> list[Job]:
    """A few of a run's jobs, and dated ones if it has any."""
    dated = jobs.rows(db, "WHERE run = ? AND ifnull(submitted_at, started_at) NOT NULL LIMIT ?", run, CLOSEST_RUNS)
    return [row.as_observed for row in [row for _, row in dated] or jobs.rows_of_run(db, run, limit=CLOSEST_RUNS)]


def _runs(db: sqlite3.Connection, condition: str, *parameters: object) -> list[int]:
    return [run for (run,) in db.execute(f"SELECT id FROM runs WHERE {condition}", parameters)]


def by_identity(db: sqlite3.Connection, facts: Facts) -> list[int]:
    # A weblog's id is its launch.
    keys = [key for key in (facts.run_id, facts.launch) if key]
    return sorted({run for key in keys for run in _runs(db, "run_id = ?1 OR launch = ?1", key)})


def namesakes(db: sqlite3.Connection, name: str, *, only_loose: bool = False) -> list[int]:
    """The newest first."""
    condition = "(given_name = ?1 OR run = ?1) AND NOT pruned AND NOT (whole AND ?2) ORDER BY id DESC"
    return _runs(db, condition, name, only_loose)


def holding(db: sqlite3.Connection, among: Iterable[int], job_id: str) -> list[int]:
    query = f"SELECT run FROM jobs WHERE run {_IN} AND id = ?"
    return [run for (run,) in db.execute(query, (json.dumps(list(among)), job_id))]


def look_alikes(db: sqlite3.Connection, facts: Facts, arrived: Sequence[Job], sharing: set[int]) -> set[int]:
    """The runs that may be this one, although no key proves it."""
    found = _with_job_of(db, facts) if facts.table and not arrived else _with_totals_of(db, arrived)
    if facts.whole and sharing:
        found += _sharing_most(db, _by_own_key([job for job in arrived if job.likeness or not job.fingerprint]))
    if facts.whole and facts.source:
        found += _resumed_alike(db, arrived, sharing) if sharing else []
        found += namesakes(db, facts.name.value)[:CLOSEST_RUNS] if facts.is_named else []
        found += _beside(db, facts, facts.source, arrived)
        found += _with_task_of(db, arrived) if arrived and is_extract(arrived[0]) else _extracts_of(db, arrived)
    return set(found)


def _sharing_most(db: sqlite3.Connection, lookups: Lookups) -> list[int]:
    query = f"SELECT run FROM jobs {{}} GROUP BY run ORDER BY count(*) DESC, run DESC LIMIT {CLOSEST_RUNS}"
    return [run for key, values in _each(lookups) for (run,) in db.execute(query.format(key.clause), (values,))]


def _resumed_alike(db: sqlite3.Connection, arrived: Sequence[Job], sharing: set[int]) -> list[int]:
    """The first rows of a resumed launch are all cached, and a file may have been read while it had no others."""
    found = _runs(db, f"id {_IN} AND cached_jobs = jobs", json.dumps(list(sharing)))
    if all(job.status == "cached" for job in arrived):
        found += _sharing_most(db, _by(_FINGERPRINT, arrived[:CLOSEST_RUNS]))
    return found


def _with_job_of(db: sqlite3.Connection, totals: Facts) -> list[int]:
    """The runs that a run table's row may describe. One that names no job has an empty key, and goes by its start."""
    if not (job_key := totals.table and totals.table.job_key):
        return _runs(db, "started_at BETWEEN ?1 - 0.002 AND ?1 + 0.002", totals.statements["table"].started_at)
    keys = (_FINGERPRINT, _LIKENESS, _BARE_ID, _SCHEDULER_JOB, _ARRAY_TASK)
    holders = [run for run, _ in _rows(db, {key: [job_key] for key in keys}, limit=1000)]
    return holders + _runs(db, "job_key = ?", job_key)


def _with_totals_of(db: sqlite3.Connection, arrived: Sequence[Job]) -> list[int]:
    """The runs whose rows of a run table may describe these jobs."""
    if not _runs(db, "job_key IS NOT NULL LIMIT 1"):
        return []
    began = min(filter(None, [job.began_at for job in arrived if job.status != "cached"]), default=0)
    unkeyed = _runs(db, "+job_key = '' AND started_at BETWEEN ?1 - 1 AND ?1 + 1", began)
    return unkeyed + _runs(db, f"job_key {_IN}", json.dumps([key for job in arrived for key in (key_of(job), job.id)]))


def _beside(db: sqlite3.Connection, facts: Facts, source: str, arrived: Sequence[Job]) -> list[int]:
    """A trace without hashes shares no key with its report, which usually lies in its folder."""
    if facts.table:
        return from_source(db, source) if facts.table.typed and not facts.is_named else []
    folder = os.path.join(os.path.dirname(source), "")
    in_folder = "source > ?1 AND source < ?1 || x'f8'"
    if not all(job.fingerprint or job.watched_by for job in arrived[:1]):
        return _runs(db, f"{in_folder} AND (launch NOT NULL OR source = ?2) ORDER BY id DESC LIMIT 64", folder, source)
    is_unhashed = "launch IS NULL AND (SELECT likeness NOT NULL FROM jobs WHERE run = runs.id)"
    return _runs(db, f"{in_folder} AND {is_unhashed}", folder) if facts.launch else []


def _with_task_of(db: sqlite3.Connection, extract: Sequence[Job]) -> list[int]:
    """An extract and its launch may lie anywhere, and are found by the name and Work of a task."""
    longest = max(extract, key=lambda job: job.measures.get("work_seconds", 0))
    work = longest.measures.get("work_seconds", 0)
    has_task = "SELECT 1 FROM jobs WHERE run = runs.id AND name = ? AND abs(work_seconds - ?) <= ?"
    condition = f"whole AND EXISTS ({has_task}) ORDER BY id DESC LIMIT {MOST_RUNS_FOR_EXTRACT}"
    return _runs(db, condition, longest.name, work, 2 * rounding_seconds(work))


def _extracts_of(db: sqlite3.Connection, arrived: Sequence[Job]) -> list[int]:
    if not db.execute(f"SELECT 1 FROM jobs {_OF_EXTRACTS} LIMIT 1").fetchone():
        return []
    works = defaultdict(list)
    for job in arrived:
        works[job.name].append(job.measures.get("work_seconds", 0))
    query = f"SELECT run, name, work_seconds FROM jobs {_OF_EXTRACTS} AND name {_IN} AND work_seconds NOT NULL"
    hits = Counter(
        run
        for run, name, work in db.execute(query, (json.dumps(list(works)),))
        if any(abs(work - own) <= 2 * rounding_seconds(work) for own in works[name][:CLOSEST_RUNS])
    )
    return [run for run, _ in hits.most_common(CLOSEST_RUNS)]


def from_source(db: sqlite3.Connection, source: str) -> list[int]:
    return _runs(db, "source = ?", source)
