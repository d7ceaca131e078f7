"""HDBSCAN's costly step: the exact minimum spanning tree under mutual reachability.

In 43 dimensions, the hdbscan package takes three times as long on 50,000 rows, as its k-d trees prune little.
fast-hdbscan is approximate there, adds 209 MB to the install and compiles for minutes. Here distances are matrix
products between blocks of nearby points, and blocks that are too far apart to matter are skipped.
Points have whole-number coordinates, so every product is exact, whatever the BLAS or its threads.
Distances are squared until they are returned.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

BLOCK_SIZE = 384
NEIGHBOURS = 24
"""Kept for each point. They hold nearly every edge of the tree, and further searches find the rest."""


class SpanningTree(NamedTuple):
    """Edges between points, and what the search learnt about density."""

    first: Indices
    second: Indices
    length: Floats
    core: Floats
    """Each point's distance to its `min_samples`-th nearest row, counting itself and duplicates."""
    dimension: float
    """How many dimensions the points fill locally. Features that move together count once."""


def _split(points: Floats, members: Indices) -> Iterator[Indices]:
    """Cut in two by 2-means until the parts are small, so that a block seldom straddles a gap."""
    waiting = [members]
    while waiting:
        if len(part := waiting.pop()) <= BLOCK_SIZE:
            yield part
            continue
        own = points[part]
        far = own[np.argmax(((own - own.mean(axis=0).round()) ** 2).sum(axis=1))]
        along = own @ (far - own[np.argmax(((own - far) ** 2).sum(axis=1))])
        side = along > (along.min() + along.max()) / 2
        for _ in range(3):
            if side.any() and not side.all():
                one, other = own[side].mean(axis=0).round(), own[~side].mean(axis=0).round()
                along = own @ (one - other)
                side = along > (one @ one - other @ other) / 2
        if not len(part) // 50 < side.sum() < len(part) - len(part) // 50:
            side = np.argsort(np.argsort(along, kind="stable")) >= len(part) // 2
        waiting += [part[side], part[~side]]


def _compact_parts(points: Floats) -> list[Indices]:
    """One stray would stretch a block until it could never be skipped, so strays get blocks of their own."""
    parts, strays = [], []
    for part in _split(points, np.arange(len(points))):
        from_middle = ((points[part] - np.median(points[part], axis=0)) ** 2).sum(axis=1)
        is_stray = from_middle > 4 * np.median(from_middle)
        parts.append(part[~is_stray])
        strays.append(part[is_stray])
    return [part for part in (*parts, *_split(points, np.concatenate(strays))) if len(part)]


class _Blocks:
    """The points, reordered so that each block is a slice."""

    def __init__(self, points: Floats) -> None:
        parts = _compact_parts(points)
        self.order = np.concatenate(parts)
        self.starts = np.cumsum([0, *map(len, parts)])[:-1]
        self.slices = [slice(start, start + len(part)) for start, part in zip(self.starts, parts, strict=True)]
        self._block_of = np.repeat(np.arange(len(parts)), list(map(len, parts)))
        self._left, self._right = _factors(points[self.order])
        centres, self._centres = _factors(np.array([points[part].mean(axis=0).round() for part in parts]))
        self._spacing = np.maximum(np.sqrt(centres @ self._centres.T), 1)
        self._radii, self._frontiers = np.empty(len(parts)), np.empty((len(parts), len(parts)))
        for number, block in enumerate(self.slices):
            to_centres = self._centres @ self._left[block].T
            self._radii[number] = np.sqrt(to_centres[number].max())
            self._frontiers[number] = (to_centres - to_centres[number]).min(axis=1)

    def distances(self, rows: Indices, block: slice) -> Floats:
        return self._left[rows] @ self._right[block].T

    def nearest_first(self, rows: Indices) -> Iterator[tuple[int, Floats]]:
        """Each block's number, with the least distance that any of its points can have from each row.

        A block lies inside a ball. It also lies behind a plane across the line from the row's centre to its own,
        which says far more in many dimensions. Along that line, the difference between the squared distances to
        the two centres grows by twice their spacing for each step.
        """
        to_centres, own = self._centres @ self._left[rows].T, self._block_of[rows]
        to_ball = np.sqrt(to_centres) - self._radii[:, None]
        along = to_centres[own, np.arange(len(rows))] - to_centres
        to_plane = (self._frontiers[:, own] - along) / (2 * self._spacing[:, own])
        bounds = np.maximum(np.maximum(to_ball, to_plane) - 1e-6, 0) ** 2
        for number in np.argsort(to_centres.mean(axis=1), kind="stable"):
            yield int(number), bounds[number]


