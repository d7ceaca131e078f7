"""The predictor's error on history that it was not shown, beside that of a naive guess."""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from datapilot.analysis.prediction.history import Example, Place
from datapilot.analysis.prediction.predictor import MIN_EXAMPLES, Estimate, Predictor, StepKey, Target
from datapilot.model.units import counted

FOLDS = 5
MAX_STEPS, MAX_JOBS = 100, 30_000
"""Of more steps or jobs than this, an even sample of steps is checked: each is fitted again for every fold."""
Item = TypeVar("Item")

Split = tuple[list[Example], list[Example]]
"""What is shown, and what is held out."""


class Accuracy(NamedTuple):
    """Errors are medians of |estimate - outcome| / outcome."""

    held_out: str
    """In words: what was held out."""
    error: float
    baseline_error: float
    """Of guessing the step's median in the same place or, where it has none, in all."""
    coverage: float
    """The share of outcomes within their interval."""

    def __str__(self) -> str:
        return (
            f"median error {self.error:.1%} on {self.held_out}, against {self.baseline_error:.1%} for guessing the"
            f" median; the intervals held {self.coverage:.0%}"
        )


def on_held_out_runs(
    history: Sequence[Example], target: Target, steps: Collection[StepKey], places: Collection[Place]
) -> Accuracy | None:
    """Each run in these places is held out once. Where a place has a single run, its jobs are held out in turn."""
    wanted = set(steps)
    job_count = sum((example.plan.pipeline, example.plan.step) in wanted for example in history)
    affordable = math.ceil(len(wanted) * MAX_JOBS / max(job_count, 1))
    checked = set(_at_most(min(MAX_STEPS, max(affordable, 1)), sorted(wanted)))
    examples = [example for example in history if (example.plan.pipeline, example.plan.step) in checked]
    asked = {seen for seen in {example.plan.place for example in examples} if any(map(seen.may_be, places))}
    runs: dict[tuple[str, Place], dict[int, int]] = defaultdict(dict)
    for run, plan, _ in examples:
        own = runs[plan.pipeline, plan.place]
        own.setdefault(run, len(own))
    folds, has_lone_runs = [], False
    jobs: dict[tuple[int, str], int] = defaultdict(int)
    for run, plan, _ in examples:
        own = runs[plan.pipeline, plan.place]
        jobs[run, plan.step] += 1
        has_lone_runs |= len(own) == 1 and plan.place in asked
        folds.append((own[run] if len(own) > 1 else jobs[run, plan.step]) % FOLDS if plan.place in asked else None)
    splits = (_split(examples, [own == fold for own in folds]) for fold in range(FOLDS))
    whole_runs = target.noun != "run" and not has_lone_runs
    return _accuracy(
        splits, target, *((target.noun, " of held-out runs") if whole_runs else (f"held-out {target.noun}", ""))
    )


def on_held_out_places(history: Sequence[Example], target: Target, places: Collection[Place]) -> Accuracy | None:
    """Each pipeline that did run in one of these places is predicted there as if it never had."""
    cells = dict.fromkeys((example.plan.pipeline, example.plan.place) for example in history)
    chosen = [cell for cell in cells if any(map(cell[1].may_be, places))]

    def splits() -> Iterator[Split]:
        for cell in _at_most(FOLDS, chosen):
            yield _split(history, [(example.plan.pipeline, example.plan.place) == cell for example in history])

    return _accuracy(splits(), target, target.noun, " of other pipelines, with their history there held out")


def _at_most(count: int, items: list[Item]) -> list[Item]:
    return items[:: math.ceil(len(items) / count) or 1]


def _split(examples: Sequence[Example], is_held_out: Sequence[bool]) -> Split:
    split: Split = ([], [])
    for example, side in zip(examples, is_held_out, strict=True):
        split[side].append(example)
    return split


def _accuracy(splits: Iterable[Split], target: Target, noun: str, of_what: str) -> Accuracy | None:
    errors, baseline_errors, held = [], [], []
    for shown, hidden in splits:
        steps = set(_at_most(MAX_STEPS, sorted({example.plan.step for example in hidden})))
        held_out = [one for one in hidden if one.plan.step in steps and one.outcome.get(target.measure, 0) > 0]
        if not held_out:
            continue
        # One fewer, so that the least history that gives an estimate also gives its error.
        estimates = Predictor(shown, target, MIN_EXAMPLES - 1).estimate([example.plan for example in held_out])
        medians = _medians(shown, target)
        for (_, plan, outcome), estimate in zip(held_out, estimates, strict=True):
            naive = medians.get((plan.pipeline, plan.step, plan.place), medians.get((plan.pipeline, plan.step, None)))
            if isinstance(estimate, Estimate) and naive is not None:
                actual = outcome[target.measure]
                errors.append(abs(estimate.value / actual - 1))
                baseline_errors.append(abs(naive / actual - 1))
                held.append(estimate.low <= actual <= estimate.high)
    if not errors:
        return None
    described = counted(len(errors), noun) + of_what
    return Accuracy(described, statistics.median(errors), statistics.median(baseline_errors), statistics.fmean(held))


def _medians(examples: Iterable[Example], target: Target) -> dict[tuple[str, str, Place | None], float]:
    costs: dict[tuple[str, str, Place | None], list[float]] = defaultdict(list)
    for _, plan, outcome in examples:
        if (cost := target.cost_in(outcome)) is not None:
            costs[plan.pipeline, plan.step, plan.place].append(cost)
            costs[plan.pipeline, plan.step, None].append(cost)
    return {key: statistics.median(values) for key, values in costs.items()}
