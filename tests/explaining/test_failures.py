"""Why a run failed, from records whose evidence is known."""

import json
import time

import pytest

from datapilot.model.records import Run
from datapilot.probe import memory_kills, slurm_log
from tests.explaining.examples import GIB, T0, job, run, said
from tests.support.site import Samples


def failed(name, end, code=1, node=None, attempt=1, action=None, **measures):
    facts = {"exit_code": code, "node": node, "on_failure": action}
    return job(name, (end - 5, end - 5, end - 5, end), "failed", attempt=attempt, facts=facts, **measures)


@pytest.mark.parametrize(
    ("code", "peak", "reason", "words"),
    [
        (137, 3.9, "signal", "probably memory: it peaked at 3.9 GiB of the 4.0 GiB"),
        (137, 1, "signal", "Nothing shows who killed it: it peaked at 1.0 GiB"),
        (139, 3.9, "signal", "was killed by SIGSEGV"),
        (1, 3.9, "exit_code", "exited with code 1"),
        (255, 1, "exit_code", "exited with code 255"),
        (0, 1, None, "an output may be missing"),
        (None, 1, None, "No source says why"),
    ],
)
def test_no_more_is_claimed_than_the_evidence_shows(desk, explained, code, peak, reason, words):
    desk.add(run("r", failed("a", 10, code, memory_bytes=4 * GIB, peak_resident_memory_bytes=peak * GIB)))
    found = explained("r")
    assert found["failure"]["first"]["failure_reason"] == reason
    assert words in said(found, "failure")
    assert ("probably memory" in said(found, "failure")) == ("probably" in words)


def test_the_first_failure_that_mattered_is_named(desk, explained):
    desk.add(
        run(
            "r",
            *(failed("flaky", 10, action="retry"), job("flaky", (11, 11, 11, 20), attempt=2)),
            failed("optional", 12, action="ignore"),
            *(failed("align s1", 30, 2, "n1", action="retry"), failed("align s1", 50, 3, "n2", 2, "stop")),
            *(failed("later", 51, 143), job("victim", (40, 41), "aborted")),
        )
    )
    failure = explained("r")["failure"]
    assert [failure["first"][key] for key in ("job", "attempt", "node", "exit_code")] == ["align s1", 2, "n2", 3]
    assert [failure[key] for key in ("final_jobs", "retried_attempts", "ignored_jobs", "aborted_jobs")] == [2, 2, 1, 1]
    assert failure["by_reason"] == {"exit_code": 4, "signal": 1}
    assert "align s1 exited with code 3 on n2 after 5.0 s, in attempt 2." in desk("explain", "r").stdout


def test_a_retried_failure_is_not_blamed_for_a_run_that_was_stopped(desk, explained):
    retried = (failed("a", 10, action="retry"), job("a", (11, 11, 11, 20), attempt=2))
    desk.add(run("r", Run("failed", T0, T0 + 30, 130), *retried))
    assert said(explained("r"), "failure").startswith("The run itself was stopped by SIGINT. a exited with code 1")


@pytest.mark.parametrize(
    ("failing_on", "others_on", "expected"),
    [("1111", "2345" * 3, "n1"), ("1234", "2345" * 3, None), ("1111", "1" * 12, None), ("11", "2345" * 3, None)],
)
def test_failures_gather_only_beyond_a_nodes_share(desk, explained, failing_on, others_on, expected):
    failing = [failed(f"a bad{n}", 10, node=f"n{node}") for n, node in enumerate(failing_on)]
    others = [job(f"a {n}", (0, 0, 0, 9), facts={"node": f"n{node}"}) for n, node in enumerate(others_on)]
    elsewhere = [job(f"b {n}", (0, 0, 0, 9), facts={"node": "n9"}) for n in range(30)]
    desk.add(run("r", *failing, *others, *elsewhere))
    assert (explained("r")["failure"]["gathering"] or {}).get("node") == expected


