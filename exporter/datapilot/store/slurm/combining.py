"""Several accounts of one attempt become one job."""

from collections.abc import Sequence
from typing import NamedTuple

from datapilot.model.labels import UNKNOWN
from datapilot.model.measures import BY_COLUMN, JOB_MEASURES, TIMES
from datapilot.model.records import Job, Quality
from datapilot.model.slurm import SACCT, identity_of
from datapilot.store import jobs
from datapilot.store.matching import ZONE_STEP_SECONDS
from datapilot.store.slurm.accounts import Account

WIDEST_ZONE_GAP_SECONDS = 26 * 3600
UNFINISHED = ("pending", "running", "lost")
_STATED = frozenset((*(measure.column for measure in TIMES), "cpus", "memory_bytes"))
"""Measures that Slurm states of the whole job. The rest are what its processes used."""
_NEVER_FALL = tuple(m.column for m in JOB_MEASURES if m.kind == "counter" or m.column.startswith("peak_"))


class Attempt(NamedTuple):
    """One attempt, as all its accounts have it."""

    job: Job
    accounts: list[Account]


def could_share_cluster(one: Job, other: Job) -> bool:
    mine, theirs = identity_of(one).get("cluster"), identity_of(other).get("cluster")
    return not mine or not theirs or mine == theirs


def is_zone_gap(seconds: float) -> bool:
    return abs(seconds) <= WIDEST_ZONE_GAP_SECONDS and seconds % ZONE_STEP_SECONDS == 0


def submitted_together(one: Job, other: Job) -> bool | None:
    """None where the two share no time. A listing without zones may have been read in the wrong one."""
    for mine, theirs in ((one.submitted_at, other.submitted_at), (one.started_at, other.started_at)):
        if mine and theirs:
            zoneless = any(identity_of(job).get("zoneless") for job in (one, other))
            if mine == theirs or not zoneless:
                return mine == theirs
            # A requeue can also come a round number of minutes later.
            return is_zone_gap(mine - theirs) and _could_be_one(one, other)
    return None


def is_same_attempt(one: Job, other: Job) -> bool:
    """For jobs of one id. Ids repeat across clusters, after a requeue, and when a cluster is set up anew."""
    if not could_share_cluster(one, other):
        return False
    together = submitted_together(one, other)
    return _could_be_one(one, other) if together is None else together


def _could_be_one(one: Job, other: Job) -> bool:
    # Output in columns cuts a name, and marks that with a plus sign.
    shorter, longer = sorted((job.step.removesuffix("+") for job in (one, other)), key=len)
    if UNKNOWN not in (shorter, longer) and not longer.startswith(shorter):
        return False
    first, second = sorted((one, other), key=lambda job: job.attempt or 1)
    if first.on_failure == "retry" and first.attempt != second.attempt and second.on_failure != "retry":
        return False
    if one.status in UNFINISHED or other.status in UNFINISHED:
        return True
    mine, theirs = one.measures.get("work_seconds"), other.measures.get("work_seconds")
    return one.status == other.status and (mine is None or theirs is None or abs(mine - theirs) <= 2)


def merged_reports(stored: Job, arrived: Job) -> Job:
    """Two reports of one agent, or two listings, which may differ in their fields."""
    job, both = jobs.merged(stored, arrived), (arrived, stored)
    timed = max(both, key=lambda j: (bool(j.submitted_at), j.quality, "cluster" in identity_of(j)))
    named = max(both, key=lambda j: (j.step != UNKNOWN, not j.step.endswith("+")))
    # An agent that was restarted counts from what still runs.
    highest = {c: max(j.measures[c] for j in both) for c in _NEVER_FALL if all(c in j.measures for j in both)}
    identity = {**identity_of(stored), **identity_of(arrived), **identity_of(job)}
    if not identity_of(timed).get("zoneless"):
        identity.pop("zoneless", None)
    if job.submitted_at and timed.submitted_at:
        job = shifted(job, timed.submitted_at - job.submitted_at)
    return job._replace(
        id=timed.id,
        name=named.name,
        step=named.step,
        measures={**job.measures, **highest},
        attempt=max(j.attempt or 1 for j in both),
        details={"slurm": identity},
    )


