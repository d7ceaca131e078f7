"""Link a run's failed jobs to their retries, and give every job a unique label."""

import heapq
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple, TypeVar

import msgspec

from datapilot.identity.times import rounding_seconds
from datapilot.model.labels import UNKNOWN
from datapilot.model.records import Job, Quality

UNSUCCESSFUL = ("failed", "aborted", "lost")


class Attempt(NamedTuple):
    """A job as users see it: (label, number) is unique in the run."""

    job: Job
    label: str
    number: int | None
    """None for a likely retry in a source that does not count attempts."""
    retried: bool

    @property
    def number_label(self) -> str:
        return UNKNOWN if self.number is None else str(self.number)

    @property
    def handling(self) -> str:
        """What became of an unsuccessful job: retried, ignored or final."""
        if self.job.on_failure == "ignore":
            return "ignored"
        return "retried" if self.retried or self.job.on_failure == "retry" else "final"

    @property
    def ends_run(self) -> bool:
        """Whether this was a job's last attempt, went wrong, and was not ignored."""
        return self.job.status in UNSUCCESSFUL and not self.retried and self.job.on_failure != "ignore"


class Outline(msgspec.Struct, gc=False):
    """As much of a `Job` as links it. All the 100,000 jobs of a run may have one name."""

    id: str
    step: str
    status: str
    attempt: int | None
    submitted_at: float | None
    started_at: float | None
    task_id: str | None
    on_failure: str | None
    quality: int
    ended_at: float | None
    full_seconds: float | None


AnyJob = TypeVar("AnyJob", Job, Outline)
Link = tuple[AnyJob, str, int | None, bool]
"""The fields of an `Attempt`."""
Chain = list[tuple[AnyJob, int | None]]
Waiting = dict[tuple[int | None, bool], list[tuple[float, int, Chain[AnyJob]]]]
"""Chains that await a retry, by the attempt that failed and whether a retry was announced.

Each list is a heap with the earliest failure on top: a retry that came too soon for it fits no other.
"""


def link_attempts(jobs: Iterable[Job]) -> list[Attempt]:
    """Jobs of one name are linked among themselves, so any set of whole names may be passed."""
    by_name: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        by_name[job.name].append(job)
    return [Attempt(*link) for name, namesakes in by_name.items() for link in links(name, namesakes, by_name)]


def links(name: str, namesakes: list[AnyJob], taken: Container[str]) -> Iterator[Link[AnyJob]]:
    """A job that is really called "sort #2" has `taken` that label from the second job called "sort"."""
    labels = _labels_for(name, taken)
    for chain in _chains(namesakes):
        label = next(labels)
        numbers: set[int | None] = set()
        for position, (job, number) in enumerate(chain, 1):
            # A retry after a node failure keeps its attempt number.
            if number in numbers:
                label, numbers = next(labels), set()
            numbers.add(number)
            yield job, label, number, position < len(chain)


def _labels_for(name: str, taken: Container[str]) -> Iterator[str]:
    yield name
    for count in itertools.count(2):
        if (label := f"{name} #{count}") not in taken:
            yield label


def _chains(namesakes: list[AnyJob]) -> list[Chain[AnyJob]]:
    if len(namesakes) == 1:
        return [[(namesakes[0], namesakes[0].attempt or 1)]]
    chains: list[Chain[AnyJob]] = []
    by_step: dict[str, Waiting[AnyJob]] = defaultdict(dict)
    for position, job in enumerate(sorted(namesakes, key=_submission_order)):
        waiting = by_step[job.step]
        chain = _take_failed_chain(waiting, job) if any(waiting.values()) else None
        if chain is None:
            chain = [(job, job.attempt or 1)]
            chains.append(chain)
        else:
            counted = job.quality == Quality.MEASURED
            chain.append((job, job.attempt or (len(chain) + 1 if counted else None)))
        if job.status in UNSUCCESSFUL and job.on_failure not in ("ignore", "stop"):
            heap = waiting.setdefault((job.attempt, job.on_failure == "retry"), [])
            heapq.heappush(heap, (_earliest_retry(job), position, chain))
    return chains


def _take_failed_chain(waiting: Waiting[AnyJob], job: AnyJob) -> Chain[AnyJob] | None:
    if job.status == "cached":
        return None
    if job.attempt is None:
        wanted = list(waiting)
    else:
        wanted = [(job.attempt - 1, True), (job.attempt - 1, False), (job.attempt, True)]
        wanted += [(None, False)] if job.attempt > 1 else []
    began = job.submitted_at or job.started_at or sys.float_info.max
    for key in wanted:
        heap = waiting.get(key)
        if heap and ((job.attempt or 1) > 1 or began >= heap[0][0]):
            return heapq.heappop(heap)[2]
    return None


def _earliest_retry(failure: Job | Outline) -> float:
    # An engine aborts a job only when the run ends.
    if failure.status == "aborted" and failure.quality != Quality.MEASURED:
        return math.inf
    if failure.ended_at is None:
        return 0
    # An end that follows from a rounded span can seem to come after the retry.
    span = failure.measures.get("full_seconds") if isinstance(failure, Job) else failure.full_seconds
    return failure.ended_at - (rounding_seconds(span or 0) if failure.quality <= Quality.ROUNDED else 0)


def _submission_order(job: Job | Outline) -> tuple[float, int, float, str]:
    task_number = int(job.task_id) if job.task_id and job.task_id.isdecimal() else math.inf
    return (task_number, job.attempt or 1, job.submitted_at or job.started_at or 0, job.id)