def test_reasons_are_series_and_come_back_from_a_table(desk):
    killed = job("a", (0, 0, 0, 5), "failed", origin=time.time(), facts={"exit_code": 137})
    desk.add(run("r", killed._replace(failure_reason="out_of_memory"), killed._replace(id="b", name="b")))
    scrape = Samples.parse(desk("metrics").stdout)
    assert {s.labels["reason"]: s.value for s in scrape.where("datapilot_run_failed_jobs")} == {
        "out_of_memory": 1,
        "signal": 1,
    }
    assert scrape.one("datapilot_job_failure_info", job="a", reason="out_of_memory") == 1
    assert (
        scrape.where("datapilot_run_explanation_info", line="1")[0].labels["answer"].startswith("a ran out of memory")
    )
    table, copy = desk.site.folder / "jobs.csv", desk.site.folder / "copy"
    desk("export", "--level=job", "-o", table)
    desk("import", table, "--data-dir", copy)
    rows = json.loads(desk("export", "--level=job", "--format=json", "--data-dir", copy).stdout)
    assert [row["failure_reason"] for row in rows] == ["out_of_memory", "signal"]


@pytest.mark.parametrize(
    ("code", "seconds", "reason"),
    [("140", 3545, "time_limit"), ("140", 600, "signal"), ("-", 3601, "time_limit"), ("1", 3601, "exit_code")],
)
def test_a_traces_requested_time_shows_a_time_limit(desk, explained, code, seconds, reason):
    row = f"1\tab/123456\tA (1)\tFAILED\t{code}\t1h\t{seconds}s\t/w/ab/123456ff"
    trace = desk.site.write("t.txt", f"task_id\thash\tname\tstatus\texit\ttime\trealtime\tworkdir\n{row}\n")
    desk("import", trace, "--run=r")
    first = explained("r")["failure"]["first"]
    assert (first["failure_reason"], first["log"]) == (reason, "/w/ab/123456ff/.command.log")


def test_a_lost_run_has_failed_once_slurm_says_that_it_killed_it(desk, explained):
    wrapped = job("a", (0, 0), "lost", facts={"scheduler_job": "7", "quality": 4})
    desk.add(run("r", Run("lost", T0, T0 + 500), wrapped))
    assert explained("r")["status"] == "lost"
    listing = f"JobID|JobName|State|Submit|Start|End\n7|x|OUT_OF_MEMORY|{T0}|{T0}|{T0 + 60}\n"
    desk("import", desk.site.write("sacct.txt", listing))
    found = explained("r")
    assert (found["status"], found["wall_time"]["wall_seconds"]) == ("failed", 60)
    assert found["failure"]["by_reason"] == {"out_of_memory": 1}


def test_in_cgroup_v2_the_nearest_count_of_kills_is_read(site):
    listing = site.write("cgroup", "0::/slurm/job_7/step_0/task_0\n")
    site.write("fs/slurm/memory.events", "oom 9\noom_kill 9\n")
    site.write("fs/slurm/job_7/memory.events", "low 0\nhigh 0\nmax 31\noom 1\noom_kill 2\noom_group_kill 0\n")
    assert memory_kills.count(str(listing), str(site.folder / "fs")) == 2
    assert memory_kills.count(str(listing), str(site.folder / "nowhere")) is None


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("slurmstepd: error: Detected 1 oom-kill event(s) in StepId=7.batch.", "out_of_memory"),
        ("[2026-01-02T03:04:05.678] error: Detected 2 oom_kill events in StepId=7.batch.", "out_of_memory"),
        ("slurmstepd-n1: error: *** JOB 7 ON n1 CANCELLED AT 2026-01-02T03:04:05 DUE TO TIME LIMIT ***", "time_limit"),
        ("hint: Exceeded job memory limit is what Slurm would say", None),
    ],
)
def test_only_slurms_own_lines_in_a_log_count(site, line, reason):
    assert slurm_log.reason_in(site.write("log", "output\n" * 5000 + line + "\n")) == reason
