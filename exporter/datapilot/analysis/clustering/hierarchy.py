"""The HDBSCAN hierarchy of a set of points, with the splits that separate little folded away."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from datapilot.analysis.clustering.spanning_tree import Floats, Indices, spanning_tree

GRID = 1024
"""Steps per unit of a scaled feature. Rows that differ by less are duplicates."""
MIN_SAMPLES = 10
SMALLEST_CLUSTER = 5
LEAST_DISTANCE = 0.02
"""A difference of 5% in one volume, or of two points in one share."""
LEAST_SHARE_OF_SPREAD = 0.03
LEAST_CONTRAST = 1.2
"""One distance is clearly above another from this ratio on."""
DENSITY_DEVIATIONS = 4.5
"""How far above the gap around it a cluster's density must be, in standard errors of its logarithm."""


class Cluster(NamedTuple):
    """Numbered depth first, larger siblings first. Cluster 0 holds every row."""

    id: int
    parent: int | None
    start: int
    """Its rows are `Hierarchy.order[start : start + size]`."""
    size: int
    splits_at: float | None
    """The distance at which it falls into its children. None for a finest cluster."""


class Hierarchy(NamedTuple):
    """Nested clusters of rows."""

    clusters: list[Cluster]
    finest: Indices
    """For each row, the smallest cluster that holds it."""
    order: Indices

    def rows_of(self, cluster: Cluster) -> Indices:
        return self.order[cluster.start : cluster.start + cluster.size]


@dataclass
class _Branch:
    """Rows that hang together, some of them in smaller branches."""

    loose: list[Indices]
    size: int
    children: list["_Branch"] = field(default_factory=list)
    splits_at: float | None = None

    def rows(self) -> Indices:
        found, waiting = [], [self]
        while waiting:
            branch = waiting.pop()
            found += branch.loose
            waiting += branch.children
        return np.concatenate(found)


def on_grid(scaled: Floats) -> Floats:
    return np.round(scaled * GRID) + 0.0


def build(points: Floats, min_cluster_size: int | None = None, min_distance: float | None = None) -> Hierarchy:
    """Cluster rows that are `on_grid`. Their order makes no difference to the groups."""
    count = len(points)
    smallest = min_cluster_size or max(SMALLEST_CLUSTER, round(math.sqrt(count) / 3))
    distinct, point_of_row, copies = np.unique(points, axis=0, return_inverse=True, return_counts=True)
    if len(distinct) == 1 or count < 2 * smallest:
        return _numbered(_Branch([np.arange(count)], count), np.arange(count))
    if min_distance is None:
        min_distance = max(LEAST_DISTANCE, LEAST_SHARE_OF_SPREAD * math.sqrt(points.var(axis=0).sum()) / GRID)

    min_samples = min(MIN_SAMPLES, smallest)
    tree = spanning_tree(distinct, copies, min_samples)
    # From here on rows are in the order of their points, and each duplicate hangs on the first of its kind.
    firsts = np.cumsum(copies) - copies
    point = np.repeat(np.arange(len(distinct)), copies)
    duplicates = np.setdiff1d(np.arange(count), firsts)
    edges = np.vstack(
        [
            np.column_stack([firsts[point[duplicates]], duplicates, tree.core[point[duplicates]]]),
            np.column_stack([firsts[tree.first], firsts[tree.second], tree.length]),
        ]
    )
    # A distance of zero would be an infinite density.
    edges[:, 2] = np.maximum(edges[:, 2], 0.5) / GRID
    contrast = max(LEAST_CONTRAST, math.exp(DENSITY_DEVIATIONS / math.sqrt(min_samples) / tree.dimension))
    root = _folded(_condensed(edges, smallest), count, min_distance, contrast)
    return _numbered(root, np.argsort(point_of_row.ravel(), kind="stable"))


def _condensed(edges: Floats, min_cluster_size: int) -> np.ndarray:
    """Rows of parent, child, lambda_val (1 / distance) and child_size. Children below the row count are rows."""
    # The package has no public way in for a finished spanning tree. Importing it takes seconds.
    from hdbscan.hdbscan_ import condense_tree, label

    return np.asarray(condense_tree(label(edges[np.argsort(edges[:, 2], kind="stable")]), min_cluster_size))


def _folded(condensed: np.ndarray, count: int, min_distance: float, contrast: float) -> _Branch:
    child, distance = condensed["child"], 1 / condensed["lambda_val"]
    leaves_at = np.empty(count)
    leaves_at[child[child < count]] = distance[child < count]
    by_parent = np.argsort(condensed["parent"], kind="stable")
    parents, starts = np.unique(condensed["parent"][by_parent], return_index=True)
    branches: dict[int, _Branch] = {}
    # Children have higher numbers than their parents, so they are ready first.
    for parent, links in reversed(list(zip(parents.tolist(), np.split(by_parent, starts[1:]), strict=True))):
        branch = _Branch([child[links][child[links] < count]], int(condensed["child_size"][links].sum()))
        if len(splits := links[child[links] >= count]):
            gap = float(distance[splits[0]])
            parts = [branches.pop(number) for number in child[splits].tolist()]
            # The middle of any cloud is denser than its rim, so it is the smaller part that must stand out.
            smaller = min(parts, key=lambda part: part.size)
            stands_out = bool(smaller.children) or gap >= contrast * float(np.median(leaves_at[smaller.rows()]))
            _adopt(branch, parts, gap, is_split=stands_out and gap >= min_distance)
        branches[parent] = branch
    return branches[count]


def _adopt(branch: _Branch, parts: list[_Branch], gap: float, *, is_split: bool) -> None:
    for part in parts:
        # A part that splits again at almost the same distance is no level of its own.
        if is_split and (part.splits_at is None or gap >= LEAST_CONTRAST * part.splits_at):
            branch.children.append(part)
        else:
            branch.loose += part.loose
            branch.children += part.children
            branch.splits_at = branch.splits_at or part.splits_at
    if is_split:
        branch.splits_at = gap


def _numbered(root: _Branch, given_row: Indices) -> Hierarchy:
    clusters: list[Cluster] = []
    finest = np.zeros(root.size, np.intp)
    waiting: list[tuple[_Branch, int | None]] = [(root, None)]
    start = 0
    while waiting:
        branch, parent = waiting.pop()
        number, loose = len(clusters), np.concatenate(branch.loose)
        clusters.append(Cluster(number, parent, start, branch.size, branch.splits_at))
        finest[given_row[loose]] = number
        start += len(loose)
        waiting += [(part, number) for part in sorted(branch.children, key=lambda part: part.size)]
    return Hierarchy(clusters, finest, np.argsort(finest, kind="stable"))