def attempts_from(accounts: Sequence[Account]) -> list[Attempt]:
    """All attempts that the accounts of one id tell of, earliest first."""
    groups: list[list[Account]] = []
    # Those with times come first: the others can only join them.
    for account in sorted(accounts, key=lambda a: (not a.job.submitted_at, a.seen_by, a.job.submitted_at or 0)):
        fitting = (g for g in reversed(groups) if is_same_attempt(g[0].job, account.job))
        if group := next((g for g in fitting if all(a.seen_by != account.seen_by for a in g)), None):
            group.append(account)
        else:
            groups.append([account])
    attempts = sorted((Attempt(_combined(group), group) for group in groups), key=lambda a: a.job.submitted_at or 0)
    for position in range(1, len(attempts)):
        before, now = attempts[position - 1 : position + 1]
        if is_requeue(before.job, now.job):
            attempts[position - 1] = before._replace(job=_requeued(before.job, now.job))
            number = max(now.job.attempt or 1, (before.job.attempt or 1) + 1)
            attempts[position] = now._replace(job=now.job._replace(attempt=number))
    return attempts


def is_requeue(before: Job, after: Job) -> bool:
    if not could_share_cluster(before, after) or before.step != after.step:
        return False
    interrupted = identity_of(before).get("state") in ("REQUEUED", "NODE_FAIL", "PREEMPTED", "RUNNING", "PENDING")
    is_later = (after.submitted_at or 0) > (before.submitted_at or 0)
    return (after.attempt or 1) > (before.attempt or 1) or (interrupted and is_later)


def _requeued(job: Job, next_attempt: Job) -> Job:
    if job.status in UNFINISHED:
        # Without --duplicates, sacct never tells how the earlier attempt ended.
        details = {"slurm": {**identity_of(job), "state": "REQUEUED"}}
        job = job._replace(status="failed", ended_at=next_attempt.submitted_at, details=details)
    return job if job.status == "completed" else job._replace(status="failed", on_failure="retry")


def shifted(job: Job, seconds: float) -> Job:
    submitted, started, ended = (t and t + seconds for t in (job.submitted_at, job.started_at, job.ended_at))
    return job._replace(submitted_at=submitted, started_at=started, ended_at=ended)


def _combined(accounts: list[Account]) -> Job:
    listed = next((account.job for account in accounts if account.seen_by == SACCT), None)
    by_node = [account.job for account in accounts if account.seen_by != SACCT]
    if listed is not None and not by_node:
        return listed
    watched = _across_nodes(by_node)
    if listed is None:
        return watched
    if listed.submitted_at and watched.submitted_at:
        listed = shifted(listed, watched.submitted_at - listed.submitted_at)
    leader, other = (watched, listed) if listed.status in UNFINISHED else (listed, watched)
    filled = Job._make(mine if mine is not None else theirs for mine, theirs in zip(leader, other, strict=True))
    stated = {column: value for job in (other, leader) for column, value in job.measures.items() if column in _STATED}
    identity = {**identity_of(other), **identity_of(leader), "seen_by": f"{identity_of(watched)['seen_by']}, {SACCT}"}
    identity.pop("zoneless", None)
    return filled._replace(
        id=watched.id,
        name=watched.name,
        step=watched.step,
        measures=stated | _usage(watched, listed),
        attempt=max(watched.attempt or 1, listed.attempt or 1),
        quality=int(Quality.MEASURED),
        sequence=watched.sequence,
        details={"slurm": identity},
    )


def _used(job: Job) -> dict[str, float]:
    return {column: value for column, value in job.measures.items() if column not in _STATED}


def _usage(watched: Job, listed: Job) -> dict[str, float]:
    sampled, accounted = _used(watched), _used(listed)
    stopped_early = watched.status in UNFINISHED and listed.status not in UNFINISHED
    if stopped_early:
        sampled = {c: value for c, value in sampled.items() if c in accounted or BY_COLUMN[c].kind != "counter"}
    usage = accounted | sampled
    # Each source misses what came after its last sample, so the higher count is nearer the truth.
    for column in sampled.keys() & accounted.keys():
        if stopped_early or BY_COLUMN[column].kind == "counter":
            usage[column] = max(sampled[column], accounted[column])
    return usage


def _across_nodes(by_node: list[Job]) -> Job:
    latest = max(by_node, key=lambda job: (job.status not in UNFINISHED, job.sequence))
    nodes = identity_of(latest).get("node_count", 1)
    if len(by_node) == 1 and nodes == 1:
        return latest
    measures = {column: value for column, value in latest.measures.items() if column in _STATED}
    # A sum over some of the nodes would pass for the whole job's.
    counted = [job for job in by_node if latest.status in UNFINISHED or job.status not in UNFINISHED]
    for job in counted if len(counted) >= nodes else ():
        for column, value in _used(job).items():
            measures[column] = measures.get(column, 0) + value
    details = {"slurm": {**identity_of(latest), "seen_by": "agents"}}
    return latest._replace(measures=measures, timeline=None, details=details)
