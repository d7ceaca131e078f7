"""What marks each cluster, and which jobs are unlike the others of their application on their provider."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from datapilot.analysis.clustering.features import Category, Feature, Prepared
from datapilot.analysis.clustering.hierarchy import Hierarchy
from datapilot.analysis.clustering.spanning_tree import Floats, Indices
from datapilot.analysis.explanation.stragglers import stragglers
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
    """Taken on the feature's own scale, so that the figures agree with the deviation: geometric, for a volume."""
    overall_mean: float


class Summary(NamedTuple):
    """One cluster, from the values that are known."""

    application: str | None
    """The most common one."""
    application_share: float | None
    medians: list[float | None]
    marks: list[Mark]


class Unusual(NamedTuple):
    """A job, with the feature in which it is furthest from the jobs of its application and provider."""

    row: int
    feature: int
    usual: float
    """Their median."""
    peers: int
    excess: float


def _known(values: Floats) -> Floats:
    return values[~np.isnan(values)]


def _mean(feature: Feature, rows: Indices | slice) -> float:
    if feature.log_offset is None:
        return float(np.nanmean(feature.values[rows]))
    # Rounding could leave a cluster of zeros a hair beside zero.
    mean = 10 ** np.nanmean(feature.scaled[rows]) - feature.log_offset
    return float(np.clip(mean, np.nanmin(feature.values[rows]), np.nanmax(feature.values[rows])))


def summarise(tree: Hierarchy, features: Sequence[Feature], application: Category | None) -> list[Summary]:
    overall = [(np.nanmean(f.scaled), np.nanstd(f.scaled), _mean(f, slice(None))) for f in features]
    summaries = []
    for cluster in tree.clusters:
        rows = tree.rows_of(cluster)
        medians, marks = [], []
        for number, (feature, (centre, spread, overall_mean)) in enumerate(zip(features, overall, strict=True)):
            known = _known(feature.values[rows])
            medians.append(float(np.median(known)) if len(known) else None)
            if 2 * len(known) >= len(rows) and spread:
                deviation = float((_known(feature.scaled[rows]).mean() - centre) / spread)
                if abs(deviation) >= LEAST_DEVIATION:
                    marks.append(Mark(number, deviation, _mean(feature, rows), overall_mean))
        marks.sort(key=lambda mark: -abs(mark.deviation))
        summaries.append(Summary(*_most_common(application, rows), medians, marks[:MARKS_PER_CLUSTER]))
    return summaries


def _most_common(category: Category | None, rows: Indices) -> tuple[str | None, float | None]:
    if category is None:
        return None, None
    counts = np.bincount(category.codes[rows])
    name = category.values[counts.argmax()]
    return (None, None) if name == UNKNOWN else (name, float(counts.max() / len(rows)))


def unusual_jobs(prepared: Prepared, finished: np.ndarray, input_bytes: Floats | None) -> list[Unusual]:
    """Stragglers first, then the furthest. Figures that are only shown come last, or a warm cache would top the list.

    `finished` says of each row whether the job ran to its end.
    """
    features, application, peer_groups = prepared.features, prepared.application, prepared.peer_groups
    if application is None:
        return []
    is_named = np.array([name != UNKNOWN for name in application.values])[application.codes]
    worst = {job.row: job for job in _stragglers(prepared, np.flatnonzero(is_named & finished), input_bytes)}
    slow = set(worst)

    def order(job: Unusual) -> tuple[bool, bool, float, int]:
        return job.row not in slow, features[job.feature].kind == "shown", -job.excess, job.row

    for rows in np.split(np.argsort(peer_groups, kind="stable"), np.cumsum(np.bincount(peer_groups))[:-1]):
        if len(rows) >= MIN_PEERS and is_named[rows[0]]:
            for job in _far_from_peers(features, rows):
                if job.row not in worst or (job.row not in slow and order(job) < order(worst[job.row])):
                    worst[job.row] = job
    return sorted(worst.values(), key=order)


def _stragglers(prepared: Prepared, rows: Indices, input_bytes: Floats | None) -> Iterator[Unusual]:
    sizes = None if input_bytes is None else np.nan_to_num(input_bytes[rows], posinf=0).tolist()
    for number, feature in enumerate(prepared.features):
        if feature.is_time:
            for job in stragglers(prepared.peer_groups[rows].tolist(), feature.values[rows].tolist(), sizes):
                yield Unusual(int(rows[job.place]), number, job.usual_seconds, job.compared_jobs, math.log10(job.ratio))


def _far_from_peers(features: Sequence[Feature], group: Indices) -> Iterator[Unusual]:
    for number, feature in enumerate(features):
        if len(rows := group[~np.isnan(feature.scaled[group])]) < MIN_PEERS:
            continue
        scaled = feature.scaled[rows]
        low, high = np.quantile(scaled, [0.1, 0.9], method="nearest")
        # Whether a job was slow is for the rule of stragglers alone to say.
        excess = low - scaled if feature.is_time else np.maximum(low - scaled, scaled - high)
        if len(far := np.flatnonzero(excess >= max(LEAST_EXCESS, WIDTHS_BEYOND * (high - low)))):
            usual = float(np.median(feature.values[rows]))
            yield from (Unusual(int(rows[at]), number, usual, len(rows), float(excess[at])) for at in far)
