"""Where a run's wall time went, and which jobs its end waited for."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from datapilot.model.records import OPEN_JOB_STATUSES
from datapilot.store.job_times import TimedJob

SAME_MOMENT_SECONDS = 0.002
"""Sources round times to milliseconds."""
POLL_SECONDS = 5
"""An engine may notice several ends at once. Their order then says little."""
MOST_RIVALS = 20


class Span(NamedTuple):
    """A job's moments, in rising order."""

    began: float
    started: float | None
    """None where the source does not say when the job got its node."""
    working: float
    ended: float
    job: TimedJob


class Split(NamedTuple):
    """The parts add up to wall time. A moment counts for the first of them that any job was in."""

    work_seconds: float
    setup_seconds: float
    pending_seconds: float
    undivided_seconds: float
    """Before the Work of jobs whose start is unknown: Pending or Setup."""
    no_job_seconds: float
    upload_seconds: float


class Link(NamedTuple):
    """One job of the chain."""

    job: str
    step: str
    gap_seconds: float
    """From the end of the job before it, or the run's start, until it was submitted."""
    pending_seconds: float
    """As far as it came after the job before it."""
    setup_seconds: float
    undivided_seconds: float
    work_seconds: float

    @property
    def seconds(self) -> float:
        return self.pending_seconds + self.setup_seconds + self.undivided_seconds + self.work_seconds


def spans_of(jobs: Iterable[TimedJob], run_end: float) -> list[Span]:
    """Of the jobs that ran in this launch and have times."""
    spans = []
    for job in jobs:
        began, started, ended, work = job.submitted_at or job.started_at, job.started_at, job.ended_at, job.work_seconds
        if not began or job.status == "cached":
            continue
        if ended is None:
            # An engine aborts its jobs when the run ends. Of the others, only their Work so far is sure.
            lasts = job.status == "aborted" or job.status in OPEN_JOB_STATUSES
            ended, work = (run_end, None) if lasts else ((started or began) + (work or 0), work)
        ended = max(ended, began)
        if job.status == "pending":
            started = ended
        elif started is not None:
            started = min(max(started, began), ended)
        elif job.ended_at and job.status == "aborted" and work is None:
            started = ended
        # No source says how much of Setup came after the command, so all of it is put before.
        working = min(started + max(job.setup_seconds or 0, 0), ended) if started else max(ended - (work or 0), began)
        spans.append(Span(began, started, working, ended, job))
    return spans


def split_of(spans: Sequence[Span], start: float, end: float, upload_seconds: float | None) -> Split:
    uploads = min(upload_seconds or 0, end - start)
    end -= uploads
    # Each list takes in the phases before it, so a phase's own time is what it adds to them.
    phases = (
        [(span.working, span.ended) for span in spans],
        [(span.started or span.working, span.ended) for span in spans],
        [(span.began if span.started else span.working, span.ended) for span in spans],
        [(span.began, span.ended) for span in spans],
    )
    work, on_node, queued, any_job = (_covered(phase, start, end) for phase in phases)
    parts = (work, on_node - work, queued - on_node, any_job - queued, end - start - any_job, uploads)
    return Split._make(round(part, 6) + 0.0 for part in parts)


def _covered(periods: list[tuple[float, float]], start: float, end: float) -> float:
    periods.sort()
    total, reached = 0.0, start
    for opened, closed in periods:
        if closed > reached and opened < end and reached < end:
            total += min(closed, end) - max(opened, reached)
            reached = closed
    return total


def chain_of(spans: Iterable[Span], start: float) -> list[Link]:
    """From first to last. Each job is taken to have waited for the last one that ended before it was submitted."""
    ordered = sorted(
        (span for span in spans if span.job.ended_at and span.job.status != "aborted"),
        key=lambda span: (span.ended, span.began, span.job.name),
    )
    ends = [span.ended for span in ordered]
    links, place = [], len(ordered) - 1
    while place >= 0:
        span = ordered[place]
        before = bisect_right(ends, span.began + SAME_MOMENT_SECONDS, hi=place) - 1
        if before < 0 and span.started:
            # Jobs that are submitted all at once wait for each other in the scheduler's queue.
            before = bisect_right(ends, span.started + SAME_MOMENT_SECONDS, hi=place) - 1
        before = _of_same_sample(span, ordered, before) if before > 0 else before
        free_at = ends[before] if before >= 0 else start
        began = min(max(span.began, free_at), span.working)
        started = max(span.started or 0, began)
        ahead = (started - began, span.working - started, 0) if span.started else (0, 0, span.working - began)
        times = (max(span.began - free_at, 0), *ahead, span.ended - span.working)
        links.append(Link(span.job.name, span.job.step, *(round(seconds, 6) for seconds in times)))
        place = before
    return links[::-1]


def _of_same_sample(span: Span, ordered: Sequence[Span], last: int) -> int:
    """Of the jobs that ended at much the same time, one with the same tag in its name is the likelier."""
    if tag := span.job.name.partition(" (")[2]:
        since = ordered[last].ended - min(POLL_SECONDS, (ordered[last].ended - ordered[last].began) / 20)
        for place in range(last, max(last - MOST_RIVALS, -1), -1):
            if ordered[place].ended >= since and ordered[place].job.name.endswith(f" ({tag}"):
                return place
    return last
