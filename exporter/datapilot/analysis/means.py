"""Mean and standard error, with the run as the unit."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple


class Mean(NamedTuple):
    """One group's runs, summarised."""

    runs: int
    mean: float
    standard_error: float | None
    """Sample standard deviation over the root of n. A single run has none."""


def mean_of(values: Sequence[float]) -> Mean:
    runs, mean = len(values), statistics.fmean(values)
    # statistics.stdev works in fractions, and was half of the time that a large report takes.
    squares = math.fsum([(value - mean) ** 2 for value in values]) if min(values) < max(values) else 0
    return Mean(runs, mean, math.sqrt(squares / (runs - 1) / runs) if runs > 1 else None)
