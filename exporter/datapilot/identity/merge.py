"""Several observations of one job become one job, by rank and field by field."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from datapilot.identity.allocations import is_same_attempt, is_undated, latest
from datapilot.identity.times import shifted
from datapilot.model.labels import UNKNOWN
from datapilot.model.measures import JOB_MEASURES, TIMES
from datapilot.model.records import SCHEDULER, UNFINISHED_JOB_STATUSES, Job, Quality

# A job only moves forward. Lost is a guess, so a newer heartbeat takes it back.
_PROGRESS = {"pending": 0, "running": 1, "lost": 1}
_ENDED = 2
_COUNTERS = frozenset(measure.column for measure in JOB_MEASURES if measure.kind == "counter")
_PEAKS = frozenset(measure.column for measure in JOB_MEASURES if measure.column.startswith("peak_"))
_OF_WHOLE_ALLOCATION = frozenset((*(measure.column for measure in TIMES), "cpus", "memory_bytes", "gpus"))
_STATED = [name for name in Job._fields if name not in ("attempt", "likeness")]
"""A table's other fields may have been worked out, by whatever printed or read it."""

Observations = tuple[Job, ...]
"""One for each source of a job, the best first."""


def observed(known: Observations, arrived: Iterable[Job]) -> Observations:
    """Add observations. A source's later word replaces its earlier one, and keeps what it leaves out."""
    by_source = {_source(job): job for job in known}
    for job in arrived:
        if (earlier := by_source.get(_source(job), job)) != job:
            # On a tie the file was corrected, unless it is only a copy.
            both = (earlier, job) if job.copied else (job, earlier)
            by_source[_source(job)] = _merged(sorted(both, key=_rank, reverse=True))
        else:
            by_source[_source(job)] = job
    jobs = list(by_source.values())
    return tuple(sorted((job for job in jobs if not _is_needless(job, jobs)), key=_rank, reverse=True))


def merged(observations: Observations) -> Job:
    if len(observations) == 1 and (observations[0].nodes or 1) == 1:
        return observations[0]
    shares = [job for job in observations if job.watched_by not in (None, SCHEDULER) and not job.copied]
    others = [job for job in observations if job not in shares]
    return _merged(sorted([*others, *([_across_nodes(shares)] if shares else [])], key=_rank, reverse=True))


def with_undated_at_latest(attempts: Sequence[Observations]) -> list[Observations]:
    """An undated record joined the job that it fitted then. A later job of that id, which it also fits, takes it."""
    dated = [tuple(job for job in own if not is_undated(job)) for own in attempts]
    jobs = {place: merged(own) for place, own in enumerate(dated) if own}
    result = list(attempts)
    for place, job in jobs.items():
        for record in filter(is_undated, attempts[place]):
            meant = latest([job, *(other for other in jobs.values() if is_same_attempt(other, record))])
            if not is_same_attempt(job, meant):
                to = next(place for place, other in jobs.items() if other is meant)
                result[place] = tuple(one for one in result[place] if one != record)
                result[to] = observed(result[to], [record])
    return result


def _source(job: Job) -> tuple[str | None, int, bool, bool]:
    # An undated listing may yet turn out to be of a later job, and must then come off whole.
    return (job.watched_by, job.quality, job.copied, job.watched_by == SCHEDULER and is_undated(job))


def _rank(job: Job) -> tuple[Any, ...]:
    how_far = _PROGRESS.get(job.status, _ENDED)
    ties = (job.status == "lost", not job.copied, job.watched_by or "", not is_undated(job))
    return (how_far, job.quality, job.status != "cached", job.sequence, *ties)


