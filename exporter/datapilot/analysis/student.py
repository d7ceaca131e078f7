"""Student's t distribution and Welch's test.

SciPy gives the same figures to 12 digits, but would add 216 MB to every install, and 0.25 s and 39 MB to every start.
"""

import math
from statistics import NormalDist
from typing import NamedTuple

from datapilot.analysis.means import Mean

ALPHA = 0.05
_PRECISION = 1e-13
_MAX_TERMS = 10_000
_NORMAL = NormalDist()


def _incomplete_beta(a: float, b: float, x: float, rest: float) -> float:
    """The regularised I_x(a, b), by the continued fraction of DLMF 8.17.22. `rest` is 1 - x, unrounded."""
    if x == 0 or rest == 0:
        return float(rest == 0)
    if x > (a + 1) / (a + b + 2):
        return 1 - _incomplete_beta(b, a, rest, x)
    fraction, upper, lower = 1.0, 1.0, 0.0
    for term in range(1, _MAX_TERMS):
        m = term // 2
        numerator = (-(a + m) * (a + b + m) if term % 2 else m * (b - m)) * x / ((a + term - 1) * (a + term))
        upper = (1 + numerator / upper) or math.ulp(1)
        lower = 1 / ((1 + numerator * lower) or math.ulp(1))
        fraction *= upper * lower
        if abs(upper * lower - 1) < _PRECISION:
            break
    log_beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    return math.exp(a * math.log(x) + b * math.log(rest) - log_beta) / (a * fraction)


def two_sided_tail(t: float, freedom: float) -> float:
    """The chance of a value at least as far from zero as t."""
    square = t * t
    if math.isinf(square):
        return 0.0
    return _incomplete_beta(freedom / 2, 0.5, freedom / (freedom + square), square / (freedom + square))


def _density(t: float, freedom: float) -> float:
    log_scale = math.lgamma((freedom + 1) / 2) - math.lgamma(freedom / 2) - math.log(freedom * math.pi) / 2
    return math.exp(log_scale - (freedom + 1) / 2 * math.log1p(t * t / freedom))


def critical_value(freedom: float, alpha: float = ALPHA) -> float:
    """The t whose two-sided tail is alpha."""
    # The tail is convex and the start of Fisher's series is too low, so Newton's steps never overshoot.
    z = -_NORMAL.inv_cdf(alpha / 2)
    t = z + (z**3 + z) / (4 * freedom)
    for _ in range(_MAX_TERMS):
        step = (two_sided_tail(t, freedom) - alpha) / (2 * _density(t, freedom))
        t += step
        if abs(step) < 1e-7 * t:
            break
    return t


class Difference(NamedTuple):
    """One mean less another. With a single run on either side, it has no error, interval or p-value."""

    value: float
    standard_error: float | None = None
    freedom: float = 1

    def interval(self) -> tuple[float, float] | tuple[None, None]:
        if self.standard_error is None:
            return None, None
        margin = critical_value(self.freedom) * self.standard_error
        return self.value - margin, self.value + margin

    def p_value(self) -> float | None:
        if self.standard_error is None:
            return None
        if self.standard_error == 0:
            return float(self.value == 0)
        return two_sided_tail(self.value / self.standard_error, self.freedom)


def welch(one: Mean, other: Mean) -> Difference:
    """`one` less `other`, without taking their spreads to be equal."""
    value = one.mean - other.mean
    if one.standard_error is None or other.standard_error is None:
        return Difference(value)
    error = math.hypot(one.standard_error, other.standard_error)
    if error == 0:
        return Difference(value, 0)
    share = (one.standard_error / error) ** 2
    return Difference(value, error, 1 / (share**2 / (one.runs - 1) + (1 - share) ** 2 / (other.runs - 1)))
