"""One measure of one step, in every place where the step has run. All figures here are natural logarithms.

A straight line in size, fitted to relative errors, gives the growth. The jobs of the nearest size give the level.
"""

import math
import statistics
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from datapilot.analysis.prediction.history import Place, Plan
from datapilot.analysis.student import critical_value

Floats = NDArray[np.float64]
LEVEL, NORMAL_QUANTILE = 0.9, 1.645
SETTINGS = ("cpus", "threads", "memory_bytes")
PARALLELISM = ("cpus", "threads")

# `python -m benchmarks.prediction` chooses these five, and again without each pipeline that it scores.
LEAN = 2
"""A job's weight is this power of its rank by size: most questions are about larger inputs."""
JOBS_PER_NEIGHBOUR = 8
"""Of a place's jobs, one in this many gives the level at a size."""
LEVELLING = 3
"""The higher, the sooner memory that lags behind the line is taken to have stopped growing."""
DRIFT = 0.3
"""The error that each e-fold beyond the sizes seen adds, however well the line fits within them."""
OTHER_DATA = 0.1
"""The least error for a new input. Two of one size differ in content, which a history of few inputs may not show."""

FEW_INPUTS, JOBS_FOR_QUANTILES = 20, 100
KNOTS, MAX_NEIGHBOURS = 20, 150
SICK = math.log(3)
"""A job that is this far off the line, and alone at its size, says more of its node than of its input."""
UNKNOWN_GROWTH = 0.35
"""The error that each e-fold adds where nothing shows how the cost grows."""
LEAST_NOISE = 0.01
ROUNDS = 4
"""Of reweighting, by which a job that hit a slow node or a cold cache loses its pull."""
RIDGE = 0.05
_critical_value = cache(critical_value)


class Inputs(NamedTuple):
    """The fields of a plan that a model uses."""

    size: str | None
    settings: tuple[str, ...] = ()


class Guess(NamedTuple):
    """For several plans: the middle, and how far the interval reaches below and above it."""

    middle: Floats
    below: Floats
    above: Floats

    def widened(self, deviation: Floats | float) -> "Guess":
        reach = NORMAL_QUANTILE * deviation
        return Guess(self.middle, np.hypot(self.below, reach), np.hypot(self.above, reach))


def _noise_of(residuals: Floats) -> float:
    return max(1.48 * float(np.median(np.abs(residuals))), LEAST_NOISE)


