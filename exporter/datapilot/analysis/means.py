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
    error = statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else None
    return Mean(len(values), statistics.fmean(values), error)