def _factors(points: Floats) -> tuple[Floats, Floats]:
    """Two matrices whose rows' products are squared distances."""
    norms, ones = (points**2).sum(axis=1, keepdims=True), np.ones((len(points), 1))
    return np.hstack([points, norms, ones]), np.hstack([-2 * points, ones, norms])


def _neighbours_in(blocks: _Blocks, own: slice, count: int) -> tuple[Indices, Floats]:
    rows = np.arange(own.start, own.stop)
    # Candidates pile up to the right of the best so far, and are sorted out only when a row is full.
    width = 4 * count + BLOCK_SIZE
    lengths, found = np.full((len(rows), width), np.inf), np.zeros((len(rows), width), np.intp)
    filled, reach = np.full(len(rows), count), np.full(len(rows), np.inf)

    def keep_nearest() -> None:
        used = filled.max()
        best = np.argsort(lengths[:, :used], axis=1, kind="stable")[:, :count]
        lengths[:, :count] = np.take_along_axis(lengths, best, 1)
        found[:, :count] = np.take_along_axis(found, best, 1)
        lengths[:, count:used], filled[:], reach[:] = np.inf, count, lengths[:, count - 1]

    for number, bounds in blocks.nearest_first(rows):
        if not len(near := np.flatnonzero(bounds < reach)):
            continue
        block = blocks.slices[number]
        distances = blocks.distances(rows[near], block)
        hits = np.flatnonzero(distances < reach[near, None])
        row, column = np.divmod(hits, distances.shape[1])
        counts = np.bincount(row, minlength=len(near))
        place = filled[near[row]] + np.arange(len(hits)) - (np.cumsum(counts) - counts)[row]
        lengths[near[row], place], found[near[row], place] = distances.ravel()[hits], column + block.start
        filled[near] += counts
        if filled.max() > 4 * count:
            keep_nearest()
    keep_nearest()
    return found[:, :count].copy(), lengths[:, :count].copy()


