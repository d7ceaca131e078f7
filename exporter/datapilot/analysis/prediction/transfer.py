"""How much slower a step will be in a place where it never ran, from the steps that ran in both.

One factor per machine is too coarse: a provider with fast cores and slow disks suits some tools and not others. So
steps count for more where their name and their length resemble those of the step in question.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from datapilot.analysis.prediction.curves import Floats
from datapilot.analysis.prediction.history import Place
from datapilot.analysis.prediction.step_model import NORMAL_QUANTILE, StepModel
from datapilot.store.steps import short_name

MAX_DONORS = 80
SIZES_PER_DONOR = 5
EXPECTED_VARIETY, EXPECTED_WEIGHT = 0.2, 2
"""How far steps differ in their ratio before any is seen, and how many steps that belief is worth."""
# Multiples of the variety. Chosen on training rows: `python -m benchmarks.prediction --validation`.
BY_NAME, BY_LENGTH, BY_STEP = 1.5, 0.1, 0.1
LENGTH_SCALE = 2.0
STEADY_SHARE = 0.5
"""Of a step's own ratio, the share that is the same at all its sizes."""


class Donor(NamedTuple):
    """A step that ran in both places."""

    step: str
    observe: Callable[[], Floats]
    """Gives `observed`. It is called only for the donors that are used, as it fits their model."""


@lru_cache(maxsize=4096)
def words_of(step: str) -> frozenset[str]:
    return frozenset(re.findall(r"[^\W_]+", short_name(step).lower()))


def log_ratios(step: str, lengths: Floats, donors: Sequence[Donor]) -> tuple[Floats, Floats]:
    """The ratio of target to source and its standard deviation, for jobs of these `lengths` in the source."""
    words = words_of(step)
    donors = sorted(donors, key=lambda donor: -len(words & words_of(donor.step)))[:MAX_DONORS]
    seen = [donor.observe() for donor in donors]
    owners = np.repeat(np.arange(len(donors)), [part.shape[1] for part in seen])
    seen_lengths, ratios, noise = np.concatenate(seen, axis=1)
    typical = np.array([np.median(part[1]) for part in seen])
    variety = (len(seen) * typical.var() + EXPECTED_WEIGHT * EXPECTED_VARIETY**2) / (len(seen) - 1 + EXPECTED_WEIGHT)
    kinship = BY_NAME * _name_likeness([*(donor.step for donor in donors), step]) + BY_STEP * np.eye(len(donors) + 1)

    def covariance(steps: Floats, these_lengths: Floats) -> Floats:
        alike = np.exp(-0.5 * ((these_lengths[:, None] - seen_lengths) / LENGTH_SCALE) ** 2)
        related: Floats = steps * (STEADY_SHARE + (1 - STEADY_SHARE) * alike) + BY_LENGTH * alike
        return 100 + float(variety) * related

    among_donors = covariance(kinship[np.ix_(owners, owners)], seen_lengths) + np.diag(noise)
    # The answer is smooth in the length, so a grid serves any number of jobs.
    grid = np.linspace(lengths.min(), lengths.max(), 20)
    with_step = covariance(kinship[-1, owners], grid)
    weights = np.linalg.solve(among_donors, with_step.T)
    variance = 100 + variety * (BY_NAME + BY_LENGTH + BY_STEP) - np.einsum("gd,dg->g", with_step, weights)
    return np.interp(lengths, grid, ratios @ weights), np.interp(lengths, grid, np.sqrt(variance))


def observed(model: StepModel, source: Place, target: Place) -> Floats:
    """At a few of its sizes: a donor's length in the source, its ratio, and that ratio's variance."""
    size = model.inputs.size
    by_size = {getattr(plan, size) if size else 0: plan._replace(name=None) for plan in model.plans[target]}
    sizes = sorted(by_size)
    plans = [by_size[sizes[round(n)]] for n in np.linspace(0, len(sizes) - 1, min(len(sizes), SIZES_PER_DONOR))]
    before, after = model.guess(plans, source), model.guess(plans, target)
    variance = np.zeros(len(plans))
    for guess, place in ((before, source), (after, target)):
        deviation = np.nan_to_num((guess.below + guess.above) / 2 / NORMAL_QUANTILE, nan=EXPECTED_VARIETY / 2)
        variance += deviation**2 / math.sqrt(max(len(model.plans[place]) / len(plans), 1))
    return np.array([before.middle, after.middle - before.middle, variance])


def _name_likeness(steps: Sequence[str]) -> Floats:
    """From 0 to 1 for each pair. A word that many steps share, such as SAMTOOLS, says less than a rare one."""
    words = [words_of(step) or frozenset([step]) for step in steps]
    counts = Counter(word for name in words for word in name)
    vectors = np.array(
        [[(word in name) * math.log(1 + len(steps) / n) for word, n in counts.items()] for name in words]
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    likeness: Floats = vectors @ vectors.T
    return likeness
