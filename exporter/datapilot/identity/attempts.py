"""Link a run's failed jobs to their retries, and give every job a unique label."""

import heapq
import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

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


def link_attempts(jobs: Iterable[Job]) -> list[Attempt]:
    """Jobs of one name are linked among themselves, so any set of whole names may be passed."""
    by_name: dict[str, list[Job]] = defaultdict(list)
    for job in jobs:
        by_name[job.name].append(job)
    attempts = []
    for name, namesakes in by_name.items():
        labels = _labels_for(name, by_name)
        for chain in _chains(namesakes):
            label = next(labels)
            numbers: set[int | None] = set()
            for position, (job, number) in enumerate(chain, 1):
                # A retry after a node failure keeps its attempt number.
                if number in numbers:
                    label, numbers = next(labels), set()
                numbers.add(number)
                attempts.append(Attempt(job, label, number, retried=position < len(chain)))
    return attempts


def _labels_for(name: str, taken: dict[str, list[Job]]) -> Iterator[str]:
    yield name
    count = 1
    while True:
        count += 1
        if (label := f"{name} #{count}") not in taken:
            yield label


Chain = list[tuple[Job, int | None]]
Waiting = dict[tuple[int | None, bool], list[tuple[float, int, Chain]]]
"""Chains that await a retry, by the attempt that failed and whether a retry was announced.

Each list is a heap with the earliest failure on top: a retry that came too soon for it fits no other.
"""


def _chains(namesakes: list[Job]) -> list[Chain]:
    if len(namesakes) == 1:
        return [[(namesakes[0], namesakes[0].attempt or 1)]]
    chains: list[Chain] = []
    by_step: dict[str, Waiting] = defaultdict(dict)
    for position, job in enumerate(sorted(namesakes, key=_submission_order)):
        waiting = by_step[job.step]
        chain = _take_failed_chain(waiting, job)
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


def _take_failed_chain(waiting: Waiting, job: Job) -> Chain | None:
    if job.status == "cached" or not waiting:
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


def _earliest_retry(failure: Job) -> float:
    # An engine aborts a job only when the run ends.
    if failure.status == "aborted" and failure.quality != Quality.MEASURED:
        return math.inf
    if failure.ended_at is None:
        return 0
    # An end that follows from a rounded span can seem to come after the retry.
    rounded = failure.quality <= Quality.ROUNDED
    return failure.ended_at - (rounding_seconds(failure.measures.get("full_seconds", 0)) if rounded else 0)


def _submission_order(job: Job) -> tuple[float, int, float, str]:
    task_number = int(job.task_id) if job.task_id and job.task_id.isdecimal() else math.inf
    return (task_number, job.attempt or 1, job.submitted_at or job.started_at or 0, job.id)
