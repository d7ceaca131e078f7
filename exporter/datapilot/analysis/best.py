"""Which groups could be the best: multiple comparisons with the best, after Gupta and Hsu.

Only that question is asked, so there is one test for each group and not one for each pair. Noise grows with the size
of a figure, so means are compared by their ratio, and the groups can share what they show of their relative spread.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Sequence
from statistics import NormalDist, median_high
from typing import NamedTuple

from datapilot.analysis.means import Mean
from datapilot.analysis.student import Difference, two_sided_tail, welch

MAX_MORE_RUNS = 1000
POWER = 0.8
# Chosen by `python -m benchmarks.verdicts --tuning`, whose designs and seeds are not those of the published figures.
BORROWED_FREEDOM = 2
"""The pooled spread weighs as much as this many further runs. More would wrong a noisy group over 5% of the time."""
POOL_CAP = 9
"""In the pool, no variance counts for more than this many medians. One erratic group must not blur all the others."""
_POWER_MARGIN = NormalDist().inv_cdf(POWER)


def _relative_variance(mean: Mean) -> float | None:
    if mean.standard_error is None or mean.mean <= 0:
        return None
    return (mean.standard_error / mean.mean) ** 2 * mean.runs


class Pool(NamedTuple):
    """The relative variance of one run, over all groups."""

    variance: float
    freedom: int

    @classmethod
    def of(cls, means: Iterable[Mean]) -> "Pool":
        known = [(mean.runs - 1, variance) for mean in means if (variance := _relative_variance(mean)) is not None]
        if not known:
            return cls(0, 0)
        cap, freedom = POOL_CAP * median_high(variance for _, variance in known), sum(own for own, _ in known)
        return cls(math.fsum(own * min(variance, cap) for own, variance in known) / freedom, freedom)


class _Moderated(NamedTuple):
    """A mean, with what its own spread and the pool's say of the error of its logarithm."""

    plain: Mean
    squared_error: float
    freedom: float

    @classmethod
    def of(cls, mean: Mean, pool: Pool) -> "_Moderated":
        own, freedom = _relative_variance(mean) or 0, mean.runs - 1
        borrowed = max(min(BORROWED_FREEDOM, pool.freedom - freedom), 0)
        # Three runs often agree by luck, so a steady group is moved towards the pool. A noisy one may be as
        # noisy as it looks: it keeps its spread, and learns the less from the others the more it differs.
        if own > pool.variance:
            return cls(mean, own / mean.runs, freedom + borrowed * pool.variance / own)
        variance = (freedom * own + borrowed * pool.variance) / (freedom + borrowed)
        return cls(mean, variance / mean.runs, freedom + borrowed)


def _apart(one: _Moderated, other: _Moderated, pool: Pool) -> Difference:
    if min(one.plain.mean, other.plain.mean) <= 0:
        return welch(one.plain, other.plain)
    value = math.log(one.plain.mean) - math.log(other.plain.mean)
    if not (square := one.squared_error + other.squared_error):
        return Difference(value, 0)
    freedom = 1 / sum((side.squared_error / square) ** 2 / side.freedom for side in (one, other))
    return Difference(value, math.sqrt(square), min(freedom, pool.freedom))


def p_values(means: Sequence[Mean], doubted: Collection[int] = ()) -> dict[int, float]:
    """For means in order, the best first: by position, the chance of falling so far behind while being the best.

    A single run neither gets one nor speaks against others. Nor does a group at a `doubted` position speak.
    """
    pool, found = Pool.of(means), {}
    ahead: list[_Moderated] = []
    for position, mean in enumerate(means):
        if mean.runs < 2:
            continue
        own = _Moderated.of(mean, pool)
        if ahead:
            found[position] = min(_apart(own, other, pool).p_value() or 0 for other in ahead)
        # A group that is both behind another and less certain has next to nothing to add.
        if position not in doubted and (not ahead or own.squared_error < ahead[-1].squared_error):
            ahead.append(own)
    # Holm's steps: each group that is shown worse leaves one fewer that could have come first by luck.
    corrected, floor, rivals = {}, 0.0, sum(mean.runs > 1 for mean in means) - 1
    for passed, position in enumerate(sorted(found, key=found.__getitem__)):
        corrected[position] = floor = min(max(floor, found[position] * (rivals - passed)), 1)
    return corrected


def runs_to_settle(one: Mean, other: Mean, pool: Pool, alpha: float) -> int | None:
    """Further runs of each that would show this difference with the chance POWER, if it and the spreads are real."""
    if one.mean == other.mean or (one.runs == other.runs == 1 and not pool.freedom):
        return None

    def grown(mean: Mean, more: int) -> Mean:
        if mean.standard_error is None:
            return Mean(1 + more, mean.mean, abs(mean.mean) * math.sqrt(pool.variance / (1 + more)))
        return Mean(mean.runs + more, mean.mean, mean.standard_error * math.sqrt(mean.runs / (mean.runs + more)))

    def settles(more: int) -> bool:
        later = pool._replace(freedom=pool.freedom + 2 * more)
        mine, theirs = (_Moderated.of(grown(mean, more), later) for mean in (one, other))
        value, error, freedom = _apart(mine, theirs, later)
        return not error or two_sided_tail(max(abs(value) / error - _POWER_MARGIN, 0), freedom) < alpha

    more = 1 + bisect_left(range(1, MAX_MORE_RUNS + 1), True, key=settles)
    return more if more <= MAX_MORE_RUNS else None
