"""Rank groups of runs by their values, and judge which could be the best. Nothing here knows the ledger."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from datapilot.analysis.best import Pool, p_values, runs_to_settle
from datapilot.analysis.means import Mean, mean_of
from datapilot.analysis.student import ALPHA, Difference, welch
from datapilot.store.rankings import ANY
from datapilot.store.summary import RunSummary

BEST, BEST_SO_FAR, WORSE, UNDECIDED, ALONE = "best", "best so far", "worse", "cannot tell yet", "nothing to compare"
VERDICTS = (BEST, BEST_SO_FAR, WORSE, UNDECIDED, ALONE)
Group = TypeVar("Group", bound=Hashable)


class Workload(NamedTuple):
    """Runs can be compared only where they did the same work."""

    pipeline: str
    samples: str

    def __str__(self) -> str:
        pipeline = "All pipelines" if self.pipeline == ANY else self.pipeline
        return pipeline if self.samples == ANY else f"{pipeline}, {self.samples} sample{'s' * (self.samples != '1')}"

    def order(self) -> tuple[str, float]:
        return self.pipeline, int(self.samples) if self.samples.isdigit() else math.inf


class Combination(NamedTuple):
    """Where a run ran."""

    compute: str
    storage: str
    choice: str | None = None
    """In a ranking by some tag or label, its value. That then stands in place of the other two."""

    def __str__(self) -> str:
        return self.choice or f"{self.compute} / {self.storage}"


class Standing(NamedTuple, Generic[Group]):
    """One group's place in a ranking."""

    group: Group
    mean: Mean
    rank: int
    difference: Difference
    """This mean less the first."""
    verdict: str
    p_value: float | None = None
    """That this group is the best, corrected for the number of its rivals."""
    more_runs: int | None = None
    """Of this group and of the first, each. None where there is no spread to go by, or runs would not help."""


class TradeOff(NamedTuple):
    """A group's time and cost, each as in its ranking."""

    time: Mean
    cost: Mean
    unbeaten: bool | None
    """No other is as good on both means and better on one. None where that cannot be claimed."""


def by_workload(runs: Iterable[RunSummary]) -> dict[Workload, list[RunSummary]]:
    """The compared runs, in the order of pipeline and sample count."""
    found = defaultdict(list)
    for run in runs:
        if run.compared:
            found[Workload(run.labels.pipeline, run.labels.samples)].append(run)
    return {workload: found[workload] for workload in sorted(found, key=Workload.order)}


def ranking(
    values: Mapping[Group, Sequence[float]],
    *,
    higher_is_better: bool = False,
    doubted: Collection[Group] = (),
    alpha: float = ALPHA,
) -> list[Standing[Group]]:
    """The groups that have values, the best mean first. Equal means keep their order.

    The mean of a `doubted` group may flatter it. It can be shown worse, but shows no other worse, so it is never best.
    Whoever asks again after every run needs a lower `alpha`.
    """
    means = {group: mean_of(own) for group, own in values.items() if own}
    if not (order := sorted(means, key=lambda group: means[group].mean, reverse=higher_is_better)):
        return []
    first, best, pool = order[0], means[order[0]], Pool.of(means.values())
    chances = p_values([means[group] for group in order], {n for n, group in enumerate(order) if group in doubted})
    worse = {position for position, p_value in chances.items() if p_value < alpha}
    still_open = len(order) - 1 - len(worse)
    verdict = ALONE if len(order) == 1 else BEST_SO_FAR if still_open else BEST
    standings = [Standing(first, best, 1, Difference(0), verdict)]
    for position, group in enumerate(order[1:], 1):
        mean, is_worse = means[group], position in worse
        more = None if is_worse or first in doubted else runs_to_settle(mean, best, pool, alpha / still_open)
        outcome = (WORSE if is_worse else UNDECIDED, chances.get(position), more)
        standings.append(Standing(group, mean, position + 1, welch(mean, best), *outcome))
    return standings


def trade_offs(
    times: Mapping[Group, Mean], costs: Mapping[Group, Mean], doubted: Collection[Group] = ()
) -> dict[Group, TradeOff]:
    """The groups that have both, quickest first. None is unbeaten without a rival, or while one lacks either."""
    points = {group: (times[group].mean, cost.mean) for group, cost in costs.items() if group in times}
    is_contested = len(points) > 1 and times.keys() == costs.keys()
    found, cheapest = {}, (math.inf, math.inf)
    for group in sorted(points, key=points.__getitem__):
        is_beaten = points[group][1] >= cheapest[1] and points[group] != cheapest
        if not is_beaten and group not in doubted:
            cheapest = points[group]
        unbeaten = False if is_beaten else True if is_contested and group not in doubted else None
        found[group] = TradeOff(times[group], costs[group], unbeaten)
    return found
