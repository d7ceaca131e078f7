"""How far two sources' times for one moment may lie apart."""

from datapilot.model.records import Job

ZONE_STEP_SECONDS = 900
"""Every time zone is a multiple of this from UTC."""
WIDEST_ZONE_GAP_SECONDS = 26 * 3600
CLOCK_SLACK_SECONDS = 5
"""A scheduler's times are whole seconds, by its controller's clock."""


def rounding_seconds(span: float) -> float:
    """How far a span in human units may be from the true one."""
    return 0.002 if span < 1 else 0.1 if span < 60 else 1.0


def apart_in_any_zone(gap: float) -> float:
    """What is left of the gap between two times, if one was read in the wrong zone."""
    if abs(gap) > WIDEST_ZONE_GAP_SECONDS:
        return abs(gap)
    return abs(gap - round(gap / ZONE_STEP_SECONDS) * ZONE_STEP_SECONDS)


def shifted(job: Job, seconds: float) -> Job:
    submitted, started, ended = (t and t + seconds for t in (job.submitted_at, job.started_at, job.ended_at))
    return job._replace(submitted_at=submitted, started_at=started, ended_at=ended)
