"""Retries, failures and cached jobs: what counts in a run's sums, and which runs count in the means."""

from itertools import permutations

import pytest

from tests.importing.files import DEFAULT, FULL, cached, failed, report, task, trace

RETRIED = [
    failed(1, "A", error_action="RETRY"),
    failed(2, "A", at=20_000, attempt=2, error_action="RETRY"),
    task(3, "A", at=40_000, attempt=3),
]


def attempts(bench):
    return [(job["job"], job["attempt"]) for job in bench.jobs()]


def test_every_attempt_counts(bench):
    bench.load(trace(RETRIED[::-1]))
    run = bench.only_run()
    assert (run["status"], run["compared"], run["work_seconds"], run["retried_jobs"]) == ("succeeded", True, 30, 1)
    assert attempts(bench) == [("A", 1), ("A", 2), ("A", 3)]


def test_default_fields_see_a_retry_but_do_not_count_it(bench):
    assert "Add attempt" in bench.load(trace(RETRIED, DEFAULT, human=True)).stderr
    assert (bench.only_run()["status"], bench.only_run()["retried_jobs"]) == ("succeeded", None)


def test_duplicate_names_get_labels_of_their_own(bench):
    bench.load(trace([task(1, "A"), task(2, "A"), task(3, "A #2"), task(4, "OTHER:A")]))
    assert attempts(bench) == [("A", 1), ("A #3", 1), ("A #2", 1), ("A #4", 1)]
    assert bench.only_run()["work_seconds"] == 40


SLOW_AND_QUICK = [failed(1, "A", work=100_000), failed(2, "A"), task(3, "A", at=20_000), task(4, "A", at=110_000)]


@pytest.mark.parametrize(
    ("tasks", "columns", "status"),
    [
        pytest.param([task(1), failed(2)], DEFAULT, "failed", id="last attempt failed"),
        pytest.param([task(1), task(2, status="ABORTED")], DEFAULT, "failed", id="aborted"),
        pytest.param([task(1), task(2, status="RUNNING")], DEFAULT, "failed", id="open at shutdown"),
        pytest.param([task(1), failed(2, error_action="IGNORE")], FULL, "succeeded", id="ignored"),
        pytest.param(RETRIED[:2], FULL, "failed", id="retry never came"),
        pytest.param([failed(1, "A"), task(2, "A")], DEFAULT, "failed", id="a namesake is no retry"),
        pytest.param([failed(1, "A"), task(2, "A", at=99_000)], FULL, "failed", id="nor is a later first attempt"),
        pytest.param([failed(1, "X:A"), task(2, "Y:A", at=99_000)], DEFAULT, "failed", id="nor another step"),
        pytest.param([RETRIED[0], task(2, "A", at=20_000)], FULL, "succeeded", id="retry with the same number"),
        pytest.param(SLOW_AND_QUICK, DEFAULT, "succeeded", id="namesakes retried out of order"),
        pytest.param([task(1, exit=1)], ("task_id", "name", "exit"), "failed", id="no status field"),
    ],
)
def test_outcome_follows_from_the_last_attempts(bench, tasks, columns, status):
    bench.load(trace(tasks, columns))
    assert (bench.only_run()["status"], bench.only_run()["compared"]) == (status, status == "succeeded")


@pytest.mark.parametrize(("job", "succeeded"), [(failed(1), True), (task(1), False)])
def test_a_stated_outcome_stands(bench, job, succeeded):
    bench.load(report([job], succeeded=succeeded), name="report.html")
    bench.load(trace([job]))
    assert bench.only_run()["compared"] is succeeded


FIRST = [task(1), task(2)]
SECOND = [cached(FIRST[0], 2), cached(FIRST[1], 1), task(3, launch=1, work=5000)]
THIRD = [*map(cached, SECOND), task(4, launch=2)]


def test_cached_jobs_count_in_sums_but_not_in_wall_time(bench):
    bench.load(trace(SECOND))
    run = bench.only_run()
    assert (run["work_seconds"], run["wall_seconds"], run["cached_jobs"], run["compared"]) == (25, 8, 2, True)


@pytest.mark.parametrize("order", list(permutations(["first", "second", "third"])))
def test_shared_jobs_count_once_in_any_order_and_after_deleting(bench, order):
    texts = {"first": trace(FIRST, DEFAULT, human=True), "second": trace(SECOND), "third": trace(THIRD)}
    for name in order:
        bench.load(texts[name], name=f"{name}.txt")
    assert (len(bench.runs()), bench.compared()) == (3, {"first"})
    bench("runs", "delete", "first")
    assert bench.compared() == {"second"}
    bench("runs", "label", "second", "--status", "failed")
    assert bench.compared() == {"third"}


@pytest.mark.parametrize("step", [1, -1])
def test_the_resume_of_a_failed_run_is_compared(bench, step):
    for name, tasks in [("broken", [*FIRST, failed(3)]), ("resumed", SECOND)][::step]:
        bench.load(trace(tasks), name=f"{name}.txt")
    assert bench.compared() == {"resumed"}


def test_a_hash_shared_by_chance_links_no_runs(bench):
    bench.load(trace([task(1)]), name="one.txt")
    bench.load(trace([cached(task(1, "QC", launch=1, hash=task(1)["hash"]))]), name="other.txt")
    assert bench.compared() == {"one", "other"}
