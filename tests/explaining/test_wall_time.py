"""Where wall time went."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datapilot.analysis.explanation.wall_time import spans_of, split_of
from datapilot.model.records import Daemon, Run
from datapilot.store.job_times import TimedJob
from tests.explaining.examples import GIB, T0, job, run, said


def test_each_moment_counts_once_for_the_furthest_that_any_job_was(desk, explained):
    jobs = (job("a", (2, 10, 13, 40)), job("b", (5, 30, 35, 50)), job("c", (54, None, 60, 70)))
    desk.add(
        run("r", Run("succeeded", T0, T0 + 100, upload_seconds=25), *jobs, job("old", (-90, -80, -80, 9), "cached"))
    )
    found = explained("r")
    assert found["wall_time"]["split"] == {
        "work_seconds": 37 + 10,
        "setup_seconds": 3,
        "pending_seconds": 8,
        "undivided_seconds": 6,
        "no_job_seconds": 2 + 4 + 5,
        "upload_seconds": 25,
    }
    assert "25.0 s (25%) waiting for uploads" in said(found, "wall_time")


@given(st.lists(st.lists(st.integers(1, 60), min_size=4, max_size=4).map(sorted), min_size=1, max_size=8))
def test_the_split_agrees_with_looking_at_every_second(all_times):
    jobs = [TimedJob("j", "s", "completed", None, a, b, d, d - c, c - b) for a, b, c, d in all_times]
    expected = [0] * 6
    for second in range(5, 50):
        phases = [3 - sum(t <= second for t in times) for times in all_times if times[0] <= second < times[3]]
        expected[min(phases, default=4)] += 1
    assert list(split_of(spans_of(jobs, 50), 5, 50, None)) == expected


@pytest.mark.parametrize(
    ("jobs", "chain"),
    [
        ({"a": (0, 0, 0, 10), "side": (0, 0, 0, 30), "b": (11, 12, 12, 40), "c": (41, 41, 41, 45)}, ["a", "b", "c"]),
        ({"a": (0, 1, 1, 10), "b": (0, 11, 11, 20), "c": (0, 21, 21, 30)}, ["a", "b", "c"]),
        ({"a (x)": (0, 0, 0, 599), "a (y)": (0, 0, 0, 600), "b (x)": (602, 602, 602, 900)}, ["a (x)", "b (x)"]),
    ],
    ids=["submitted in turn", "submitted at once", "noticed in one poll"],
)
def test_the_chain_goes_back_from_the_last_job(desk, explained, jobs, chain):
    desk.add(run("r", *(job(name, times) for name, times in jobs.items())))
    found = explained("r")
    links = found["wall_time"]["chain"]
    assert [link["job"] for link in links] == chain
    seconds = sum(value for link in links for key, value in link.items() if key.endswith("_seconds"))
    assert seconds == found["wall_time"]["wall_seconds"]
    assert "inferred from times" in said(found, "wall_time")


def test_a_step_is_busy_or_waiting_with_or_without_rclone(desk, explained):
    io = {"written_bytes": 0, "disk_read_bytes": 0}
    jobs = (
        job("fetch", (0, 0, 0, 300), cpu_seconds=6, read_bytes=GIB, **io),
        job("crunch", (300, 300, 300, 500), cpus=4, cpu_seconds=760, read_bytes=1000, **io),
        job("nap", (500, 500, 500, 600), cpu_seconds=1, read_bytes=1000, **io),
    )
    daemon = Daemon("d", "n1", 1, T0, T0 + 600, "mount", "/mnt", {"transferred_bytes": GIB}, owned=True)
    desk.add(run("r", *jobs, daemon))
    steps = [(step["step"], step["state"], step["with_rclone"]) for step in explained("r")["wall_time"]["steps"]]
    assert steps == [("fetch", "waiting", True), ("crunch", "busy", False), ("nap", "waiting", False)]


def test_nothing_is_said_of_a_step_whose_jobs_are_too_brief_to_tell(desk, explained):
    blinks = (job(f"blink{n}", (n, n, n, n + 0.01), cpu_seconds=0)._replace(step="blink") for n in range(200))
    desk.add(run("r", *blinks, job("nap", (200, 200, 200, 202), cpu_seconds=0)))
    assert [step["step"] for step in explained("r")["wall_time"]["steps"]] == ["nap"]


def test_a_lone_job_is_judged_against_other_runs_on_its_own_provider(desk, explained):
    for number, (storage, work) in enumerate([("nfs", 60)] * 3 + [("tape", 900)] * 4 + [("nfs", 900)]):
        desk.add(run(f"r{number}", job("index", (0, 0, 0, work), origin=T0 + 1000 * number), storage=storage))
    (slow,) = explained("r7")["wall_time"]["stragglers"]
    assert (slow["job"], slow["work_seconds"], slow["usual_seconds"]) == ("index", 900, 60)
    assert explained("r6")["wall_time"]["stragglers"] == []


def test_jobs_without_times_give_no_split(desk, explained):
    desk("import", desk.site.write("typed.csv", "run,step,work_seconds\nr,a,5\nr,b,6\n"))
    found = explained("r")
    assert (found["wall_time"]["split"], found["wall_time"]["chain"], found["waste"]["cpu_efficiency"]) == (
        None,
        [],
        None,
    )
    assert "cannot be split" in said(found, "wall_time")
