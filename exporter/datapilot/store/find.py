"""Look up what the ledger holds under the keys of arriving records. Each query goes by an index."""

import json
import os
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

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
_BY_FINGERPRINT = f"INDEXED BY jobs_by_fingerprint WHERE fingerprint {_IN}"
_BY_LIKENESS = f"INDEXED BY jobs_by_likeness WHERE likeness {_IN}"
_BY_ID = f"INDEXED BY jobs_by_id WHERE id {_IN} AND fingerprint IS NULL AND likeness IS NULL AND watched_by IS NULL"
_BY_NUMBER = f"INDEXED BY jobs_by_scheduler_job WHERE scheduler_job {_IN}"
_BY_ARRAY_TASK = f"INDEXED BY jobs_by_array_task WHERE array_task {_IN}"
_OF_EXTRACTS = "INDEXED BY jobs_of_extracts WHERE quality = 1 AND task_id IS NOT NULL AND fingerprint IS NULL"
_IS_ALLOCATION = " AND watched_by IS NOT NULL"

Lookups = dict[str, list[str | None]]
"""Values, by the clause that finds rows with them."""
Twins = dict[int, list[tuple[Row, Job]]]
"""By run: stored rows, each with the arriving job that is the same."""


def _each(lookups: Lookups) -> Iterator[tuple[str, str]]:
    for clause, values in lookups.items():
        if known := list(filter(None, values)):
            yield clause, json.dumps(known)


def _column_of(clause: str) -> str:
    return clause.partition("WHERE ")[2].split()[0]


def _rows(db: sqlite3.Connection, lookups: Lookups, condition: str = "") -> list[tuple[int, Row]]:
    found = (pair for clause, values in _each(lookups) for pair in jobs.rows(db, clause + condition, values))
    return list({(run, row.job.id): (run, row) for run, row in found}.values())


def _by_allocation(some: Sequence[Job], condition: str) -> Lookups:
    return {
        _BY_NUMBER + condition: [job.scheduler_job for job in some],
        _BY_ARRAY_TASK + condition: [job.array_task for job in some],
    }


def _by_own_key(some: Sequence[Job]) -> Lookups:
    unkeyed = [job for job in some if not (job.fingerprint or job.likeness or job.watched_by)]
    return {
        _BY_FINGERPRINT: [job.fingerprint for job in some],
        _BY_LIKENESS: [job.likeness for job in some],
        # Other programs may number their jobs from 1.
        _BY_ID: [job.id for job in unkeyed if job.copied or (job.quality == Quality.MEASURED and job.started_at)],
    }


def _by_any_key(some: Sequence[Job]) -> Lookups:
    scheduled = [job for job in some if job.scheduler_job or job.array_task]
    allocations = [job for job in scheduled if job.watched_by]
    inner = [job for job in scheduled if not job.watched_by]
    return _by_own_key(some) | _by_allocation(allocations, "") | _by_allocation(inner, _IS_ALLOCATION)


def runs_sharing_keys(db: sqlite3.Connection, some: Sequence[Job]) -> set[int]:
    """Nearly always none, and then nothing more needs to be asked."""
    queries = ((f"SELECT DISTINCT run FROM jobs {clause}", values) for clause, values in _each(_by_any_key(some)))
    return {run for query, values in queries for (run,) in db.execute(query, (values,))}


def known_keys(db: sqlite3.Connection, some: Sequence[Job], names: Sequence[str]) -> set[str]:
    """Those keys of the jobs, and those names, under which the ledger holds anything."""
    queries = [
        (f"SELECT {_column_of(clause)} FROM jobs {clause}", values) for clause, values in _each(_by_any_key(some))
    ]
    queries += [
        (f"SELECT {column} FROM runs WHERE {column} {_IN}", json.dumps(names)) for column in ("run", "given_name")
    ]
    queries.append(("SELECT job_key FROM runs WHERE job_key > ?", ""))
    return {key for query, values in queries for (key,) in db.execute(query, (values,))}


def twins(db: sqlite3.Connection, arrived: Sequence[Job]) -> Twins:
    """A cached job is left out, since each of a hundred resumes repeats it. Only a task's own files describe it too."""
    fresh = [job for job in arrived if job.status != "cached"]
    fragments = [job for job in fresh if job.provisional and not job.watched_by]
    exact = {clause: values for clause, values in _by_own_key(fresh).items() if clause != _BY_LIKENESS}
    found = _rows(db, exact, "" if fragments else " AND status != 'cached' AND NOT has_fragment")
    found += _rows(db, _by_allocation([job for job in fresh if job.watched_by], _IS_ALLOCATION))
    if not fragments:
        clause = f"INDEXED BY jobs_with_fragment WHERE has_fragment AND fingerprint {_IN}"
        found += _rows(db, {clause: [job.fingerprint for job in arrived]})
    by_key: dict[str, list[Job]] = defaultdict(list)
    for job in arrived if found else ():
        by_key[key_of(job)].append(job)
    by_run: Twins = defaultdict(list)
    for run, row in found:
        sides = (row.as_observed, *(job for job in row.observations if job.provisional))
        if same := [job for job in by_key[key_of(row.job)] if any(is_same_job(side, job) for side in sides)]:
            by_run[run].append((row, same[0]))
    return dict(by_run)


