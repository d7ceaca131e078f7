"""The spanning tree against brute force and the hdbscan package, and the hierarchy against planted groups."""

import hdbscan
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import cdist, squareform
from sklearn.metrics import adjusted_rand_score

from datapilot.analysis.clustering import gaps, spanning_tree
from datapilot.analysis.clustering.hierarchy import build, on_grid


def blobs(centres, sizes, spread=0.03, seed=0):
    groups = np.repeat(np.arange(len(centres)), sizes)
    centres = np.array(centres, dtype=float)
    return on_grid(np.random.default_rng(seed).normal(centres[groups], spread)), groups


def shape_of(tree):
    return [(cluster.parent, cluster.size) for cluster in tree.clusters]


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(2, 250), st.integers(1, 8), st.sampled_from([2, 30, 500]), st.integers(1, 10))
def test_the_spanning_tree_is_exact(seed, count, dimensions, spread, min_samples):
    """With ties, duplicates and gaps, in blocks so small that every shortcut is taken."""
    rng = np.random.default_rng(seed)
    rows = rng.integers(0, 2000, (5, dimensions))[rng.integers(0, 5, count)] + rng.integers(
        0, spread, (count, dimensions)
    )
    points, firsts, copies = np.unique(rows.astype(float), axis=0, return_index=True, return_counts=True)
    if len(points) < 2:
        return
    core = np.sort(cdist(points, rows), axis=1)[:, min(min_samples, count) - 1]
    reach = np.maximum(cdist(rows[firsts], points), np.maximum.outer(core, core))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(spanning_tree, "BLOCK_SIZE", 16)
        patch.setattr(spanning_tree, "NEIGHBOURS", 3)
        tree = spanning_tree.spanning_tree(points, copies, min_samples)
    assert tree.core == pytest.approx(core)
    assert tree.length == pytest.approx(reach[tree.first, tree.second])
    assert np.sort(tree.length) == pytest.approx(linkage(squareform(reach, checks=False), "single")[:, 2])


def test_the_spanning_tree_is_that_of_the_hdbscan_package():
    points, _ = blobs(np.random.default_rng(1).random((6, 43)), 250, spread=0.1)
    ours = spanning_tree.spanning_tree(points, np.ones(len(points), int), 10)
    # The package does not count a point among its own neighbours.
    theirs = hdbscan.HDBSCAN(min_samples=9, algorithm="generic").fit(points).single_linkage_tree_.to_numpy()
    assert np.sort(ours.length) == pytest.approx(theirs[:, 2])


@pytest.mark.parametrize("dimensions", [1, 2, 5, 43])
def test_planted_groups_are_recovered_and_nothing_else(dimensions):
    centres = np.outer(np.arange(5), np.ones(dimensions))
    points, groups = blobs(centres, [900, 400, 200, 60, 30], spread=0.06)
    assert adjusted_rand_score(groups, build(points).finest) == 1


def test_groups_within_groups_make_levels():
    points, _ = blobs([[0, 0], [0, 1], [9, 0], [9, 1], [9, 2]], [50, 40, 100, 80, 60])
    assert shape_of(build(points)) == [(None, 330), (0, 240), (1, 100), (1, 80), (1, 60), (0, 90), (5, 50), (5, 40)]


@pytest.mark.parametrize("dimensions", [1, 2, 3, 20])
@pytest.mark.parametrize("count", [100, 2000])
@pytest.mark.parametrize("draw", ["normal", "uniform"])
def test_one_cloud_is_not_split(dimensions, count, draw):
    cloud = getattr(np.random.default_rng(2), draw)(size=(count, dimensions))
    assert shape_of(build(on_grid(cloud))) == [(None, count)]


def test_duplicates_that_hardly_differ_stay_together():
    points = on_grid(np.repeat([[0, 0], [0, 0.01], [2, 2]], [300, 200, 100], axis=0))
    assert shape_of(build(points)) == [(None, 600), (0, 500), (0, 100)]
    assert len(build(points, min_distance=0.005).clusters) == 5


@pytest.mark.parametrize("count", [1, 2, 9, 500])
def test_identical_rows_are_one_cluster(count):
    assert shape_of(build(np.zeros((count, 3)))) == [(None, count)]


def test_a_stray_is_in_no_cluster_below_the_root():
    points, _ = blobs([[0, 0], [1, 0], [30, 30]], [50, 50, 1])
    assert build(points, min_distance=0.1).finest[-1] == 0


@settings(max_examples=25)
@given(st.integers(0, 10**6))
def test_the_order_of_rows_changes_nothing_and_clusters_nest(seed):
    rng = np.random.default_rng(seed)
    points, _ = blobs(rng.random((4, 3)) * 3, rng.integers(1, 40, 4), seed=seed)
    points = points.round(-2)
    shuffle = rng.permutation(len(points))
    tree = build(points)
    assert build(points[shuffle]).finest.tolist() == tree.finest[shuffle].tolist()
    for cluster in tree.clusters[1:]:
        assert set(tree.rows_of(cluster)) < set(tree.rows_of(tree.clusters[cluster.parent]))
        assert set(np.flatnonzero(tree.finest == cluster.id)) <= set(tree.rows_of(cluster))


def test_missing_values_make_no_groups_of_their_own():
    points, groups = blobs(np.random.default_rng(3).random((4, 8)) * 4, 300)
    points[np.random.default_rng(4).random(points.shape) < 0.1] = np.nan
    assert adjusted_rand_score(groups, build(gaps.filled(points)).finest) == 1
