"""Rank combinations of compute and storage within each pipeline and sample count. The run is the unit."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import NormalDist
from typing import NamedTuple

from datapilot.analysis.means import Mean, mean_of
from datapilot.analysis.run_values import COST, WALL, Criterion, RunValues
from datapilot.analysis.student import ALPHA, Difference, two_sided_tail, welch
from datapilot.model.labels import UNKNOWN
from datapilot.store.summary import RunSummary

BEST, BEST_SO_FAR, WORSE, UNDECIDED, ALONE = "best", "best so far", "worse", "cannot tell yet", "nothing to compare"
VERDICTS = (BEST, BEST_SO_FAR, WORSE, UNDECIDED, ALONE)
MAX_MORE_RUNS = 1000
POWER = 0.8
_POWER_MARGIN = NormalDist().inv_cdf(POWER)


class Workload(NamedTuple):
    """Runs can be compared only where they did the same work."""

    pipeline: str
    samples: str

    def __str__(self) -> str:
        return f"{self.pipeline}, {self.samples} sample{'' if self.samples == '1' else 's'}"


class Combination(NamedTuple):
    """Where a run ran."""

    compute: str
    storage: str

    def __str__(self) -> str:
        return f"{self.compute} / {self.storage}"


Members = dict[Combination, list[tuple[RunSummary, float]]]
"""The runs that have a figure, each with its value."""


class Standing(NamedTuple):
    """One combination's place in a ranking."""

    combination: Combination
    runs: list[RunSummary]
    """Those that have the figure."""
    mean: Mean
    rank: int
    difference: Difference
    """Against the lowest mean."""
    verdict: str
    p_value: float | None = None
    """Corrected for multiple comparisons."""
    more_runs: int | None = None
    """Of this combination and of the best, each. None where there is no spread to go by, or too many."""


class TradeOff(NamedTuple):
    """A combination's time and cost, each as in its ranking."""

    time: Mean
    cost: Mean
    unbeaten: bool
    """No other is as good on both means and better on one."""


def by_workload(runs: Iterable[RunSummary]) -> dict[Workload, list[RunSummary]]:
    """The compared runs, in the order of pipeline and sample count."""
    found = defaultdict(list)
    for run in runs:
        if run.compared:
            found[Workload(run.labels.pipeline, run.labels.samples)].append(run)
    order = sorted(found, key=lambda w: (w.pipeline, math.inf if w.samples == UNKNOWN else int(w.samples)))
    return {workload: found[workload] for workload in order}


def _members(runs: Iterable[RunSummary], criterion: Criterion, values: RunValues) -> Members:
    members: Members = defaultdict(list)
    for run in runs:
        if (value := values.value(run, criterion)) is not None:
            members[Combination(run.labels.compute, run.labels.storage)].append((run, value))
    return members


def _means(members: Members) -> dict[Combination, Mean]:
    return {combination: mean_of([value for _, value in own]) for combination, own in members.items()}


def ranking(runs: Iterable[RunSummary], criterion: Criterion, values: RunValues) -> list[Standing]:
    """One workload's combinations, lowest mean first."""
    if not (measured := _members(runs, criterion, values)):
        return []
    means = _means(measured)
    members = {combination: [run for run, _ in own] for combination, own in measured.items()}
    first, *others = sorted(means, key=lambda combination: (means[combination].mean, combination))
    best = means[first]
    differences = {combination: welch(means[combination], best) for combination in others}
    # The data chose the best, so any pair could have been tested, and every pair counts.
    corrected = holm(
        {combination: p for combination, found in differences.items() if (p := found.p_value()) is not None},
        tests=math.comb(sum(mean.runs > 1 for mean in means.values()), 2),
    )
    behind = []
    for rank, combination in enumerate(others, 2):
        mean, p_value = means[combination], corrected.get(combination)
        settled = p_value is not None and p_value < ALPHA
        more = None if settled else runs_to_settle(mean, best, ALPHA / math.comb(len(means), 2))
        outcome = (differences[combination], WORSE if settled else UNDECIDED, p_value, more)
        behind.append(Standing(combination, members[combination], mean, rank, *outcome))
    verdict = ALONE if not behind else BEST if all(one.verdict == WORSE for one in behind) else BEST_SO_FAR
    return [Standing(first, members[first], best, 1, Difference(0), verdict), *behind]


def holm(p_values: Mapping[Combination, float], tests: int) -> dict[Combination, float]:
    """Holm's corrected p-values, for some members of a family of `tests`."""
    corrected, floor = {}, 0.0
    for passed, combination in enumerate(sorted(p_values, key=p_values.__getitem__)):
        corrected[combination] = floor = min(max(floor, p_values[combination] * (tests - passed)), 1)
    return corrected


def runs_to_settle(one: Mean, other: Mean, alpha: float) -> int | None:
    """Further runs of each that would show this difference with the chance POWER, if it and the spreads are real."""
    spreads = [None if m.standard_error is None else m.standard_error * math.sqrt(m.runs) for m in (one, other)]
    known = [spread for spread in spreads if spread is not None]
    if not known or one.mean == other.mean:
        return None

    def settles(more: int) -> bool:
        # A single run borrows the other side's spread.
        grown = (
            Mean(mean.runs + more, mean.mean, (known[0] if spread is None else spread) / math.sqrt(mean.runs + more))
            for mean, spread in zip((one, other), spreads, strict=True)
        )
        value, error, freedom = welch(*grown)
        return not error or two_sided_tail(max(abs(value) / error - _POWER_MARGIN, 0), freedom) < alpha

    more = 1 + bisect_left(range(1, MAX_MORE_RUNS + 1), True, key=settles)
    return more if more <= MAX_MORE_RUNS else None


def trade_offs(runs: Sequence[RunSummary], values: RunValues) -> dict[Combination, TradeOff]:
    """One workload's combinations that have a cost, quickest first."""
    if values.prices is None:
        return {}
    times, costs = (_means(_members(runs, criterion, values)) for criterion in (WALL, COST))
    means = {combination: (times[combination], cost) for combination, cost in costs.items() if combination in times}
    points = {combination: (time.mean, cost.mean) for combination, (time, cost) in means.items()}
    found, cheapest = {}, (math.inf, math.inf)
    for combination in sorted(points, key=points.__getitem__):
        if points[combination][1] < cheapest[1]:
            cheapest = points[combination]
        found[combination] = TradeOff(*means[combination], unbeaten=points[combination] == cheapest)
    return found
