"""A scheduler's allocations: their attempts, and the jobs that ran inside them.

An allocation counts as a job only where no finer record describes what ran in it.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from datapilot.identity.times import CLOCK_SLACK_SECONDS, WIDEST_ZONE_GAP_SECONDS, apart_in_any_zone, shifted
from datapilot.model.labels import UNKNOWN
from datapilot.model.records import SCHEDULER, UNFINISHED_JOB_STATUSES, Job, Quality

LONGEST_SILENCE_SECONDS = 30 * 24 * 3600
"""How long a job may have gone on after it was last seen running."""


class Placed(NamedTuple):
    """One attempt of an allocation. The numbers are places in the lists given to `arranged`."""

    place: int
    job: Job
    inside: dict[int, Job]
    """The jobs that ran in it, with the outcome that it gives them."""


def is_same_attempt(one: Job, other: Job) -> bool:
    """Ids repeat across clusters, after a requeue, and when a cluster is set up anew."""
    if not (one.watched_by and other.watched_by and one.allocation == other.allocation and _share_cluster(one, other)):
        return False
    for mine, theirs in ((one.submitted_at, other.submitted_at), (one.started_at, other.started_at)):
        if mine and theirs:
            if mine == theirs or min(one.quality, other.quality) > Quality.ROUNDED:
                return mine == theirs
            # A requeue can also come a round number of minutes later.
            return not apart_in_any_zone(mine - theirs) and _could_be_one(one, other)
    return _could_be_one(one, other)


def are_related(one: Job, other: Job) -> bool:
    """Whether two records that name one job or array are of the same submission."""
    if not _share_cluster(one, other):
        return False
    if not (one.watched_by and other.watched_by):
        allocation, inner = (one, other) if one.watched_by else (other, one)
        if not (allocation.began_at and inner.started_at):
            return True
        early = WIDEST_ZONE_GAP_SECONDS if allocation.quality <= Quality.ROUNDED else CLOCK_SLACK_SECONDS
        gap = inner.started_at - allocation.began_at
        return abs(gap) <= LONGEST_SILENCE_SECONDS and (gap >= -early or not allocation.watched_by)
    if one.allocation == other.allocation:
        return is_same_attempt(one, other) or _is_requeue(one, other) or _is_requeue(other, one)
    # An array's tasks are submitted together, and a requeue gives one a new time.
    if not one.submitted_at or not other.submitted_at or max(one.attempt or 1, other.attempt or 1) > 1:
        return True
    return not apart_in_any_zone(one.submitted_at - other.submitted_at)


def is_undated(job: Job) -> bool:
    """An allocation without a time of day, as seff tells of it, may fit several jobs of its id."""
    return job.watched_by is not None and job.began_at is None


def latest(of_one_id: Iterable[Job]) -> Job:
    """The job that Slurm's own tools take the id to mean."""
    return max(of_one_id, key=lambda job: (job.began_at or 0, job.cluster or ""))


def is_of_submission(job: Job, others: Sequence[Job]) -> bool:
    """Whether a job was submitted with these. Those that would fit any job count only where all are such."""
    telling = [other for other in others if not is_undated(other)] or others
    return all(_share_cluster(job, other) for other in others) and any(are_related(other, job) for other in telling)


def arranged(attempts: Sequence[Job], others: Sequence[Job]) -> list[list[Placed]]:
    """Sort the allocations of one id into chains of requeues, and give each the jobs that ran inside it."""
    chains: list[list[Placed]] = []
    for place in sorted(range(len(attempts)), key=lambda n: (attempts[n].submitted_at or 0, attempts[n].attempt or 1)):
        job = attempts[place]
        chain = next((chain for chain in reversed(chains) if _is_requeue(chain[-1].job, job)), None)
        if chain is None:
            chains.append([Placed(place, job, {})])
            continue
        before = chain[-1].job
        chain[-1] = chain[-1]._replace(job=_requeued(before, job))
        chain.append(Placed(place, job._replace(attempt=max(job.attempt or 1, (before.attempt or 1) + 1)), {}))
    timed = [(attempt, _in_zone_of(others, attempt.job)) for chain in chains for attempt in chain]
    for place, job in enumerate(others):
        # Each belongs to the last attempt that was running when it began.
        if holding := [(attempt, allocation) for attempt, allocation in timed if _holds(allocation, job)]:
            attempt, allocation = holding[-1]
            attempt.inside[place] = _with_outcome_of(allocation, job)
    return chains


def hosts_engine(allocation: Job, first_began: float | None, last_ended: float | None) -> bool:
    """An allocation that lasts from before a run's first task until after its last is the engine's own."""
    if not (allocation.started_at and first_began) or allocation.started_at > first_began + CLOCK_SLACK_SECONDS:
        return False
    return allocation.ended_at is None or allocation.ended_at >= (last_ended or 0) - CLOCK_SLACK_SECONDS


def _share_cluster(one: Job, other: Job) -> bool:
    return not one.cluster or not other.cluster or one.cluster == other.cluster


