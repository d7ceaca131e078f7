"""What each step should ask its scheduler for, and what that would save."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from datapilot.analysis.prediction.history import MEMORY, WORK, Example, Place, Plan, sample_count
from datapilot.analysis.prediction.jobs import JobEstimate
from datapilot.analysis.prediction.predictor import Estimate, StepKey
from datapilot.analysis.prediction.runs import chosen_pipeline
from datapilot.model.labels import UNKNOWN
from datapilot.model.records import Labels
from datapilot.store.tables import average_cpu_cores

MIB = 2**20
MEMORY_MARGIN, MEMORY_STEP_BYTES = 1.2, 256 * MIB
TIME_MARGIN, TIME_STEP_SECONDS = 2, 600
"""A job that is cut off loses all its work, while spare time costs only some priority."""
CPU_SLACK = 0.1
"""A job that averages 1.05 cores does not need two."""


class Request(NamedTuple):
    """For all the jobs of a step. What the history cannot tell is None."""

    step: str
    seconds: int
    memory_bytes: int | None
    cpus: int | None


class Reserved(NamedTuple):
    """A resource times the seconds for which it is held, over the jobs whose present request is known."""

    before: float = 0
    after: float = 0


class Sizing(NamedTuple):
    """The requests, and their effect."""

    requests: list[Request]
    memory: Reserved
    cpus: Reserved
    left_alone: list[str]
    """Steps with too little history."""


def plans_of_a_run(history: Sequence[Example], labels: Labels) -> list[Plan]:
    """The jobs of the past run that is nearest in sample count, as if they ran again under these labels."""
    pipeline, samples = chosen_pipeline(history, labels.pipeline), sample_count(labels.samples)
    wanted = Place(labels.compute, labels.storage)
    by_run = defaultdict(list)
    for run, plan, _ in history:
        if plan.pipeline == pipeline:
            by_run[run].append(plan)

    def fitness(run: int) -> tuple[float, int, bool, float, int]:
        plans = by_run[run]
        distance = abs((plans[0].samples or 0) - samples) if samples else 0
        size = sum(plan.input_bytes or 0 for plan in plans)
        # A run that stopped early lacks steps.
        return len({plan.step for plan in plans}), -int(distance), plans[0].place.may_be(wanted), size, run

    plans = by_run[max(by_run, key=fitness)]
    if samples not in (None, plans[0].samples):
        # A step that gathers all samples would no longer have the input that it had.
        plans = [plan._replace(samples=samples, input_bytes=None) for plan in plans]
    place = plans[0].place if wanted == (UNKNOWN, UNKNOWN) else wanted
    return [plan._replace(place=place) for plan in plans]


def right_size(history: Sequence[Example], jobs: Sequence[JobEstimate]) -> Sizing:
    past, planned = defaultdict(list), defaultdict(list)
    for example in history:
        past[example.plan.pipeline, example.plan.step].append(example)
    # A request is written under its step's name alone, so it must serve every pipeline that uses the name.
    keys: dict[str, set[StepKey]] = defaultdict(set)
    left_alone = dict.fromkeys(job.plan.step for job in jobs if job.step is None)
    for job in jobs:
        if job.step and job.plan.step not in left_alone:
            planned[job.step[1]].append(job)
            keys[job.step[1]].add(job.step)
    requests, memory, cpus = [], Reserved(), Reserved()
    for step, own in sorted(planned.items()):
        examples = [example for key in sorted(keys[step]) for example in past[key]]
        request = _request(step, own, examples)
        requests.append(request)
        memory = _with_step(memory, "memory_bytes", request.memory_bytes, own, examples)
        cpus = _with_step(cpus, "cpus", request.cpus, own, examples)
    return Sizing(requests, memory, cpus, list(left_alone))


def _request(step: str, jobs: Sequence[JobEstimate], examples: Sequence[Example]) -> Request:
    """Above every interval, and above anything that an input of no greater size has needed before."""
    largest = max(math.inf if job.plan.input_bytes is None else job.plan.input_bytes for job in jobs)
    outcomes = [outcome for _, plan, outcome in examples if (plan.input_bytes or 0) <= largest]
    times = [job.work.high for job in jobs if isinstance(job.work, Estimate)]
    times += [outcome.get(column, 0) for outcome in outcomes for column in (WORK, "execution_seconds")]
    peaks = [job.memory.high for job in jobs if isinstance(job.memory, Estimate)]
    memory = None
    if len(peaks) == len(jobs):
        peaks += [outcome.get(MEMORY, 0) for outcome in outcomes]
        memory = _rounded_up(max(peaks) * MEMORY_MARGIN, MEMORY_STEP_BYTES)
    return Request(step, _rounded_up(max(times) * TIME_MARGIN, TIME_STEP_SECONDS), memory, _cpus(jobs, examples))


def _cpus(jobs: Sequence[JobEstimate], examples: Sequence[Example]) -> int | None:
    """What the busiest job used on average. No more than is asked for now: use cannot show what more would bring."""
    used = [cores for example in examples if (cores := average_cpu_cores(example.outcome)) is not None]
    if not used:
        return None
    asked = [job.plan.cpus for job in jobs if job.plan.cpus] or [plan.cpus for _, plan, _ in examples if plan.cpus]
    return max(math.ceil(min(max(used) - CPU_SLACK, max(asked, default=math.inf))), 1)


def _with_step(
    total: Reserved, field: str, request: int | None, jobs: Sequence[JobEstimate], examples: Sequence[Example]
) -> Reserved:
    usual = Counter(value for _, plan, _ in examples if (value := getattr(plan, field))).most_common(1)
    before, after = total
    for job in jobs:
        present = getattr(job.plan, field) or (usual[0][0] if usual else None)
        if present and isinstance(job.work, Estimate):
            before += present * job.work.value
            after += (request or present) * job.work.value
    return Reserved(before, after)


def _rounded_up(value: float, step: int) -> int:
    return max(math.ceil(value / step), 1) * step
