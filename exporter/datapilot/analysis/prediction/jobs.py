"""How long single jobs will take, and how much memory they will need."""

from collections.abc import Sequence
from typing import NamedTuple

from datapilot.analysis.prediction import validation
from datapilot.analysis.prediction.history import MEMORY, WORK, Example, Plan, TooLittleHistoryError
from datapilot.analysis.prediction.predictor import Estimate, Predictor, StepKey, Target
from datapilot.model.measures import BY_COLUMN

# Most steps run once for each sample, so more samples mean more jobs rather than longer ones.
WORK_TARGET = Target(WORK, {"input_bytes": 0.7, "samples": 0})
MEMORY_TARGET = Target(MEMORY, {"input_bytes": 0.2, "samples": 0})


class JobEstimate(NamedTuple):
    """Where a measure has no estimate, the reason stands in its place."""

    plan: Plan
    work: Estimate | TooLittleHistoryError
    memory: Estimate | TooLittleHistoryError
    step: StepKey | None
    """The pipeline and step as the history names them, if Work has an estimate."""


def predict_jobs(history: Sequence[Example], plans: Sequence[Plan]) -> list[JobEstimate]:
    """One answer for each plan, in order. `history` comes from `history.job_examples`."""
    of_work = Predictor(history, WORK_TARGET)
    answers = zip(plans, of_work.estimate(plans), Predictor(history, MEMORY_TARGET).estimate(plans), strict=True)
    return [
        JobEstimate(
            plan, work, memory, of_work.step_key(plan.pipeline, plan.step) if isinstance(work, Estimate) else None
        )
        for plan, work, memory in answers
    ]


def accuracy_for(
    history: Sequence[Example], jobs: Sequence[JobEstimate], target: Target
) -> dict[str, validation.Accuracy | None]:
    """The error to expect of these estimates: one figure for places with history, and one for those without.

    Each is keyed by a description, and is None where the history is too short to measure it.
    """
    title = BY_COLUMN[target.measure].title
    direct, new_places = set(), set()
    for job in jobs:
        estimate = job.work if target is WORK_TARGET else job.memory
        if isinstance(estimate, Estimate) and estimate.carried_over:
            new_places.add(job.plan.place)
        elif isinstance(estimate, Estimate) and job.step:
            direct.add((job.step, job.plan.place))
    found = {}
    if direct:
        steps, places = {step for step, _ in direct}, {place for _, place in direct}
        found[title] = validation.on_held_out_runs(history, target, steps, places)
    if new_places:
        found[f"{title} in a new place"] = validation.on_held_out_places(history, target, new_places)
    return found