def _could_be_one(one: Job, other: Job) -> bool:
    # Output in columns cuts a name, and marks that with a plus sign.
    shorter, longer = sorted((job.step.removesuffix("+") for job in (one, other)), key=len)
    if UNKNOWN not in (shorter, longer) and not longer.startswith(shorter):
        return False
    first, second = sorted((one, other), key=lambda job: job.attempt or 1)
    if first.on_failure == "retry" and first.attempt != second.attempt and second.on_failure != "retry":
        return False
    if one.status in UNFINISHED_JOB_STATUSES or other.status in UNFINISHED_JOB_STATUSES:
        return True
    # An extract of accounting has the last attempt alone, and may lack its outcome and part of its time.
    if Quality.PARTIAL in (one.quality, other.quality):
        extract, whole = sorted((one, other), key=lambda job: job.quality)
        return "retry" not in (one.on_failure, other.on_failure) and _lasted_as_long(extract, whole)
    mine, theirs = one.measures.get("work_seconds"), other.measures.get("work_seconds")
    return one.status == other.status and (mine is None or theirs is None or abs(mine - theirs) <= 2)


def _lasted_as_long(extract: Job, whole: Job) -> bool:
    part, total = extract.measures.get("work_seconds"), whole.measures.get("work_seconds")
    if part is None or total is None or whole.watched_by != SCHEDULER or whole.quality == Quality.PARTIAL:
        return True
    # An extract that names the cluster has the job's own row. Others may have only its steps.
    return abs(part - total) <= 2 if extract.cluster else part <= total + 2


def _is_requeue(before: Job, after: Job) -> bool:
    if not _share_cluster(before, after) or before.step != after.step or is_same_attempt(before, after):
        return False
    was_interrupted = (
        before.status in UNFINISHED_JOB_STATUSES
        or before.on_failure == "retry"
        or before.failure_reason in ("node_failure", "preempted")
    )
    is_later = (after.submitted_at or 0) > (before.submitted_at or 0)
    return (after.attempt or 1) > (before.attempt or 1) or (was_interrupted and is_later)


def _requeued(job: Job, next_attempt: Job) -> Job:
    if job.status == "completed":
        return job
    # Without --duplicates, sacct never tells how the earlier attempt ended.
    return job._replace(status="failed", on_failure="retry", ended_at=job.ended_at or next_attempt.submitted_at)


def _in_zone_of(inner: Sequence[Job], allocation: Job) -> Job:
    """The first wrapped command got its start from the scheduler too, but in Unix seconds."""
    if allocation.quality > Quality.ROUNDED or not allocation.started_at:
        return allocation
    gaps = [job.started_at - allocation.started_at for job in inner if job.started_at]
    return shifted(allocation, min((gap for gap in gaps if not apart_in_any_zone(gap)), key=abs, default=0))


def _holds(allocation: Job, job: Job) -> bool:
    if job.status == "cached":
        return False
    if job.fingerprint and job.fingerprint == allocation.fingerprint:
        # A hash has only 32 bits, so the day must agree as well.
        gap = job.submitted_at - allocation.submitted_at if job.submitted_at and allocation.submitted_at else 0
        return abs(gap) <= WIDEST_ZONE_GAP_SECONDS
    # A job that an array's task submits inherits that task's variables, though not its number.
    if job.scheduler_job and allocation.scheduler_job:
        is_named = job.scheduler_job == allocation.scheduler_job
    else:
        is_named = job.allocation == allocation.allocation
    if not (is_named and _share_cluster(allocation, job)):
        return False
    opened = allocation.started_at or allocation.submitted_at
    if opened is None or job.started_at is None:
        return True
    closed = allocation.ended_at or opened + allocation.measures.get("work_seconds", 0) + LONGEST_SILENCE_SECONDS
    return opened - CLOCK_SLACK_SECONDS <= job.started_at <= closed + CLOCK_SLACK_SECONDS


def _with_outcome_of(allocation: Job, job: Job) -> Job:
    """A job that went down with its allocation gets the allocation's outcome.

    One that was killed in an allocation that then completed stays lost: its figures stop short of its end.
    """
    is_unfinished = job.status in UNFINISHED_JOB_STATUSES
    failed_with_it = (job.ended_at or 0) >= (allocation.ended_at or math.inf) - CLOCK_SLACK_SECONDS
    if allocation.status not in ("failed", "aborted") or not (
        is_unfinished or (job.status == "failed" and failed_with_it)
    ):
        return job
    job = job._replace(failure_reason=job.failure_reason or allocation.failure_reason)
    # An engine knows better what became of a task that it saw end.
    if not is_unfinished and job.quality != Quality.MEASURED:
        return job
    return job._replace(
        status=allocation.status,
        exit_code=allocation.exit_code if job.exit_code is None else job.exit_code,
        ended_at=job.ended_at or allocation.ended_at,
        on_failure=allocation.on_failure,
        details={**(job.details or {}), **(allocation.details or {})} or None,
    )
