"""Judge one run by the runs before it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from datapilot.analysis.comparison import UNDECIDED
from datapilot.analysis.means import Mean, mean_of
from datapilot.analysis.run_values import Criterion, RunValues
from datapilot.analysis.student import critical_value
from datapilot.errors import DatapilotError, excerpt
from datapilot.store.summary import RunSummary

REGRESSION, USUAL, IMPROVEMENT = "regression", "as usual", "improvement"
MAX_HISTORY = 30
DEFAULT_TOLERANCE = 0.05


class Check(NamedTuple):
    """A run against its history."""

    value: float
    history: list[RunSummary]
    mean: Mean | None
    usual: tuple[float, float] | tuple[None, None]
    """The 95% prediction interval for one more run, widened to the tolerance."""
    verdict: str


def check(
    run: RunSummary, everything: Sequence[RunSummary], criterion: Criterion, values: RunValues, tolerance: float
) -> Check:
    """`everything` is the ledger's runs, oldest first. `tolerance` is a share of the history's mean."""
    name = excerpt(run.labels.run)
    if run.status != "succeeded":
        raise DatapilotError(f"run {name} cannot be checked: its status is {run.status}, so its figures are partial")
    if isinstance(value := values.value_or_reason(run, criterion), str):
        raise DatapilotError(f"run {name} cannot be checked: {value}")
    # A run with no start time has only its place in the ledger.
    earlier = [
        other
        for other in everything
        if other.compared
        and other.labels[1:] == run.labels[1:]
        and ((other.started_at, other.id) < (run.started_at, run.id) if _dated(run, other) else other.id < run.id)
    ]
    known = [(other, v) for other in earlier if (v := values.value(other, criterion)) is not None][-MAX_HISTORY:]
    history = [other for other, _ in known]
    mean = mean_of([figure for _, figure in known]) if known else None
    if mean is None or mean.standard_error is None:
        return Check(value, history, mean, (None, None), UNDECIDED)
    # One more run varies by the runs' own spread, on top of the error of their mean.
    spread = mean.standard_error * math.sqrt(mean.runs + 1)
    margin = max(critical_value(mean.runs - 1) * spread, tolerance * abs(mean.mean))
    low, high = mean.mean - margin, mean.mean + margin
    return Check(
        value, history, mean, (low, high), REGRESSION if value > high else IMPROVEMENT if value < low else USUAL
    )


def _dated(*runs: RunSummary) -> bool:
    return all(run.started_at is not None for run in runs)
