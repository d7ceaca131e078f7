"""What marks each cluster, and which jobs are unlike the others of their application."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from datapilot.analysis.clustering.features import Category, Feature
from datapilot.analysis.clustering.hierarchy import Hierarchy
from datapilot.analysis.clustering.spanning_tree import Floats, Indices
from datapilot.model.labels import UNKNOWN

DOMINANT_SHARE = 0.6
MARKS_PER_CLUSTER = 5
LEAST_DEVIATION = 0.3
MIN_PEERS = 8
LEAST_EXCESS = 0.3
"""On a feature's scale: twice the volume, or 30 points of a share."""
WIDTHS_BEYOND = 2
"""How far outside the middle 80% of its peers an unusual job lies, in widths of that range."""


class Mark(NamedTuple):
    """A feature in which a cluster is far from the data set's average."""

    feature: int
    deviation: float
    """In standard deviations of the scaled feature."""
    mean: float
    overall_mean: float


class Summary(NamedTuple):
    """One cluster, from the values that are known."""

    application: str | None
    """The most common one."""
    application_share: float | None
    medians: list[float | None]
    marks: list[Mark]


class Unusual(NamedTuple):
    """A job, with the feature in which it is furthest from the jobs of its application."""

    row: int
    feature: int
    usual: float
    """Their median."""
    peers: int
    excess: float


def _known(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def summarise(tree: Hierarchy, features: Sequence[Feature], application: Category | None) -> list[Summary]:
    overall = [(np.nanmean(f.scaled), np.nanstd(f.scaled), float(np.nanmean(f.values))) for f in features]
    summaries = []
    for cluster in tree.clusters:
        rows = tree.rows_of(cluster)
        medians, marks = [], []
        for number, (feature, (centre, spread, overall_mean)) in enumerate(zip(features, overall, strict=True)):
            known = _known(feature.values[rows])
            medians.append(float(np.median(known)) if len(known) else None)
            if 2 * len(known) >= len(rows) and spread:
                deviation, mean = float((_known(feature.scaled[rows]).mean() - centre) / spread), float(known.mean())
                # A few giants can pull the plain mean the other way, and the words would then contradict the figures.
                if abs(deviation) >= LEAST_DEVIATION and deviation * (mean - overall_mean) > 0:
                    marks.append(Mark(number, deviation, mean, overall_mean))
        marks.sort(key=lambda mark: -abs(mark.deviation))
        summaries.append(Summary(*_most_common(application, rows), medians, marks[:MARKS_PER_CLUSTER]))
    return summaries


def _most_common(category: Category | None, rows: Indices) -> tuple[str | None, float | None]:
    if category is None:
        return None, None
    counts = np.bincount(category.codes[rows])
    name = category.values[counts.argmax()]
    return (None, None) if name == UNKNOWN else (name, float(counts.max() / len(rows)))


def unusual_jobs(features: Sequence[Feature], application: Category | None) -> list[Unusual]:
    """The furthest first. Features that are only shown come last: a warm cache would otherwise top the list."""
    if application is None:
        return []

    def order(job: Unusual) -> tuple[bool, float, int]:
        return features[job.feature].kind == "shown", -job.excess, job.row

    groups = np.split(np.argsort(application.codes, kind="stable"), np.cumsum(np.bincount(application.codes))[:-1])
    worst: dict[int, Unusual] = {}
    for name, rows in zip(application.values, groups, strict=True):
        if name != UNKNOWN and len(rows) >= MIN_PEERS:
            for job in _far_from_peers(features, rows):
                if job.row not in worst or order(job) < order(worst[job.row]):
                    worst[job.row] = job
    return sorted(worst.values(), key=order)


def _far_from_peers(features: Sequence[Feature], group: Indices) -> Iterator[Unusual]:
    for number, feature in enumerate(features):
        if len(rows := group[~np.isnan(feature.scaled[group])]) < MIN_PEERS:
            continue
        scaled = feature.scaled[rows]
        low, high = np.quantile(scaled, [0.1, 0.9], method="nearest")
        excess = np.maximum(low - scaled, scaled - high)
        if len(far := np.flatnonzero(excess >= max(LEAST_EXCESS, WIDTHS_BEYOND * (high - low)))):
            usual = float(np.median(feature.values[rows]))
            yield from (Unusual(int(rows[at]), number, usual, len(rows), float(excess[at])) for at in far)
