"""One measure of one step, in every place where the step has run. All figures here are natural logarithms."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from datapilot.analysis.prediction import curves
from datapilot.analysis.prediction.curves import Floats
from datapilot.analysis.prediction.history import Place, Plan

LEVEL = 0.9
NORMAL_QUANTILE = 1.645
SETTINGS = ("cpus", "threads", "memory_bytes")
PARALLELISM = ("cpus", "threads")
# These were chosen on training rows: `python -m benchmarks.prediction --validation`.
SHARED_BEND, SHARED_TILT = 0.2, 0.02
OWN_BEND, OWN_TILT = 0.05, 0.02
BEND_PER_MISFIT, JUMPY_NOISE = 8, 0.25
"""Memory moves in jumps and plateaus, which are no noise, so its curve follows the jobs more closely."""
DRIFT = 0.15
"""The error that each e-fold beyond the sizes seen adds, however well the curve fits within them."""
OTHER_DATA, FEW_INPUTS = 0.2, 20
"""The least error for a new input. Two of one size differ in content, which a history of few inputs may not show."""
UNKNOWN_GROWTH = 0.35
"""The error that each e-fold adds where nothing shows how the cost grows."""
LEAST_SPREAD = 0.005
BORROWED_JOBS = 3
"""The whole step's spread weighs as much as this many jobs of the same place and size."""
JOBS_FOR_QUANTILES = 100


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


