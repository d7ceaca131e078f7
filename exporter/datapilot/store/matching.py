"""Recognise a launch that the ledger already holds: by its jobs, never by its file's name."""

import json
import math
import os
import sqlite3
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import islice

from datapilot.identity.attempts import rounding_seconds
from datapilot.model.labels import UNKNOWN
from datapilot.model.measures import IO, MEMORY
from datapilot.model.records import OPEN_JOB_STATUSES, Job, Launch, Quality
from datapilot.store import jobs, runs

PROBES = 16
"""Jobs looked up from each end of a file. A grown or cut copy of it shares some of these."""
ZONE_STEP_SECONDS = 900
"""Every time zone is a multiple of this from UTC."""
SAME_SECONDS = 0.0005
SIZE_ROUNDING = 0.06

Pairs = list[tuple[Job | None, Job]]
"""Each job of a file, after its twin in the ledger."""


def runs_holding(db: sqlite3.Connection, launch: Launch) -> dict[int, Pairs]:
    """The runs that are this launch, each with its jobs paired to the file's."""
    found = {}
    for run in candidates(db, launch):
        stored_launch = runs.row_of(db, run)["launch"]
        if stored_launch and launch.run.launch and stored_launch != launch.run.launch:
            continue
        stored = jobs.select(db, run)
        pairs = paired(stored, launch)
        if (stored_launch and stored_launch == launch.run.launch) or is_same_launch(stored, pairs):
            found[run] = pairs
    return found


def holders_of_each(db: sqlite3.Connection, loose_jobs: Sequence[Job]) -> dict[int, Pairs]:
    """The runs that hold any of these jobs, which may be of many launches, each with only its own."""
    found = {}
    by_fingerprint = {job.fingerprint: job for job in loose_jobs}
    listed = (json.dumps(list(by_fingerprint)),)
    condition = "fingerprint IN (SELECT value FROM json_each(?))"
    for (run,) in db.execute(f"SELECT DISTINCT run FROM jobs WHERE {condition} ORDER BY run", listed).fetchall():
        pairs = ((twin, by_fingerprint[twin.fingerprint]) for twin in jobs.select(db, run, condition, listed))
        agreeing: Pairs = [(twin, job) for twin, job in pairs if _agree(twin, job)]
        if agreeing:
            found[run] = agreeing
    return found


def candidates(db: sqlite3.Connection, launch: Launch) -> list[int]:
    probes = [job.fingerprint for job in (*launch.jobs[:PROBES], *launch.jobs[-PROBES:])]
    has_hashes = all(map(_is_engine_hash, probes))
    # Most runs of a pipeline can share a derived fingerprint by chance, so only the closest are looked at.
    rows = db.execute(
        """
        SELECT run FROM jobs WHERE fingerprint IN (SELECT value FROM json_each(?))
        GROUP BY run ORDER BY count(DISTINCT fingerprint) DESC, run DESC LIMIT ?
        """,
        (json.dumps(probes), -1 if has_hashes else PROBES),
    ).fetchall()
    rows += db.execute("SELECT id FROM runs WHERE launch = ?", (launch.run.launch,))
    # A trace without hashes shares no fingerprint with its report, which usually lies beside it.
    if launch.run.launch or not has_hashes:
        rows += db.execute(
            """
            SELECT id FROM runs WHERE substr(source, 1, length(:folder)) = :folder AND iif(:from_report,
                launch IS NULL AND (SELECT fingerprint FROM jobs WHERE run = runs.id) LIKE '~%',
                launch NOT NULL OR source = :source)
            """,
            {
                "folder": os.path.join(os.path.dirname(launch.source), ""),
                "source": launch.source,
                "from_report": bool(launch.run.launch),
            },
        )
    return sorted({row[0] for row in rows})


def _is_engine_hash(fingerprint: str | None) -> bool:
    return fingerprint is not None and not fingerprint.startswith("~")


def _both_hashed(stored: Job, arrived: Job) -> bool:
    return _is_engine_hash(stored.fingerprint) and _is_engine_hash(arrived.fingerprint)