class _Level(NamedTuple):
    """How far a place's jobs lie above the line, at some sizes."""

    knots: Floats
    values: Floats
    jobs: float
    """How many stand behind a typical value."""

    @classmethod
    def of(cls, sizes: Floats, residuals: Floats) -> "_Level":
        knots = np.unique(np.sort(sizes)[np.linspace(0, len(sizes) - 1, KNOTS).round().astype(int)])
        apart = np.abs(knots[:, None] - sizes)
        wanted = min(max(len(sizes) // JOBS_PER_NEIGHBOUR, 1), MAX_NEIGHBOURS)
        near = apart <= np.sort(apart)[:, wanted - 1 : wanted]
        values, jobs = np.array([statistics.median(residuals[row].tolist()) for row in near]), near.sum(1)
        return cls(knots, np.where((jobs < 3) & (np.abs(values) > SICK), 0, values), float(jobs.mean()))


class StepModel:
    """Cost is proportional to size + shift. A large shift is a fixed cost; a negative one is a fixed input."""

    def __init__(
        self, by_place: dict[Place, list[tuple[Plan, float]]], inputs: Inputs, expected_growth: float, levels_off: bool
    ) -> None:
        self.inputs = inputs
        self.places = {place: number for number, place in enumerate(by_place)}
        self.plans = {place: [plan for plan, _ in pairs] for place, pairs in by_place.items()}
        plans = [plan for own in self.plans.values() for plan in own]
        costs = np.log([cost for pairs in by_place.values() for _, cost in pairs])
        counts = np.array([len(pairs) for pairs in by_place.values()])
        places = np.repeat(np.arange(len(counts)), counts)
        members = np.split(np.arange(len(plans)), np.cumsum(counts)[:-1])
        sizes = self._sizes(plans)
        self._seen_sizes = np.unique(sizes)
        self._size_ranges = [(float(sizes[own].min()), float(sizes[own].max())) for own in members]
        residuals = self._fit(sizes, costs, places, self._learn_settings(plans), expected_growth)

        variety = sum(float(np.var(np.log(sizes[own]))) * len(own) for own in members)
        self._slope_variance = 1 / (UNKNOWN_GROWTH**-2 + variety / _noise_of(residuals) ** 2)
        freedom = int(len(plans) - len(counts) - np.count_nonzero(self._powers) - (variety > 1e-12))
        self.shows_spread = freedom > 0
        """A lone job in each place says nothing of how far the next may differ."""
        self._growth_kept = self._last_growth(sizes, residuals) ** LEVELLING if levels_off else 1
        self._levels = [_Level.of(np.log(sizes[own]), residuals[own]) for own in members]
        pairs = zip(members, self._levels, strict=True) if self.shows_spread else ()
        self._reaches = [_reach(residuals, own, level.jobs, freedom) for own, level in pairs]

    def _fit(self, sizes: Floats, costs: Floats, places: NDArray[np.intp], settings: Floats, growth: float) -> Floats:
        """Try shifts on a grid, and return the residuals. Where the data cannot tell, the expected `growth` does."""
        smallest, largest = self._seen_sizes[[0, -1]]
        lowest = max(smallest * 1e-4, (largest - smallest) * 1e-6) if largest > smallest else smallest
        shifts = np.append(np.geomspace(min(lowest, smallest), largest * 300, 150) - smallest, [0, largest * 1e9])
        # Bounded, since a step that reads a large reference besides its sample seems to grow very steeply.
        surprise = np.minimum(np.log1p(((largest / (largest + shifts) - growth) / 0.5) ** 2), 3)
        remainders = costs[:, None] - np.log(sizes[:, None] + shifts)
        starts = np.flatnonzero(np.diff(places, prepend=-1))
        lean = (np.searchsorted(np.sort(sizes), sizes, side="right") / len(sizes)) ** LEAN
        weights = lean
        for _ in range(ROUNDS):
            shares = (weights / np.add.reduceat(weights, starts)[places])[:, None]
            centres, usual = (np.add.reduceat(columns * shares, starts) for columns in (remainders, settings))
            within, varied = remainders - centres[places], settings - usual[places]
            weighted = varied.T * weights
            powers = np.linalg.solve(weighted @ varied + RIDGE * np.eye(len(weighted)), weighted @ within)
            tried = within - varied @ powers
            misfit = weights @ tried**2 + lean.sum() * LEAST_NOISE**2
            best = int(np.argmin((len(costs) - len(starts) - 1) / 2 * np.log(misfit) + surprise))
            residuals: Floats = tried[:, best]
            weights = lean / (1 + (residuals / _noise_of(residuals)) ** 2)
        self._shift, self._powers = float(shifts[best]), powers[:, best]
        self._offsets = centres[:, best] - usual @ self._powers
        return residuals

    def _line(self, sizes: Floats, shift: float) -> Floats:
        # Below what was seen, a negative shift would soon give a negative cost.
        smallest = self._seen_sizes[0]
        line: Floats = np.log(np.maximum(sizes + shift, (smallest + shift) * np.minimum(sizes / smallest, 1)))
        return line

    def _last_growth(self, sizes: Floats, residuals: Floats) -> float:
        """How far the last doubling of size kept up with the line, from 0 to 1."""
        largest = self._seen_sizes[-1]
        before = self._seen_sizes[self._seen_sizes <= largest / 2].max(initial=self._seen_sizes[0])
        expected = float(np.diff(self._line(np.array([before, largest]), self._shift))[0])
        lag = float(np.median(residuals[sizes == before]) - np.median(residuals[sizes == largest]))
        return min(max(1 - lag / expected, 0), 1) if expected > 1e-9 else 1

    def middle(self, plans: Sequence[Plan], place: Place) -> Floats:
        number, sizes = self.places[place], self._sizes(plans)
        line = self._line(sizes, self._shift) - self._withheld(sizes)
        line += np.interp(np.log(sizes), self._levels[number].knots, self._levels[number].values)
        found: Floats = line + self._offsets[number] + self._setting_terms(plans, number) @ self._powers
        return found

    def _withheld(self, sizes: Floats) -> Floats:
        within = np.minimum(sizes, self._seen_sizes[-1])
        return (1 - self._growth_kept) * (self._line(sizes, self._shift) - self._line(within, self._shift))

    def guess(self, plans: Sequence[Plan], place: Place) -> Guess:
        number, sizes = self.places[place], self._sizes(plans)
        is_new = ~np.isin(sizes, self._seen_sizes) & (self.inputs.size == "input_bytes")
        least = is_new * NORMAL_QUANTILE * OTHER_DATA * min(1, FEW_INPUTS / len(self._seen_sizes)) ** 2
        near = Guess(self.middle(plans, place), *(np.maximum(reach, least) for reach in self._reaches[number]))
        nearest, fixed_input = np.clip(sizes, *self._size_ranges[number]), min(self._shift, 0)
        beyond = np.abs(self._line(sizes, fixed_input) - self._line(nearest, fixed_input))
        far = near.widened(math.sqrt(DRIFT**2 + self._slope_variance) * beyond)
        # However small an input is, it needs no more than the smallest that was seen.
        ceiling = near.above + self._line(nearest, self._shift) - self._line(sizes, self._shift)
        above = np.where(sizes < nearest, np.minimum(far.above, ceiling), far.above + self._withheld(sizes))
        return far._replace(above=above).widened(UNKNOWN_GROWTH * self._parallelism_beyond(plans))

    def unseen(self, plan: Plan, place: Place) -> list[tuple[str, float, float]]:
        """The fields in which a plan lies outside the history, each with the range seen."""
        ranges = {name: self._setting_ranges[name] for name in PARALLELISM if name in self._setting_ranges}
        if self.inputs.size:
            ranges[self.inputs.size] = self._size_ranges[self.places[place]]
        return [
            (name, low, high) for name, (low, high) in ranges.items() if not low <= max(getattr(plan, name), 1) <= high
        ]

    def _sizes(self, plans: Sequence[Plan]) -> Floats:
        return _field(plans, self.inputs.size) if self.inputs.size else np.ones(len(plans))

    def _raw_terms(self, plans: Sequence[Plan]) -> Floats:
        """Each setting's logarithm, and its square, as more threads help less and less. NaN where unknown."""
        terms = np.empty((len(plans), 0))
        for name, (low, high) in self._setting_ranges.items():
            logarithm = np.log(np.clip(_field(plans, name), low, high) / math.sqrt(low * high))
            terms = np.column_stack([terms, logarithm, logarithm**2 / 2])
        return terms

    def _learn_settings(self, plans: Sequence[Plan]) -> Floats:
        given = {name: _field(plans, name) for name in self.inputs.settings}
        known = {name: values[np.isfinite(values)] for name, values in given.items()}
        self._setting_ranges = {name: (float(v.min()), float(v.max())) for name, v in known.items() if len(v)}
        by_place = [self._raw_terms(own) for own in self.plans.values()]
        self._usual_terms = [np.nansum(terms, 0) / np.maximum(np.isfinite(terms).sum(0), 1) for terms in by_place]
        return np.concatenate([self._setting_terms(own, number) for number, own in enumerate(self.plans.values())])

    def _setting_terms(self, plans: Sequence[Plan], number: int) -> Floats:
        terms: Floats = np.nan_to_num(self._raw_terms(plans) - self._usual_terms[number])
        return terms

    def _parallelism_beyond(self, plans: Sequence[Plan]) -> Floats:
        beyond = np.zeros(len(plans))
        for name in self._setting_ranges.keys() & PARALLELISM:
            values = _field(plans, name)
            beyond = np.fmax(beyond, np.abs(np.log(values / np.clip(values, *self._setting_ranges[name]))))
        return beyond


def _field(plans: Sequence[Plan], name: str) -> Floats:
    values: Floats = np.maximum(np.array([getattr(plan, name) for plan in plans], dtype=float), 1)
    return values


def _reach(residuals: Floats, own: NDArray[np.intp], neighbours: float, freedom: int) -> tuple[float, float]:
    """Below and above, in the place whose jobs are `own`. Few jobs give only a spread, and many give quantiles."""
    if len(residuals) < JOBS_FOR_QUANTILES:
        # From the mean miss, which one sick node inflates far less than it does the standard deviation.
        spread = math.sqrt(math.pi / 2 * len(residuals) / freedom) * float(np.abs(residuals).mean())
        low = high = _critical_value(freedom, 1 - LEVEL) * spread
    else:
        errors = residuals[own] if len(own) >= JOBS_FOR_QUANTILES else residuals
        ends = np.quantile(errors - np.median(errors), [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
        low, high = np.abs(ends) * math.sqrt(len(residuals) / freedom)
    # The level has an error of its own.
    growth = math.sqrt(1 + 1 / neighbours)
    return max(float(low) * growth, LEAST_NOISE), max(float(high) * growth, LEAST_NOISE)
