"""The method, on histories whose rule is known."""

import math
import random
import statistics

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datapilot.analysis.prediction import validation
from datapilot.analysis.prediction.history import MEMORY, WORK, Example, Place, Plan, TooLittleHistoryError
from datapilot.analysis.prediction.jobs import MEMORY_TARGET, WORK_TARGET
from datapilot.analysis.prediction.predictor import Predictor
from tests.prediction.examples import HERE, MB, align_seconds, example

SIZES = [10 * MB * 2**power for power in range(7)]
THERE = Place("there", "disk")


def estimate(history, step="ALIGN", place=HERE, pipeline="p", **planned):
    return Predictor(history, WORK_TARGET).estimate([Plan(pipeline, step, place, **planned)])[0]


def sized(rule=align_seconds, **labels):
    return [example(rule(size), run=run, input_bytes=size, **labels) for run, size in enumerate(SIZES)]


@pytest.mark.parametrize(
    ("rule", "reference"),
    [(align_seconds, 0), (lambda size: 500, 0), (lambda size: size / MB, 0), (align_seconds, 3000 * MB)],
    ids=["start-up and rate", "fixed", "proportional", "large reference among the inputs"],
)
def test_a_rule_is_followed_within_and_beyond_the_history(rule, reference):
    history = [example(rule(size), input_bytes=reference + size) for size in SIZES]
    within, beyond = (estimate(history, input_bytes=reference + size) for size in (100 * MB, 2000 * MB))
    assert (within.value, beyond.value) == pytest.approx((rule(100 * MB), rule(2000 * MB)), rel=0.03)
    assert not within.warnings
    assert "extrapolates" in beyond.warnings[0]
    assert beyond.high / beyond.low > within.high / within.low


def test_growth_that_is_not_a_line_is_followed():
    history = sized(math.sqrt)
    assert estimate(history, input_bytes=230 * MB).value == pytest.approx(math.sqrt(230 * MB), rel=0.04)


@pytest.mark.parametrize("size", [0, MB])
def test_a_tiny_input_is_not_expected_to_take_longer_than_the_smallest_seen(size):
    assert estimate(sized(), input_bytes=size).high < 1.5 * align_seconds(SIZES[0])


def memory_estimate(rule, size):
    history = [Example(0, Plan("p", "SORT", HERE, input_bytes=seen), {MEMORY: rule(seen)}) for seen in SIZES]
    return Predictor(history, MEMORY_TARGET).estimate([Plan("p", "SORT", HERE, input_bytes=size)])[0]


def test_memory_that_still_grows_goes_on_and_memory_that_has_levelled_off_does_not():
    growing = memory_estimate(lambda size: 100 * MB + 3 * size, 2000 * MB)
    assert growing.value == pytest.approx(6100 * MB, rel=0.03)
    full = memory_estimate(lambda size: min(100 * MB + 3 * size, 900 * MB), 2000 * MB)
    assert full.value == pytest.approx(900 * MB, rel=0.03)
    assert full.high > 2 * full.value, "it may yet grow again"


@pytest.mark.parametrize("size", [100 * MB, 2000 * MB])
def test_noise_in_memory_stays_within_its_interval(size):
    chance = random.Random(4)

    def rule(size):
        return (100 * MB + 3 * size) * chance.lognormvariate(0, 0.15)

    found = [memory_estimate(rule, size) for _ in range(100)]
    assert statistics.fmean(one.low <= rule(size) <= one.high for one in found) > 0.85


def test_one_job_on_a_sick_node_does_not_move_the_estimate():
    history = [*sized(), example(20 * align_seconds(500 * MB), input_bytes=500 * MB)]
    assert estimate(history, input_bytes=500 * MB).value == pytest.approx(1030, rel=0.03)


def test_threads_count_where_they_varied_and_are_warned_of_where_not():
    history = [
        example(align_seconds(size) * (0.1 + 0.9 / n), input_bytes=size, threads=n) for size in SIZES for n in (1, 2, 8)
    ]
    assert estimate(history, input_bytes=100 * MB, threads=4).value == pytest.approx(230 * 0.325, rel=0.06)
    assert estimate(history, input_bytes=100 * MB, threads=64).warnings == (
        "extrapolates: the history has threads of 1 to 8 only",
    )