def paired(stored: list[Job], launch: Launch) -> Pairs:
    """Give each arriving job its stored twin, by the most exact key that both sides have."""
    unclaimed = {job.id: job for job in stored}
    twins = [unclaimed.pop(job.id, None) for job in launch.jobs]

    def claim(key: Callable[[Job], object], fits: Callable[[Job, Job], bool]) -> None:
        # Both sides go in order of work, so that among thousands of namesakes a twin is near the front.
        queues: dict[object, deque[Job]] = defaultdict(deque)
        for other in sorted(unclaimed.values(), key=_work):
            queues[key(other)].append(other)
        queues.pop(None, None)
        unpaired = [index for index, twin in enumerate(twins) if twin is None] if queues else []
        for index in sorted(unpaired, key=lambda index: _work(launch.jobs[index])):
            job = launch.jobs[index]
            queue = queues.get(key(job), deque())
            while len(queue) > PROBES and _work(queue[0]) < _work(job) - rounding_seconds(_work(job)):
                queue.popleft()
            if twin := next((other for other in islice(queue, PROBES) if fits(other, job)), None):
                queue.remove(twin)
                twins[index] = unclaimed.pop(twin.id)

    claim(lambda job: job.fingerprint, _may_be_twins)
    claim(lambda job: job.task_id, _may_be_twins)
    claim(lambda job: job.submitted_at and round(job.submitted_at * 1000) % (ZONE_STEP_SECONDS * 1000), _look_alike)
    claim(lambda job: job.name, _look_alike)
    claim(lambda job: job.step, _look_alike)
    _claim_doubtful(list(unclaimed.values()), launch.jobs, twins)
    return list(zip(twins, launch.jobs, strict=True))


def _claim_doubtful(unclaimed: list[Job], arrived: Sequence[Job], twins: list[Job | None]) -> None:
    """A last line that was cut may have lost any key. It is the first row that the ledger lacks."""
    if None in twins:
        index = twins.index(None)
        job = arrived[index]
        doubtful = (other for other in unclaimed if Quality.DOUBTFUL in (other.quality, job.quality))
        twins[index] = next((other for other in doubtful if _look_alike(other, job)), None)


def _work(job: Job) -> float:
    return job.measures.get("work_seconds", 0)


def _may_be_twins(stored: Job, arrived: Job) -> bool:
    if stored.task_id and arrived.task_id and stored.task_id != arrived.task_id:
        # A cut may have been in the task's number.
        return Quality.DOUBTFUL in (stored.quality, arrived.quality) and stored.fingerprint == arrived.fingerprint
    return not _both_hashed(stored, arrived) or stored.fingerprint == arrived.fingerprint


def _look_alike(stored: Job, arrived: Job) -> bool:
    return stored.quality != Quality.MEASURED and _may_be_twins(stored, arrived) and _agree(stored, arrived)


def is_same_launch(stored: list[Job], pairs: Pairs) -> bool:
    shared = [(twin, job) for twin, job in pairs if twin is not None]
    if not shared or not all(_agree(twin, job) for twin, job in shared):
        return False
    # Only one launch ever ran a given hash. Otherwise one side must hold all of the other.
    return len(shared) in (len(stored), len(pairs)) or any(
        twin.status != "cached" and _both_hashed(twin, job) for twin, job in shared
    )


def _agree(stored: Job, arrived: Job) -> bool:
    """An ended job's record never changes, so two that differ are of two launches."""
    if stored.status in (*OPEN_JOB_STATUSES, "lost"):
        return True
    qualities = {stored.quality, arrived.quality}
    # A task's own files do not tell whether it was reused.
    if (stored.status == "cached") != (arrived.status == "cached") and Quality.PARTIAL not in qualities:
        return False
    if stored.submitted_at and arrived.submitted_at:
        apart = abs(stored.submitted_at - arrived.submitted_at)
        # Only times in human units lack a zone, and zones lie within 26 hours of each other.
        if min(qualities) <= Quality.ROUNDED and apart <= 26 * 3600:
            apart = abs(apart - round(apart / ZONE_STEP_SECONDS) * ZONE_STEP_SECONDS)
        if _both_hashed(stored, arrived):
            # A spreadsheet drops the milliseconds, and a figure corrected by hand makes no new run.
            return apart < 1
        if apart > SAME_SECONDS:
            return False
    if not _both_hashed(stored, arrived) and not _could_be_one_step(stored.step, arrived.step):
        return False
    return Quality.DOUBTFUL in qualities or _figures_agree(stored, arrived)


def _could_be_one_step(one: str, other: str) -> bool:
    return UNKNOWN in (one, other) or one.startswith(other) or other.startswith(one)


def _figures_agree(stored: Job, arrived: Job) -> bool:
    rounded = stored.quality != arrived.quality
    mine, theirs = stored.measures, arrived.measures
    for column in mine.keys() & theirs.keys() & {"work_seconds", "full_seconds"}:
        slack = rounding_seconds(max(mine[column], theirs[column])) if rounded else SAME_SECONDS
        if abs(mine[column] - theirs[column]) > slack:
            return False
    # Sizes tell runs apart where the trace has few times, or only whole seconds.
    return _both_hashed(stored, arrived) or all(
        math.isclose(mine[column], theirs[column], rel_tol=SIZE_ROUNDING if rounded else 0)
        for column in (measure.column for measure in (*IO, *MEMORY))
        if column in mine and column in theirs
    )
