"""Jobs that took far longer than others of the same step on the same provider."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import median
from typing import NamedTuple

FEWEST_JOBS = 4
"""In a smaller group, the slow job would move the median by which it is judged."""
MIN_RATIO = 2
MIN_EXCESS_SECONDS = 5
"""Brief jobs double by chance, and hold nothing up."""
MIN_DEVIATIONS = 3.5
"""Iglewicz and Hoaglin's limit for outliers. It spares the steps whose jobs differ widely anyway."""
_MAD_TO_DEVIATION = 1.4826
_SHORTEST_SECONDS = 0.1
"""Some sources round a brief job's time to zero, which has no logarithm."""


class Straggler(NamedTuple):
    """A slow job, by its place in the lists that were given."""

    place: int
    work_seconds: float
    usual_seconds: float
    """The median of its group, scaled up where the job had a larger input than is usual."""
    compared_jobs: int

    @property
    def ratio(self) -> float:
        return self.work_seconds / self.usual_seconds


def stragglers(
    groups: Sequence[Hashable], work: Sequence[float | None], input_bytes: Sequence[float | None] | None = None
) -> list[Straggler]:
    """Each list has one item for each completed job. Its group is its step and provider. Most time lost comes first."""
    by_group: dict[Hashable, dict[int, float]] = defaultdict(dict)
    for place, (group, seconds) in enumerate(zip(groups, work, strict=True)):
        if seconds is not None and not math.isnan(seconds):
            by_group[group][place] = max(seconds, _SHORTEST_SECONDS)
    found = [one for times in by_group.values() if len(times) >= FEWEST_JOBS for one in _among(times, input_bytes)]
    return sorted(found, key=lambda one: (one.usual_seconds - one.work_seconds, one.place))


def _among(times: dict[int, float], input_bytes: Sequence[float | None] | None) -> list[Straggler]:
    usual = median(times.values())
    if max(times.values()) < MIN_RATIO * usual:
        return []
    spread = _MAD_TO_DEVIATION * median(abs(math.log(seconds / usual)) for seconds in times.values())
    sizes = {} if input_bytes is None else {place: size for place in times if (size := input_bytes[place] or 0) > 0}
    usual_size = median(sizes.values()) if len(sizes) >= FEWEST_JOBS else math.inf
    found = []
    for place, seconds in times.items():
        if seconds >= MIN_RATIO * usual and math.log(seconds / usual) > MIN_DEVIATIONS * spread:
            expected = usual * max(1, sizes.get(place, 0) / usual_size)
            if seconds >= max(MIN_RATIO * expected, expected + MIN_EXCESS_SECONDS):
                found.append(Straggler(place, seconds, expected, len(times)))
    return found