def test_a_new_place_takes_the_ratio_of_like_named_steps():
    history = sized(step="BWA_MEM")
    for step, ratio in (("OTHER:BWA_MEM", 3), ("COPY", 1), ("SORT", 1.1), ("PLOT", 0.9)):
        history += sized(step=step, pipeline="q")
        history += sized(lambda size, ratio=ratio: ratio * align_seconds(size), step=step, pipeline="q", place=THERE)
    found = estimate(history, "BWA_MEM", THERE, input_bytes=100 * MB)
    assert found.value == pytest.approx(3 * 230, rel=0.15)
    assert found.carried_over


def test_a_change_of_compute_and_one_of_storage_multiply():
    history = sized()
    for pipeline, factors in (("q", {HERE: 1, THERE: 2}), ("r", {Place("far", "disk"): 1, Place("far", "s3"): 3})):
        for place, factor in factors.items():
            history += [example(100 * factor, pipeline=pipeline, place=place)] * 3
    found = estimate(history, place=Place("there", "s3"), input_bytes=100 * MB)
    assert found.value == pytest.approx(6 * 230, rel=0.03)


@pytest.mark.parametrize(
    ("history", "question", "reason"),
    [
        (sized()[:2], {}, "has 2 finished jobs of ALIGN in p"),
        ([example(5, place=Place(name)) for name in "abc"], {"place": Place("a")}, "two of them on the same providers"),
        (sized(), {"step": "SORT"}, "has 0 finished jobs of SORT"),
        (sized(), {"pipeline": "q"}, "has 0 finished jobs of ALIGN in q"),
        (sized() + sized(place=THERE, pipeline="q"), {"place": THERE}, "nothing else ran both"),
        (sized(step="A:ALIGN") + sized(step="B:ALIGN"), {}, "several steps are called ALIGN"),
    ],
)
def test_too_little_history_is_refused(history, question, reason):
    refusal = estimate(history, **question)
    assert isinstance(refusal, TooLittleHistoryError)
    assert reason in str(refusal)


def test_intervals_hold_nine_in_ten_of_skewed_outcomes():
    chance = random.Random(2)
    sizes = [chance.lognormvariate(18, 1) for _ in range(3000)]
    jobs = [example(align_seconds(size) * math.exp(chance.expovariate(4)), input_bytes=size) for size in sizes]
    found = Predictor(jobs[:1000], WORK_TARGET).estimate([job.plan for job in jobs[1000:]])
    held = [one.low <= job.outcome[WORK] <= one.high for job, one in zip(jobs[1000:], found, strict=True)]
    assert 0.87 < statistics.fmean(held) < 0.93


def test_intervals_hold_nine_in_ten_after_only_four_jobs():
    chance, held = random.Random(3), []
    for _ in range(300):
        found = estimate([example(chance.lognormvariate(5, 0.2)) for _ in range(4)])
        held += [found.low <= chance.lognormvariate(5, 0.2) <= found.high for _ in range(10)]
    assert 0.85 < statistics.fmean(held) < 0.95


def test_the_reported_error_is_of_runs_that_the_fit_never_saw():
    """Two runs, each constant. Whichever is held out, the other is all there is to go by."""
    history = [example(seconds, run=seconds) for seconds in (100, 200) for _ in range(5)]
    accuracy = validation.on_held_out_runs(history, WORK_TARGET, [("p", "ALIGN")], [HERE])
    assert accuracy.held_out == "10 jobs of held-out runs"
    assert accuracy[1:] == pytest.approx((0.75, 0.75, 0), abs=0.001)


FIGURES = st.one_of(st.just(0), st.floats(1e-3, 1e12))
MAYBE = st.one_of(st.none(), FIGURES)


@given(st.lists(st.tuples(FIGURES, MAYBE, MAYBE, st.sampled_from([HERE, THERE])), min_size=1, max_size=9), MAYBE, MAYBE)
@pytest.mark.filterwarnings("error")
def test_any_history_gives_an_ordered_interval_or_a_refusal(jobs, size, cpus):
    history = [example(seconds, place=place, input_bytes=given, cpus=n) for seconds, given, n, place in jobs]
    history += [job._replace(plan=job.plan._replace(step="SORT", place=HERE)) for job in history]
    for step in ("ALIGN", "SORT"):
        found = estimate(history, step, THERE, input_bytes=size, cpus=cpus)
        assert isinstance(found, TooLittleHistoryError) or 0 < found.low <= found.value <= found.high < math.inf
