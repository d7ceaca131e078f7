"""Whether two records are of one job, and whether two sets of jobs are of one launch."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from itertools import islice

from datapilot.identity.allocations import is_same_attempt
from datapilot.identity.times import ZONE_STEP_SECONDS, apart_in_any_zone, rounding_seconds
from datapilot.model.labels import UNKNOWN
from datapilot.model.measures import IO, MEMORY
from datapilot.model.records import UNFINISHED_JOB_STATUSES, Job, Quality

NAMESAKES_TRIED = 16
SAME_SECONDS = 0.0005
LOAD_ROUNDING = 0.0011
"""Nextflow gives CPU use in tenths of a percent."""
SIZE_ROUNDING = 0.06
UNIQUE_FINGERPRINT_LENGTH = 12
"""A shorter one, such as Nextflow's 32 bits, repeats by chance in a large ledger."""

Twins = list[Job | None]
"""For each arriving job, the stored one that is the same job."""


def is_same_job(stored: Job, arrived: Job) -> bool:
    """Whether a key proves it, whatever runs the two are in."""
    if stored.watched_by or arrived.watched_by:
        return is_same_attempt(stored, arrived)
    if stored.fingerprint and arrived.fingerprint:
        return stored.fingerprint == arrived.fingerprint and _agree(stored, arrived)
    # Other programs may number their jobs from 1, so an id needs more behind it.
    is_vouched_for = stored.copied or arrived.copied or stored.scheduler_job is not None
    is_measured = stored.quality == arrived.quality == Quality.MEASURED and stored.status != "cached"
    same_start = abs((stored.started_at or math.inf) - (arrived.started_at or 0)) < 0.001
    return is_vouched_for and is_measured and same_start and (stored.id, stored.name) == (arrived.id, arrived.name)


def is_extract(job: Job) -> bool:
    """From a plugin's account of an engine's tasks, which has their numbers, names and Work, and no key."""
    return job.quality == Quality.PARTIAL and job.task_id is not None and job.fingerprint is None


def paired(stored: Sequence[Job], arrived: Sequence[Job]) -> Twins:
    """Pair the jobs of one run, each by the most exact key that both sides have."""
    unclaimed = {job.id: job for job in stored}
    twins = [unclaimed.pop(job.id, None) for job in arrived]

    def claim(key: Callable[[Job], object], fits: Callable[[Job, Job], bool]) -> None:
        if not unclaimed or None not in twins:
            return
        # Both sides go in order of work, so that among thousands of namesakes a twin is near the front.
        queues: dict[object, deque[Job]] = defaultdict(deque)
        for other in sorted(unclaimed.values(), key=_work):
            queues[key(other)].append(other)
        queues.pop(None, None)
        unpaired = [index for index, twin in enumerate(twins) if twin is None]
        for index in sorted(unpaired, key=lambda index: _work(arrived[index])):
            job = arrived[index]
            queue = queues.get(key(job), deque())
            while len(queue) > NAMESAKES_TRIED and _work(queue[0]) < _work(job) - rounding_seconds(_work(job)):
                queue.popleft()
            if twin := next((other for other in islice(queue, NAMESAKES_TRIED) if fits(other, job)), None):
                queue.remove(twin)
                twins[index] = unclaimed.pop(twin.id)

    claim(lambda job: job.watched_by and job.allocation, is_same_attempt)
    claim(lambda job: job.fingerprint, _may_be_twins)
    claim(lambda job: job.likeness, _may_be_twins)
    claim(lambda job: job.task_id, _may_be_twins)
    claim(lambda job: job.submitted_at and round(job.submitted_at * 1000) % (ZONE_STEP_SECONDS * 1000), _look_alike)
    claim(lambda job: job.name, _look_alike)
    claim(lambda job: job.step, _look_alike)
    # A last line that was cut may have lost any key. It is the first row that the ledger lacks.
    if None in twins:
        index = twins.index(None)
        doubtful = (
            other for other in unclaimed.values() if Quality.DOUBTFUL in (other.quality, arrived[index].quality)
        )
        twins[index] = next((other for other in doubtful if _look_alike(other, arrived[index])), None)
    return twins


def holds_all_of(larger: Sequence[Job], smaller: Sequence[Job]) -> bool:
    """Where no key proves that two sources are of one launch, one must hold every job of the other."""
    if not 0 < len(smaller) <= len(larger):
        return False
    return all(twin and _agree(twin, job) for twin, job in zip(paired(larger, smaller), smaller, strict=True))


