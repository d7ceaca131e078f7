"""Our own Student's t against SciPy's, and the verdicts against simulated runs."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import verdicts
from datapilot.analysis.comparison import BEST, WORSE, ranking, trade_offs
from datapilot.analysis.means import Mean, mean_of
from datapilot.analysis.regression import IMPROVEMENT, REGRESSION, judged
from datapilot.analysis.student import critical_value, two_sided_tail, welch

FREEDOMS = (1, 1.01, 1.5, 2, 3.9, 10, 57.3, 1000, 2_000_000)


@pytest.mark.parametrize("freedom", FREEDOMS)
def test_tails_and_critical_values_are_scipys(freedom):
    for t in (0, 1e-4, 0.3, -1, 1.7, 2.5, 9, 30, 1e4, 1e200):
        assert two_sided_tail(t, freedom) == pytest.approx(2 * stats.t.sf(abs(t), freedom), rel=1e-7, abs=1e-150)
    for alpha in (0.5, 0.05, 1e-4):
        assert critical_value(freedom, alpha) == pytest.approx(stats.t.isf(alpha / 2, freedom), rel=1e-7)


samples = st.lists(st.integers(0, 10**6).map(lambda number: number / 8), min_size=2, max_size=12, unique=True)


@given(samples, samples)
def test_welchs_interval_and_p_value_are_scipys(one, other):
    ours, theirs = welch(mean_of(one), mean_of(other)), stats.ttest_ind(one, other, equal_var=False)
    assert ours.interval() == pytest.approx(tuple(theirs.confidence_interval()), rel=1e-6, abs=1e-4)
    assert ours.p_value() == pytest.approx(theirs.pvalue, rel=1e-6)


def by_ranking(means):
    values = {
        n: [mean.mean + mean.standard_error * 3**0.5 * side for side in (-1, 0, 1)] for n, mean in enumerate(means)
    }
    return {one.group for one in ranking(values) if one.verdict == WORSE}


def test_three_runs_of_twelve_providers_name_the_best_and_seldom_wrong_one_of_equals():
    design = verdicts.Design(12, (3, 3), (0.08, 0.08))
    assert verdicts.shares(design, by_ranking, seed=77, trials=100)[0] >= 0.85
    noisy_among_equals = verdicts.Design(6, (3, 3), (0.05, 0.05), (1, 1), noisy=(0, 0.3))
    assert verdicts.shares(noisy_among_equals, verdicts.with_the_best, seed=78, trials=1000)[1] <= 0.05


def test_with_equal_relative_spreads_the_p_value_is_students_for_the_ratio():
    _, behind = ranking({"a": [90, 100, 110], "b": [135, 150, 165]})
    assert behind.p_value == pytest.approx(2 * stats.t.sf(math.log(1.5) / (0.1 * (2 / 3) ** 0.5), 4))


def test_an_erratic_provider_does_not_blur_two_steady_ones():
    found = ranking({"a": [99, 100, 101], "b": [109, 110, 111], "erratic": [150, 500, 900]})
    assert found[1].verdict == WORSE


groups = st.dictionaries(st.integers(0, 5), st.lists(st.integers(-2, 10**6).map(float), max_size=5))


@given(groups, st.booleans())
def test_any_values_are_ranked_alike_in_any_unit(values, higher_is_better):
    found = ranking(values, higher_is_better=higher_is_better)
    assert [one.mean.mean for one in found] == sorted((one.mean.mean for one in found), reverse=higher_is_better)
    assert {one.group for one in found} == {group for group, own in values.items() if own}
    assert all(one.difference.value != 0 and one.mean.runs > 1 for one in found if one.verdict == WORSE)
    scaled = {group: [value * 1024 for value in own] for group, own in values.items()}
    assert [one.verdict for one in ranking(scaled, higher_is_better=higher_is_better)] == [o.verdict for o in found]


def test_higher_can_be_better_and_nothing_can_be_best():
    first, second = ranking({"idle": [0.2, 0.21, 0.22], "busy": [0.8, 0.82, 0.84]}, higher_is_better=True)
    assert (first.group, first.verdict, second.difference.value) == ("busy", BEST, pytest.approx(-0.61))
    assert ranking({"paid": [5, 5.1, 5.2], "free": [0, 0]})[0][::4] == ("free", BEST)
    history = Mean(9, 0.8, 0.01)
    assert [judged(value, history, 0, higher_is_better=True)[1] for value in (0.1, 1)] == [REGRESSION, IMPROVEMENT]


@pytest.mark.parametrize("slower", [1.07, 1.1, 1.2])
def test_the_runs_asked_for_settle_about_four_times_in_five(slower):
    size = 3 + ranking({"a": [0.9, 1, 1.1], "b": [0.9 * slower, slower, 1.1 * slower]})[1].more_runs
    design = verdicts.Design(2, (size, size), (0.1, 0.1), (slower, slower))
    assert 0.73 < verdicts.shares(design, verdicts.with_the_best, seed=3, trials=400)[0] < 0.92


def test_a_usual_run_is_called_a_regression_about_once_in_forty():
    dice, alarms = random.Random(2), 0
    for _ in range(2000):
        *history, last = (dice.gauss(100, 10) for _ in range(5))
        alarms += judged(last, mean_of(history), tolerance=0)[1] == REGRESSION
    assert 30 < alarms < 70


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 4)), min_size=2, max_size=8))
def test_unbeaten_is_what_no_other_point_dominates(points):
    found = trade_offs(*({n: Mean(1, point[side], None) for n, point in enumerate(points)} for side in (0, 1)))
    assert {n: one.unbeaten for n, one in found.items()} == {
        n: not any(other != mine and other[0] <= mine[0] and other[1] <= mine[1] for other in points)
        for n, mine in enumerate(points)
    }
