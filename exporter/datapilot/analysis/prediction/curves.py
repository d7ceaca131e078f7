"""How the logarithm of a step's cost follows its size: a straight line, and a smooth bend where the data show one."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.intp]

ROUNDS = 4
"""Of reweighting, by which a job that hit a slow node or a cold cache loses its pull."""
LEAST_NOISE = 0.01
OUTLIER_AT = 1.0
"""In standard deviations: a job this far off has half the weight."""
KNOTS = 12
KNOTS_BEYOND = np.array([0.5, 1.0, 2.0, 4.0])
BEND_LENGTH = 3.0
"""In natural logarithms of size, over which a bend stays alike."""
SETTING_RIDGE = 0.05
MAX_SURPRISE = 3
"""A step that reads a large reference besides its sample seems to grow very steeply, and such steps are common."""


class Line(NamedTuple):
    """A cost proportional to size + shift. A large shift is a fixed cost; a negative one is a fixed input."""

    shift: float
    smallest: float

    def log_cost(self, sizes: Floats) -> Floats:
        # Below what was seen, a negative shift would soon give a negative cost.
        return np.log(
            np.maximum(sizes + self.shift, (self.smallest + self.shift) * np.minimum(sizes / self.smallest, 1))
        )

    def position(self, sizes: Floats) -> Floats:
        """The scale on which sizes are near or far."""
        return self._replace(shift=min(self.shift, 0)).log_cost(sizes)


class Trend(NamedTuple):
    """A line, with a factor for each place and a power for each setting."""

    line: Line
    offsets: Floats
    powers: Floats


def robust_weights(residuals: Floats, noise: float) -> Floats:
    return 1 / (1 + (residuals / (OUTLIER_AT * noise)) ** 2)


def noise_of(residuals: Floats) -> float:
    return max(1.48 * float(np.median(np.abs(residuals))), LEAST_NOISE)


def place_means(values: Floats, places: Integers, weights: Floats) -> Floats:
    """Of each column. `places` counts up from 0, in order."""
    starts = np.flatnonzero(np.diff(places, prepend=-1))
    means: Floats = np.add.reduceat(values * weights[:, None], starts) / np.add.reduceat(weights, starts)[:, None]
    return means


def fit_trend(sizes: Floats, costs: Floats, places: Integers, settings: Floats, expected_growth: float) -> Trend:
    """Try shifts on a grid. `expected_growth`, from 0 (flat) to 1 (proportional), decides where the data cannot."""
    smallest, largest = float(sizes.min()), float(sizes.max())
    lowest = max(smallest * 1e-4, (largest - smallest) * 1e-6) if largest > smallest else smallest
    shifts = np.append(np.geomspace(min(lowest, smallest), largest * 300, 150) - smallest, [0, largest * 1e9])
    growth = largest / (largest + shifts)
    surprise = np.minimum(np.log1p(((growth - expected_growth) / 0.5) ** 2), MAX_SURPRISE)
    remainders = costs[:, None] - np.log(sizes[:, None] + shifts)
    freedom = len(costs) - int(places[-1]) - 1
    weights = np.ones(len(costs))
    for _ in range(ROUNDS):
        centres, setting_centres = place_means(remainders, places, weights), place_means(settings, places, weights)
        within, varied = remainders - centres[places], settings - setting_centres[places]
        weighted = varied.T * weights
        powers = np.linalg.solve(weighted @ varied + SETTING_RIDGE * np.eye(len(weighted)), weighted @ within)
        residuals = within - varied @ powers
        misfit = weights @ residuals**2 + len(costs) * LEAST_NOISE**2
        best = int(np.argmin(freedom / 2 * np.log(misfit) + surprise))
        weights = robust_weights(residuals[:, best], noise_of(residuals[:, best]))
    offsets = centres[:, best] - setting_centres @ powers[:, best]
    return Trend(Line(float(shifts[best]), smallest), offsets, powers[:, best].astype(float))


def knots_for(positions: Floats) -> Floats:
    distinct = np.unique(positions)
    inner = distinct if len(distinct) <= KNOTS else np.linspace(distinct[0], distinct[-1], KNOTS)
    return np.concatenate([inner[0] - KNOTS_BEYOND[::-1], inner, inner[-1] + KNOTS_BEYOND])


class Bend(NamedTuple):
    """A smooth correction, as its values at the knots."""

    values: Floats
    leverage: Floats
    """How much of each job's fitted value is owed to that job itself."""


def fit_bend(knots: Floats, positions: Floats, residuals: Floats, bend: float, tilt: float, noise: float) -> Bend:
    """A Gaussian process on the knots. `bend` and `tilt` are how far it is expected to curve and to slope."""
    basis = np.column_stack([np.interp(positions, knots, unit) for unit in np.eye(len(knots))])
    apart = np.abs(knots[:, None] - knots) * np.sqrt(3) / BEND_LENGTH
    centred = knots - positions.mean()
    prior = 100 + tilt**2 * np.outer(centred, centred) + bend**2 * (1 + apart) * np.exp(-apart)
    weights = robust_weights(residuals - np.median(residuals), 2 * max(noise, noise_of(residuals)))
    for _ in range(ROUNDS):
        weighted = basis.T * weights
        gain = np.linalg.solve(prior @ weighted @ basis + noise**2 * np.eye(len(knots)), prior) @ weighted
        values, leverage = gain @ residuals, np.einsum("nk,kn->n", basis, gain)
        weights = robust_weights(residuals - basis @ values, noise)
    return Bend(values, leverage)


def roughness(positions: Floats, residuals: Floats) -> float:
    """Noise, from the differences between neighbours in size, which a smooth bend hardly touches."""
    return noise_of(np.diff(residuals[np.argsort(positions, kind="stable")]) / np.sqrt(2))