def _is_needless(job: Job, jobs: Sequence[Job]) -> bool:
    if job.copied and (originals := sorted((one for one in jobs if not one.copied), key=_rank, reverse=True)):
        known = merged(tuple(originals))
        adds_details = _joined(job.details or {}, known.details or {}) != (known.details or {})
        adds_figures = job.measures.keys() - known.measures.keys() or (job.timeline and not known.timeline)
        fills_gap = any(getattr(known, name) is None and getattr(job, name) is not None for name in _STATED)
        return _rank(known) > _rank(job) and not (adds_details or adds_figures or fills_gap)
    # Nothing of a line that may be cut is kept beside a whole one.
    return job.quality == Quality.DOUBTFUL and any(other.quality >= Quality.ROUNDED for other in jobs)


def _merged(ranked: Sequence[Job]) -> Job:
    exact = max(ranked, key=lambda job: job.quality if job.submitted_at else -1)
    job, *others = (_in_zone_of(exact, one) for one in ranked)
    for other in others:
        job = _filled(job, other)
    # Of two names that one rank gave, the one that was cut short sorts first. So does the id with fewer parts.
    named = max(ranked, key=lambda one: (one.step != UNKNOWN, one.quality, one.step, one.name))
    return job._replace(
        id=max(ranked, key=lambda one: (one.quality, len(one.id), one.id)).id,
        name=named.name,
        step=named.step,
        attempt=max(one.attempt or 0 for one in ranked) or None,
        quality=max(one.quality for one in ranked),
        provisional=all(one.provisional for one in ranked) or any(one.provisional and one.watched_by for one in ranked),
        copied=all(one.copied for one in ranked),
    )


def _in_zone_of(exact: Job, job: Job) -> Job:
    if job.quality <= Quality.ROUNDED < exact.quality and job.submitted_at and exact.submitted_at:
        return shifted(job, round(exact.submitted_at - job.submitted_at))
    return job


def _filled(job: Job, other: Job) -> Job:
    stopped_early = other.status in UNFINISHED_JOB_STATUSES and job.status not in UNFINISHED_JOB_STATUSES
    if stopped_early and (other.watched_by or other.quality == Quality.MEASURED):
        if job.quality == Quality.MEASURED and not job.watched_by:
            # A wrapper's last record holds all that it can vouch for, which for an unseen container is little.
            other = other._replace(measures={}, timeline=None)
        # A count that stops short of the job's end would pass for the whole.
        other = other._replace(
            measures={c: v for c, v in other.measures.items() if c in job.measures or c not in _COUNTERS}
        )
    measures = {**other.measures, **job.measures}
    # A sample misses what came after it, and what a restarted agent did not see. The higher is nearer the truth.
    if job.watched_by or job.status in UNFINISHED_JOB_STATUSES:
        rising = _COUNTERS | _PEAKS if other.status in UNFINISHED_JOB_STATUSES else _COUNTERS
        measures |= {c: max(measures[c], other.measures[c]) for c in rising.intersection(other.measures)}
    filled = Job._make(mine if mine is not None else theirs for mine, theirs in zip(job, other, strict=True))
    return filled._replace(measures=measures, details=_joined(other.details or {}, job.details or {}) or None)


def _joined(weaker: Mapping[str, Any], stronger: Mapping[str, Any]) -> dict[str, Any]:
    nested = {k: weaker[k] | v for k, v in stronger.items() if isinstance(v, dict) and isinstance(weaker.get(k), dict)}
    return {**weaker, **stronger, **nested}


def _across_nodes(shares: list[Job]) -> Job:
    latest = shares[0]
    if len(shares) == 1 and (latest.nodes or 1) == 1:
        return latest
    measures = {column: value for column, value in latest.measures.items() if column in _OF_WHOLE_ALLOCATION}
    is_open = latest.status in UNFINISHED_JOB_STATUSES
    counted = [job for job in shares if is_open or job.status not in UNFINISHED_JOB_STATUSES]
    # A sum over some of the nodes would pass for the whole job's.
    if len(counted) >= (latest.nodes or 1):
        for job in counted:
            for column in job.measures.keys() - _OF_WHOLE_ALLOCATION:
                measures[column] = measures.get(column, 0) + job.measures[column]
    return latest._replace(measures=measures, timeline=None, watched_by=SCHEDULER)