class StepModel:
    """The places share the shape of the curve. Each has its own level, and bends the shape a little."""

    def __init__(
        self, by_place: dict[Place, list[tuple[Plan, float]]], inputs: Inputs, expected_growth: float, levels_off: bool
    ) -> None:
        self.inputs, self._levels_off = inputs, levels_off
        self.places = {place: number for number, place in enumerate(by_place)}
        self.plans = {place: [plan for plan, _ in pairs] for place, pairs in by_place.items()}
        plans = [plan for group in self.plans.values() for plan in group]
        costs = np.log([cost for pairs in by_place.values() for _, cost in pairs])
        places = np.repeat(np.arange(len(by_place)), [len(pairs) for pairs in by_place.values()])
        self._members = [places == number for number in self.places.values()]
        sizes = self._sizes(plans)
        self._seen_sizes = np.unique(sizes)
        self.size_ranges = [(float(sizes[own].min()), float(sizes[own].max())) for own in self._members]
        settings = self._learn_settings(plans)

        self._trend = curves.fit_trend(sizes, costs, places, settings, expected_growth)
        line, offsets, powers = self._trend
        positions = line.position(sizes)
        self._knots = curves.knots_for(positions)
        residuals, leverage = self._learn_bends(
            positions, costs - line.log_cost(sizes) - offsets[places] - settings @ powers
        )
        variety = sum(float(np.var(np.log(sizes[own])) * own.sum()) for own in self._members)
        slopes = np.count_nonzero(powers) + (variety > 1e-12)
        self._freedom = int(len(costs) - len(by_place) - slopes)
        # What the error would have been, had the job been left out of the fit. A place's only job has no such error.
        errors = residuals / np.maximum(1 - leverage, 1e-6) * math.sqrt(1 + slopes / max(self._freedom, 1))
        errors[(np.bincount(places)[places] == 1) | (self._freedom < 1)] = np.nan
        self._name_effects: dict[str | None, float] = {}
        self._reach = self._reaches(positions, errors)
        self._named_reach = (
            self._reaches(positions, self._learn_names(plans, errors)) if inputs.size != "input_bytes" else self._reach
        )

        slope_variance = 1 / (UNKNOWN_GROWTH**-2 + variety / curves.noise_of(residuals) ** 2)
        self._drift = math.sqrt(DRIFT**2 + slope_variance)

    @property
    def shows_spread(self) -> bool:
        """A lone job in each place says nothing of how far the next may differ."""
        return bool(np.isfinite(self._reach).all())

    def guess(self, plans: Sequence[Plan], place: Place) -> Guess:
        number, sizes = self.places[place], self._sizes(plans)
        line, offsets, powers = self._trend
        positions = line.position(sizes)
        middle, withheld = self._levelled(sizes, number) if self._levels_off else (self._curve(sizes, number), 0)
        middle += offsets[number] + self._setting_terms(plans, number) @ powers
        middle += [self._name_effects.get(plan.name, 0) for plan in plans]
        named = np.array([plan.name in self._name_effects for plan in plans])
        below, above = (
            np.where(named, np.interp(positions, self._knots, if_named), np.interp(positions, self._knots, if_not))
            for if_named, if_not in zip(self._named_reach[number], self._reach[number], strict=True)
        )
        nearest = np.clip(sizes, *self.size_ranges[number])
        beyond = np.abs(positions - line.position(nearest))
        least = NORMAL_QUANTILE * self._other_data(sizes)
        near = Guess(middle, np.maximum(below, least), np.maximum(above, least))
        guess = near.widened(self._drift * beyond)
        # However small an input is, it needs no more than the smallest that was seen.
        ceiling = near.above + np.maximum(self._curve(nearest, number) - self._curve(sizes, number), 0)
        above = np.where(sizes < nearest, np.minimum(guess.above, ceiling), guess.above + withheld)
        return guess._replace(above=above).widened(UNKNOWN_GROWTH * self._parallelism_beyond(plans))

    def _curve(self, sizes: Floats, number: int) -> Floats:
        line = self._trend.line
        return line.log_cost(sizes) + np.interp(line.position(sizes), self._knots, self._bends[number])

    def _levelled(self, sizes: Floats, number: int) -> tuple[Floats, Floats]:
        """Past the largest size, grow only as far as the last doubling kept up with the line.

        Also return the growth that is withheld, which the interval must still allow for.
        """
        line, (smallest, largest) = self._trend.line, self.size_ranges[number]
        last = np.array([max(smallest, largest / 2), largest])
        expected, seen = np.diff(line.log_cost(last))[0], np.diff(self._curve(last, number))[0]
        share = np.clip(seen / expected, 0, 1) ** 3 if expected > 1e-9 else 1
        within = np.minimum(sizes, largest)
        growth = line.log_cost(sizes) - line.log_cost(within)
        return self._curve(within, number) + share * growth, (1 - share) * growth

    def _other_data(self, sizes: Floats) -> Floats:
        if self.inputs.size != "input_bytes":
            return np.zeros(len(sizes))
        least = OTHER_DATA * min(1, FEW_INPUTS / len(self._seen_sizes)) ** 2
        errors: Floats = np.where(np.isin(sizes, self._seen_sizes), 0, least)
        return errors

    def unseen(self, plan: Plan, place: Place) -> list[tuple[str, float, float]]:
        """The fields in which a plan lies outside the history, each with the range seen."""
        ranges = {name: self._setting_ranges[name] for name in PARALLELISM if name in self._setting_ranges}
        if self.inputs.size:
            ranges[self.inputs.size] = self.size_ranges[self.places[place]]
        return [
            (name, low, high) for name, (low, high) in ranges.items() if not low <= max(getattr(plan, name), 1) <= high
        ]

    def _sizes(self, plans: Sequence[Plan]) -> Floats:
        size = self.inputs.size
        return np.maximum([getattr(plan, size) for plan in plans], 1.0) if size else np.ones(len(plans))

    def _setting(self, plans: Sequence[Plan], name: str) -> Floats:
        values: Floats = np.maximum(np.array([getattr(plan, name) for plan in plans], dtype=float), 1)
        return values

    def _raw_terms(self, plans: Sequence[Plan]) -> Floats:
        """Each setting's logarithm, and its square, as more threads help less and less. NaN where unknown."""
        terms = np.empty((len(plans), 0))
        for name, (low, high) in self._setting_ranges.items():
            logarithm = np.log(np.clip(self._setting(plans, name), low, high) / math.sqrt(low * high))
            terms = np.column_stack([terms, logarithm, logarithm**2 / 2])
        return terms

    def _learn_settings(self, plans: Sequence[Plan]) -> Floats:
        known = {
            name: values[np.isfinite(values)]
            for name in self.inputs.settings
            for values in [self._setting(plans, name)]
        }
        self._setting_ranges = {name: (float(v.min()), float(v.max())) for name, v in known.items() if len(v)}
        terms = self._raw_terms(plans)
        self._usual_terms = [
            np.nansum(terms[own], 0) / np.maximum(np.isfinite(terms[own]).sum(0), 1) for own in self._members
        ]
        return np.concatenate([self._setting_terms(own, number) for number, own in enumerate(self.plans.values())])

    def _setting_terms(self, plans: Sequence[Plan], number: int) -> Floats:
        terms: Floats = np.nan_to_num(self._raw_terms(plans) - self._usual_terms[number])
        return terms

    def _parallelism_beyond(self, plans: Sequence[Plan]) -> Floats:
        beyond = np.zeros(len(plans))
        for name in self._setting_ranges.keys() & PARALLELISM:
            values = self._setting(plans, name)
            beyond = np.fmax(beyond, np.abs(np.log(values / np.clip(values, *self._setting_ranges[name]))))
        return beyond

    def _learn_bends(self, positions: Floats, residuals: Floats) -> tuple[Floats, Floats]:
        """Return what stays unexplained, and each job's leverage."""
        noise, freedom = curves.roughness(positions, residuals), SHARED_BEND
        if self._levels_off:
            noise, freedom = JUMPY_NOISE * noise, max(freedom, BEND_PER_MISFIT * float(np.mean(np.abs(residuals))))
        shared = curves.fit_bend(self._knots, positions, residuals, freedom, SHARED_TILT, noise)
        residuals = residuals - np.interp(positions, self._knots, shared.values)
        self._bends, leverage = [shared.values] * len(self.places), shared.leverage
        for number, own in enumerate(self._members if len(self.places) > 1 else ()):
            bend = curves.fit_bend(self._knots, positions[own], residuals[own], OWN_BEND, OWN_TILT, noise)
            self._bends[number] = shared.values + bend.values
            residuals[own] -= np.interp(positions[own], self._knots, bend.values)
            leverage[own] = np.maximum(leverage[own], bend.leverage)
        return residuals, leverage

    def _learn_names(self, plans: Sequence[Plan], errors: Floats) -> Floats:
        """Without sizes, a job's name stands for its input: a sample that was slow before will be slow again.

        Return the errors that remain for jobs whose name has been seen.
        """
        by_name = defaultdict(list)
        for position in np.flatnonzero(np.isfinite(errors)).tolist():
            by_name[plans[position].name].append(position)
        repeated = [group for group in by_name.values() if len(group) > 1]
        if len(repeated) < 5:
            return errors
        within = sum(float(np.var(errors[g])) * len(g) for g in repeated) / sum(len(g) - 1 for g in repeated)
        between = float(np.nanvar(errors)) - within
        if between <= within / 4:
            return errors
        doubt, remaining = within / between + 1e-9, np.full(len(errors), np.nan)
        for name, group in by_name.items():
            total = float(errors[group].sum())
            self._name_effects[name] = total / (len(group) + doubt)
            if len(group) > 1:
                remaining[group] = errors[group] - (total - errors[group]) / (len(group) - 1 + doubt)
        return remaining

    def _reaches(self, positions: Floats, errors: Floats) -> Floats:
        """How far intervals reach, by place, direction and knot. Small jobs are often the noisier ones."""
        known = np.isfinite(errors)
        if not known.any():
            return np.full((len(self.places), 2, len(self._knots)), np.nan)
        misses = np.abs(np.nan_to_num(errors))
        nearness = (
            np.exp(-0.5 * (np.clip(self._knots, positions.min(), positions.max())[:, None] - positions) ** 2) * known
        )
        overall = (nearness @ misses + misses[known].mean()) / (nearness.sum(1) + 1)
        spreads, scaled = [], np.empty(len(errors))
        for own in self._members:
            near = nearness[:, own]
            spread = (near @ misses[own] + BORROWED_JOBS * overall) / (near.sum(1) + BORROWED_JOBS)
            # One job is a poorer guide to its place's level than the jobs whose errors were seen.
            spreads.append(np.maximum(spread, LEAST_SPREAD) * (1 if own.sum() > 1 else math.sqrt(2)))
            scaled[own] = errors[own] / np.interp(positions[own], self._knots, spreads[-1])
        tail = (1 + LEVEL) / 2
        if known.sum() >= JOBS_FOR_QUANTILES:
            factors = np.maximum(np.quantile(scaled[known], [1 - tail, tail]) * [-1, 1], 0.5)
        else:
            factors = np.full(2, math.sqrt(math.pi / 2) * stdtrit(max(self._freedom, 1), tail))
        reaches: Floats = np.array(spreads)[:, None, :] * factors[:, None]
        return reaches
