"""How far a running run is."""

import json
import time
from datetime import datetime

import pytest

from datapilot.model.records import Run
from tests.explaining.examples import T0, job, run, said
from tests.support.site import Samples


def earlier(name, **labels):
    """Three jobs in a row, of 1, 6 and 3 hours."""
    hours = {"a": (0, 1), "b": (1, 7), "c": (7, 10)}
    return run(name, *(job(step, (3600 * a,) * 3 + (3600 * b,)) for step, (a, b) in hours.items()), **labels)


def running(age_hours, *ends):
    """The same pipeline, whose jobs have ended at these hours."""
    origin, times = time.time() - 3600 * age_hours, [3600 * hour for hour in (0, *ends)]
    done = [job("abc"[n], (times[n],) * 3 + (times[n + 1],), origin=origin) for n in range(len(ends))]
    return run("now", Run("running", origin), *done, job("abc"[len(ends)], (times[-1],) * 2, "running", origin=origin))


def hours_left(row):
    keys = ("earliest_end_at", "expected_end_at", "latest_end_at")
    return [(datetime.fromisoformat(row[key]).timestamp() - time.time()) / 3600 for key in keys]


def test_a_run_on_course_ends_when_the_earlier_ones_did(desk, explained):
    desk.add(earlier("before"), running(4, 1))
    progress = explained("now")["progress"]
    earliest, expected, latest = hours_left(progress)
    assert (progress["progress_ratio"], expected) == pytest.approx((0.4, 6), abs=0.02)
    assert earliest < 5.9 < 6.1 < latest
    assert "40%, ends" in desk("runs", "list").stdout
    listed = {row["run"]: row["progress_ratio"] for row in json.loads(desk("runs", "list", "--format=json").stdout)}
    assert listed == {"before": None, "now": pytest.approx(0.4, abs=0.01)}
    scrape = Samples.parse(desk("metrics").stdout)
    assert scrape.one("datapilot_run_progress_ratio") == pytest.approx(0.4, abs=0.01)
    assert scrape.one("datapilot_run_expected_end_timestamp_seconds") == pytest.approx(time.time() + 6 * 3600, abs=90)


def test_a_run_at_half_speed_gets_an_interval_that_holds_its_end(desk, explained):
    desk.add(earlier("before"), running(14, 2, 14))
    earliest, expected, latest = hours_left(explained("now")["progress"])
    assert earliest < 3 < expected < 6 < latest


def test_a_run_that_outlasts_its_history_gets_no_end(desk, explained):
    desk.add(earlier("before"), running(12, 1, 7))
    found = explained("now")
    assert found["progress"]["expected_end_at"] is None
    assert "should have ended by now" in said(found, "progress")


def test_a_failure_in_a_step_that_earlier_runs_never_completed_keeps_the_estimate(desk, explained):
    origin = time.time() - 1800
    jobs = job("check", (0, 0, 0, 9), "failed", origin=origin), job("a", (0, 0), "running", origin=origin)
    desk.add(earlier("before"), run("now", Run("running", origin), *jobs))
    assert hours_left(explained("now")["progress"])[1] == pytest.approx(9.5, abs=0.2)


def test_with_no_history_there_are_counts_and_no_guess(desk, explained):
    failed = run("failed", job("a", (0, 0, 0, 9), "failed", origin=T0 + 1))
    desk.add(earlier("elsewhere", storage="blob"), earlier("other", pipeline="q"), failed, running(4, 1))
    found = explained("now")
    assert set(found["progress"].values()) == {None, 0}
    assert "Jobs: 1 completed and 1 running. There is no estimate" in said(found, "progress")
    assert not Samples.parse(desk("metrics").stdout).where("datapilot_run_progress_ratio")
