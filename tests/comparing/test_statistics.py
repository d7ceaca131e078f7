"""Our own Student's t against SciPy's, and the verdicts against simulated runs."""

import random
from types import SimpleNamespace

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from datapilot.analysis.comparison import WORSE, ranking, runs_to_settle, trade_offs
from datapilot.analysis.means import Mean, mean_of
from datapilot.analysis.regression import REGRESSION, check
from datapilot.analysis.run_values import WALL
from datapilot.analysis.student import critical_value, two_sided_tail, welch
from datapilot.model.records import Labels

FREEDOMS = (1, 1.01, 1.5, 2, 3.9, 10, 57.3, 1000, 2_000_000)
STATED = SimpleNamespace(
    prices="some",
    value=lambda run, criterion: run.figures[criterion.key],
    value_or_reason=lambda run, criterion: run.figures[criterion.key],
)


def stated(storage, wall, cost=None, number=0):
    labels, figures = Labels(storage=str(storage)), {"wall_seconds": wall, "cost": cost}
    return SimpleNamespace(
        labels=labels, figures=figures, id=number, started_at=number, status="succeeded", compared=True
    )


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


def test_eight_equal_providers_are_seldom_told_apart_although_their_intervals_often_are():
    dice, wrong_verdicts, wrong_intervals = random.Random(1), 0, 0
    for _ in range(150):
        runs = [stated(storage, dice.gauss(100, 5)) for storage in range(8) for _ in range(5)]
        _, *behind = ranking(runs, WALL, STATED)
        wrong_verdicts += any(one.verdict == WORSE for one in behind)
        wrong_intervals += any(one.difference.interval()[0] > 0 for one in behind)
    assert wrong_verdicts <= 0.05 * 150
    assert wrong_intervals > 0.25 * 150


@pytest.mark.parametrize("gap", [0.7, 1, 2])
def test_the_runs_asked_for_settle_about_four_times_in_five(gap):
    size = 3 + runs_to_settle(Mean(3, gap, 3**-0.5), Mean(3, 0, 3**-0.5), 0.05)
    freedom = 2 * size - 2
    power = stats.nct.sf(stats.t.isf(0.025, freedom), freedom, gap * (size / 2) ** 0.5)
    assert 0.77 < power < 0.9


def test_a_usual_run_is_called_a_regression_about_once_in_forty():
    dice, alarms = random.Random(2), 0
    for _ in range(2000):
        runs = [stated("nfs", dice.gauss(100, 10), number=number) for number in range(5)]
        alarms += check(runs[-1], runs, WALL, STATED, tolerance=0).verdict == REGRESSION
    assert 30 < alarms < 70


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 4)), max_size=8))
def test_unbeaten_is_what_no_other_point_dominates(points):
    assume(points)
    found = trade_offs([stated(n, *point) for n, point in enumerate(points)], STATED)
    assert {int(combination.storage): one.unbeaten for combination, one in found.items()} == {
        n: not any(other != mine and other[0] <= mine[0] and other[1] <= mine[1] for other in points)
        for n, mine in enumerate(points)
    }
