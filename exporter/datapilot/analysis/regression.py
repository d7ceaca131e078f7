"""Judge one run by the runs before it."""

import math
from itertools import islice
from typing import NamedTuple

from datapilot.analysis.comparison import UNDECIDED
from datapilot.analysis.means import Mean, mean_of
from datapilot.analysis.run_values import Criterion, RunValues
from datapilot.analysis.student import critical_value
from datapilot.errors import DatapilotError, excerpt
from datapilot.store import rankings, selection
from datapilot.store.summary import RunSummary

REGRESSION, USUAL, IMPROVEMENT = "regression", "as usual", "improvement"
MAX_HISTORY = 30
MAX_RUNS_READ = 2000
"""How far back to look for runs that have the figure."""
DEFAULT_TOLERANCE = 0.05
Usual = tuple[float, float] | tuple[None, None]


class Check(NamedTuple):
    """A run against its history."""

    value: float
    history: list[RunSummary]
    mean: Mean | None
    usual: Usual
    """The 95% prediction interval for one more run, widened to the tolerance."""
    verdict: str


def check(run: RunSummary, criterion: Criterion, values: RunValues, tolerance: float) -> Check:
    """`tolerance` is a share of the history's mean."""
    name = excerpt(run.labels.run)
    if run.status != "succeeded":
        raise DatapilotError(f"run {name} cannot be checked: its status is {run.status}, so its figures are partial")
    if isinstance(value := values.value_or_reason(run, criterion), str):
        raise DatapilotError(f"run {name} cannot be checked: {value}")
    earlier = selection.one_by_one(values.db, rankings.before(values.db, run)[:MAX_RUNS_READ])
    found = ((other, figure) for other in earlier if (figure := values.value(other, criterion)) is not None)
    known = list(islice(found, MAX_HISTORY))
    mean = mean_of([figure for _, figure in known]) if known else None
    history = [other for other, _ in known]
    return Check(value, history, mean, *judged(value, mean, tolerance, higher_is_better=criterion.higher_is_better))


def judged(value: float, mean: Mean | None, tolerance: float, *, higher_is_better: bool = False) -> tuple[Usual, str]:
    """What is usual, and the verdict."""
    if mean is None or mean.standard_error is None:
        return (None, None), UNDECIDED
    # One more run varies by the runs' own spread, on top of the error of their mean.
    spread = mean.standard_error * math.sqrt(mean.runs + 1)
    margin = max(critical_value(mean.runs - 1) * spread, tolerance * abs(mean.mean))
    low, high = mean.mean - margin, mean.mean + margin
    if low <= value <= high:
        return (low, high), USUAL
    return (low, high), IMPROVEMENT if (value > high) == higher_is_better else REGRESSION