class _Forest:
    """Boruvka's method: every tree but the largest takes its cheapest edge out, until one is left."""

    def __init__(self, blocks: _Blocks, neighbours: Indices, distances: Floats, core: Floats) -> None:
        self._blocks, self._neighbours, self._core = blocks, neighbours, core
        self._costs = np.maximum(distances, np.maximum(core[:, None], core[neighbours]))
        # No edge from a point to another tree costs less than this, except to a listed neighbour.
        self._floor = distances[:, -1].copy()
        self._tree = np.arange(len(core))

    def grow(self) -> Iterator[tuple[int, int, float]]:
        while (trees := self._tree.max() + 1) > 1:
            starts, ends, costs = self._cheapest_edges(trees)
            leader = list(range(trees))
            # Equal costs can close a circle.
            for edge in np.argsort(costs, kind="stable").tolist():
                one, other = _leader(leader, self._tree[starts[edge]]), _leader(leader, self._tree[ends[edge]])
                if one != other:
                    leader[one] = other
                    yield starts[edge], ends[edge], costs[edge]
            links = coo_array((np.ones(len(costs)), (self._tree[starts], self._tree[ends])), shape=(trees, trees))
            self._tree = connected_components(links, directed=False)[1][self._tree]

    def _cheapest_edges(self, trees: int) -> tuple[Indices, Indices, Floats]:
        tree, everyone = self._tree, np.arange(len(self._tree))
        outward = np.where(tree[self._neighbours] == tree[:, None], np.inf, self._costs)
        choice = outward.argmin(axis=1)
        cost, partner = outward[everyone, choice], self._neighbours[everyone, choice]
        cheapest = np.full(trees, np.inf)
        np.minimum.at(cheapest, tree, cost)
        largest = np.bincount(tree).argmax()
        cheapest[largest] = -1
        self._search(cost, partner, cheapest)
        order = np.lexsort((cost, tree))
        starts = np.delete(order[np.searchsorted(tree[order], np.arange(trees))], largest)
        return starts, partner[starts], cost[starts]

    def _search(self, cost: Floats, partner: Indices, cheapest: Floats) -> None:
        """Look beyond the listed neighbours of each point that might still beat its tree's cheapest edge."""
        blocks, tree, core = self._blocks, self._tree, self._core
        lowest, highest = (extreme.reduceat(tree, blocks.starts) for extreme in (np.minimum, np.maximum))
        only_tree = np.where(lowest == highest, lowest, -1)
        doubtful = np.flatnonzero(self._floor < cheapest[tree])
        for first in range(0, len(doubtful), BLOCK_SIZE):
            rows = doubtful[first : first + BLOCK_SIZE]
            own, floor = tree[rows], self._floor[rows]
            unseen = np.full(len(rows), np.inf)
            for number, bounds in blocks.nearest_first(rows):
                least = np.where(own == only_tree[number], np.inf, np.maximum(bounds, floor))
                if (wanted := least < cheapest[own]).any():
                    near, block = rows[wanted], blocks.slices[number]
                    costs = blocks.distances(near, block)
                    np.maximum(costs, core[block], out=costs)
                    if only_tree[number] < 0:
                        costs[tree[near, None] == tree[block]] = np.inf
                    choice = costs.argmin(axis=1)
                    least[wanted] = best = np.maximum(costs[np.arange(len(near)), choice], core[near])
                    better = best < cost[near]
                    cost[near[better]], partner[near[better]] = best[better], choice[better] + block.start
                    np.minimum.at(cheapest, tree[near], best)
                np.minimum(unseen, least, out=unseen)
            self._floor[rows] = np.maximum(floor, unseen)


def _leader(leader: list[int], tree: int) -> int:
    while leader[tree] != tree:
        leader[tree] = leader[leader[tree]]
        tree = leader[tree]
    return tree


def _dimension(distances: Floats) -> float:
    """Twice the neighbours lie within 2 ** (1 / dimension) times the distance."""
    if (half := min(4, (distances.shape[1] - 1) // 2)) < 1:
        return 1.0
    growth = float(np.median(np.log2(distances[:, 2 * half] / distances[:, half]))) / 2
    return max(1.0, 1 / max(growth, 0.01))


def spanning_tree(points: Floats, copies: Indices, min_samples: int) -> SpanningTree:
    """`points` are distinct, and each stands for as many rows as `copies` says."""
    blocks = _Blocks(points)
    count = min(len(points), max(NEIGHBOURS, min_samples))
    found = [_neighbours_in(blocks, block, count) for block in blocks.slices]
    neighbours, distances = (np.vstack(parts) for parts in zip(*found, strict=True))
    rows_within = np.cumsum(copies[blocks.order][neighbours], axis=1)
    core = distances[np.arange(len(points)), np.minimum((rows_within < min_samples).sum(axis=1), count - 1)]
    edges = np.array(list(_Forest(blocks, neighbours, distances, core).grow())).reshape(-1, 3)
    first, second = blocks.order[edges[:, :2].T.astype(np.intp)]
    in_given_order = np.sqrt(core)[np.argsort(blocks.order)]
    return SpanningTree(first, second, np.sqrt(edges[:, 2]), in_given_order, _dimension(distances))
