"""A job is slow only beside the same step on the same provider."""

import pytest

from datapilot.analysis.explanation.stragglers import stragglers


def test_a_job_is_judged_within_its_own_group():
    groups = ["ceph"] * 5 + ["nfs"] * 5
    (found,) = stragglers(groups, [70, 77, 80, 75, 872, 850, 900, 880, 870, 910])
    assert (found.place, found.work_seconds, found.usual_seconds, found.compared_jobs) == (4, 872, 77, 5)


@pytest.mark.parametrize(
    "work",
    [[10, 10, 900], [0, 0, 0, 0, 3], [100, 100, 100, 100, 190], [10, 30, 100, 300, 1000], [10, 10, None, 900]],
    ids=["too few", "brief", "under twice", "widely spread", "unknown"],
)
def test_what_proves_nothing_is_no_straggler(work):
    assert stragglers(["a"] * len(work), work) == []


def test_a_larger_input_excuses_a_longer_job():
    work = [100, 100, 100, 100, 500, 500]
    assert [one.place for one in stragglers(["a"] * 6, work, [1, 1, 1, 1, 5, 1])] == [5]