def rows_like(db: sqlite3.Connection, run: int, arrived: Sequence[Job]) -> list[Row]:
    """The rows of one run that have the id or a key of these jobs."""
    lookups = _by_own_key(arrived) | _by_allocation([job for job in arrived if job.watched_by], _IS_ALLOCATION)
    del lookups[_BY_ID]
    lookups[f"WHERE id {_IN}"] = [job.id for job in arrived]
    return [row for _, row in _rows(db, lookups, f" AND run = {run:d}")]


def allocations_around(db: sqlite3.Connection, some: Sequence[Job]) -> list[tuple[int, Row]]:
    """Every attempt of the allocations that these jobs are, or may have run in."""
    by_folder = {f"INDEXED BY allocations_by_fingerprint WHERE fingerprint {_IN}": [job.fingerprint for job in some]}
    found = [row.job for _, row in _rows(db, by_folder, _IS_ALLOCATION)]
    return _rows(db, _by_allocation([*some, *found], _IS_ALLOCATION))


def inside(db: sqlite3.Connection, allocations: Sequence[Job]) -> list[tuple[int, Row]]:
    lookups = _by_allocation(allocations, "") | {_BY_FINGERPRINT: [job.fingerprint for job in allocations]}
    return _rows(db, lookups, " AND watched_by IS NULL AND status != 'cached'")


def beside_in_allocation(db: sqlite3.Connection, job: Job) -> list[int]:
    return [run for run, _ in _rows(db, _by_allocation([job], ""), f" AND watched_by IS NULL LIMIT {CLOSEST_RUNS}")]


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


def look_alikes(db: sqlite3.Connection, facts: Facts, arrived: Sequence[Job], sharing: set[int]) -> list[int]:
    """The runs that may be this one, although no key proves it."""
    found = _with_totals(db, facts, arrived)
    if not facts.whole:
        return sorted(set(found))
    weak = _by_own_key([job for job in arrived if not job.fingerprint or job.likeness]) if sharing else {}
    if facts.source and sharing and all(job.status == "cached" for job in arrived):
        weak[_BY_FINGERPRINT] = [job.fingerprint for job in arrived[:CLOSEST_RUNS]]
    for clause, values in _each(weak):
        query = f"SELECT run FROM jobs {clause} GROUP BY run ORDER BY count(*) DESC, run DESC LIMIT {CLOSEST_RUNS}"
        found += [run for (run,) in db.execute(query, (values,))]
    if facts.source:
        # The first rows of a resumed launch are all cached, and a file may have been read while it had no others.
        found += _runs(db, f"id {_IN} AND cached_jobs = jobs", json.dumps(list(sharing))) if sharing else []
        found += namesakes(db, facts.name.value)[:CLOSEST_RUNS] if facts.is_named else []
        found += _beside(db, facts, facts.source, arrived)
        found += _with_extract(db, arrived)
    return sorted(set(found))


def _with_totals(db: sqlite3.Connection, facts: Facts, arrived: Sequence[Job]) -> list[int]:
    if facts.table and not arrived:
        key, began = facts.table.job_key, facts.statements["table"].started_at or 0
        lookups: Lookups = {
            clause: [key] for clause in (_BY_FINGERPRINT, _BY_LIKENESS, _BY_ID, _BY_NUMBER, _BY_ARRAY_TASK)
        }
        found = [run for run, _ in _rows(db, lookups, " LIMIT 1000")] + _runs(db, "job_key = ?", key)
        return found + ([] if key else _runs(db, "started_at BETWEEN ?1 - 0.002 AND ?1 + 0.002", began))
    if not _runs(db, "job_key IS NOT NULL LIMIT 1"):
        return []
    # Totals that name no job have an empty key, and are known by their start.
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


def _with_extract(db: sqlite3.Connection, arrived: Sequence[Job]) -> list[int]:
    """An extract and its launch may lie anywhere, and are found by the name and Work of a task."""
    if arrived and is_extract(arrived[0]):
        longest = max(arrived, key=lambda job: job.measures.get("work_seconds", 0))
        work = longest.measures.get("work_seconds", 0)
        has_task = "SELECT 1 FROM jobs WHERE run = runs.id AND name = ? AND abs(work_seconds - ?) <= ?"
        condition = f"whole AND EXISTS ({has_task}) ORDER BY id DESC LIMIT {MOST_RUNS_FOR_EXTRACT}"
        return _runs(db, condition, longest.name, work, 2 * rounding_seconds(work))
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