def _work(job: Job) -> float:
    return job.measures.get("work_seconds", 0)


def _may_be_twins(stored: Job, arrived: Job) -> bool:
    if stored.watched_by or arrived.watched_by or (_has_own_id(stored) and _has_own_id(arrived)):
        return False
    if stored.task_id and arrived.task_id and stored.task_id != arrived.task_id:
        # A cut may have been in the task's number, and a second launch within one run numbers its tasks anew.
        may_differ = Quality.DOUBTFUL in (stored.quality, arrived.quality) or _only_one_is_cached(stored, arrived)
        return may_differ and (stored.fingerprint, stored.likeness) == (arrived.fingerprint, arrived.likeness)
    return not (stored.fingerprint and arrived.fingerprint) or stored.fingerprint == arrived.fingerprint


def _has_own_id(job: Job) -> bool:
    return job.quality == Quality.MEASURED or not (job.fingerprint or job.likeness)


def _only_one_is_cached(one: Job, other: Job) -> bool:
    return (one.status == "cached") != (other.status == "cached")


def _look_alike(stored: Job, arrived: Job) -> bool:
    return _may_be_twins(stored, arrived) and _agree(stored, arrived)


def _agree(one: Job, other: Job) -> bool:
    """An ended job's record never changes, so two that differ are of two launches."""
    if one.watched_by or other.watched_by:
        return is_same_attempt(one, other)
    qualities = {one.quality, other.quality}
    # A task's own files do not tell whether it was reused.
    if _only_one_is_cached(one, other) and not (one.provisional or other.provisional):
        return False
    is_keyed = one.fingerprint is not None and one.fingerprint == other.fingerprint
    is_alike = one.likeness is not None and one.likeness == other.likeness
    # A wrapper takes a likeness from the very file that the other was read from.
    if (is_keyed and len(one.fingerprint or "") >= UNIQUE_FINGERPRINT_LENGTH) or (
        is_alike and Quality.MEASURED in qualities
    ):
        return True
    if one.submitted_at and other.submitted_at:
        gap = one.submitted_at - other.submitted_at
        apart = apart_in_any_zone(gap) if min(qualities) <= Quality.ROUNDED else abs(gap)
        # A spreadsheet drops the milliseconds, and a figure corrected by hand makes no new run.
        if is_keyed or apart > SAME_SECONDS:
            # Among many tasks that ran again, some come a quarter of an hour later to the second.
            must_be_exact = abs(gap) >= 1 and one.submitted_at % 1 and other.submitted_at % 1
            return is_keyed and apart < (SAME_SECONDS if must_be_exact else 1)
    elif (
        one.started_at
        and other.started_at
        and abs(one.started_at - other.started_at) >= 1
        and not (is_keyed or is_alike)
    ):
        return False
    if not is_keyed and not _could_be_one_step(one.step, other.step):
        return False
    is_unfinished = one.status in UNFINISHED_JOB_STATUSES or other.status in UNFINISHED_JOB_STATUSES
    return is_unfinished or Quality.DOUBTFUL in qualities or _figures_agree(one, other, is_keyed)


def _could_be_one_step(one: str, other: str) -> bool:
    return UNKNOWN in (one, other) or one.startswith(other) or other.startswith(one)


def _figures_agree(one: Job, other: Job, is_keyed: bool) -> bool:
    rounded = one.quality != other.quality
    mine, theirs = one.measures, other.measures
    for column in mine.keys() & theirs.keys() & {"work_seconds", "full_seconds"}:
        slack = rounding_seconds(max(mine[column], theirs[column])) if rounded else SAME_SECONDS
        if abs(mine[column] - theirs[column]) > slack:
            return False
    if (is_extract(one) or is_extract(other)) and not _loads_agree(one, other):
        return False
    # Sizes tell runs apart where the trace has few times, or only whole seconds.
    return is_keyed or all(
        math.isclose(mine[column], theirs[column], rel_tol=SIZE_ROUNDING if rounded else 0)
        for column in (measure.column for measure in (*IO, *MEMORY))
        if column in mine and column in theirs
    )


def _loads_agree(*both: Job) -> bool:
    """With no sizes or times of day, CPU use is all that tells launches of brief tasks apart."""
    loads = [job.measures["cpu_seconds"] / _work(job) for job in both if _work(job) and job.measures.get("cpu_seconds")]
    return not loads or max(loads) - min(loads) <= LOAD_ROUNDING
