"""Logs, traces and answers of Slurm that the real releases here cannot be made to give."""

import io
import subprocess
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datapilot.model.records import Job
from datapilot.probe.nextflow import slurm_times
from datapilot.probe.nextflow.log import LaunchLog
from tests.nextflow.support import by_attempt, jobs_of
from tests.support.rclone import use_release, webdav
from tests.support.tools import running


def entries(*messages):
    stamp = time.strftime("déc.-%d %H:%M:%S.000", time.gmtime())
    return "".join(f"{stamp} [Task monitor] DEBUG nextflow.Session - {message}\n" for message in messages)


def ended(number, task_hash, name, code):
    facts = f"id: {number}; name: {name}; status: COMPLETED; exit: {code}; error: -"
    return f"Task completed > TaskHandler[{facts}; workDir: s3://bucket/work/{task_hash}{'0' * 24}]"


RETRY = entries(
    "[ab/000001] Submitted process > MAIN:ALIGN (a; b)",
    ended(1, "ab/000001", "MAIN:ALIGN (a; b)", 137),
    "[ab/000001] NOTE: Process `MAIN:ALIGN (a; b)` terminated with an error -- Execution is retried (1)",
    # A quick task's end can be logged before its submission.
    ended(2, "ab/000002", "MAIN:ALIGN (a; b)", 0),
    "[ab/000002] Re-submitted process > MAIN:ALIGN (a; b)",
)


def launch(site, script, *flags):
    """A stand-in for Nextflow, which leaves the files that a test made up."""
    site.write("nextflow", f"#!/bin/sh\n{script}").chmod(0o755)
    return site("run", "--run", "r", *flags, "--", "./nextflow", "run", "pipeline")


def test_without_a_trace_the_log_gives_the_tasks_and_the_user_is_told(site):
    site.write("log", RETRY)
    assert "trace was off" in launch(site, "cp log .nextflow.log").stderr
    jobs = by_attempt(jobs_of(site, "r"))
    assert {key: (job["step"], job["status"], job["exit_code"], job["on_failure"]) for key, job in jobs.items()} == {
        ("ALIGN (a; b)", 1): ("MAIN:ALIGN", "failed", 137, "retry"),
        ("ALIGN (a; b)", 2): ("MAIN:ALIGN", "completed", 0, None),
    }
    assert {job["work_seconds"] for job in jobs.values()} == {None}


def test_a_trace_without_hash_or_status_is_matched_by_task_id(site):
    site.write("log", entries("Workflow started -- trace file: info/mine.csv") + RETRY)
    site.write("rows", "task_id,realtime,rchar\n2,3s,2 KB\n1,1s,-\n")
    launch(site, "mkdir info; cp rows info/mine.csv; cp log .nextflow.log")
    assert [(job["status"], job["work_seconds"], job["read_bytes"]) for job in jobs_of(site, "r")] == [
        ("failed", 1, None),
        ("completed", 3, 2048),
    ]


def test_an_earlier_log_and_a_trace_that_nextflow_refused_to_replace_are_not_this_runs(site):
    site.write(".nextflow.log", RETRY)
    site.write("trace.txt", "task_id\thash\tname\trealtime\n1\tab/000001\tALIGN\t1s\n")
    site.write("log", entries("$> nextflow run", "Workflow started -- trace file: trace.txt"))
    assert "no job was measured" in launch(site, "mv .nextflow.log .nextflow.log.1; cp log .nextflow.log").stderr


def test_a_task_that_the_hook_missed_is_warned_of_where_the_run_has_mounts(site):
    use_release(site, "rclone-current")
    site.write(f"work/ab/000002{'0' * 24}/.command.run", "nxf_stage() {\n    true\n}\n")
    site.write("log", entries(f"Work-dir: {site.folder}/work [ext4]") + RETRY)
    with webdav(site):
        said = launch(site, "cp log .nextflow.log", "--mount", "store:=mnt").stderr
    assert "1 task ran without the mounts" in said


def test_another_launch_in_the_same_folder_is_not_this_runs(site):
    with running(["sleep", "600"], site.folder / "output", env={"NXF_CLI": "nextflow run other"}) as other:
        site.write("theirs", entries("$> other") + f"  Process: {other.pid}@host [127.0.0.1]\n" + RETRY)
        site.write("ours", entries("$> ours", "[cd/000003] Cached process > INDEX"))
        launch(site, "cp ours .nextflow.log.1; cp theirs .nextflow.log")
    assert [job["job"] for job in jobs_of(site, "r")] == ["INDEX"]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\n"), min_size=1), st.integers(0, 400))
def test_any_name_is_read_wherever_the_log_is_cut(name, cut):
    content = entries(f"[ab/000001] Submitted process > {name}", ended(7, "ab/000001", name, 0)).encode()
    file = io.BytesIO(content[:cut])
    log = LaunchLog(file)
    log.read_on()
    file.write(content[cut:])
    file.seek(min(cut, len(content)))
    log.read_on()
    assert [(event.facts["hash"], event.facts["name"]) for event in log.events] == [("ab/000001", name)] * 2


@pytest.mark.parametrize(
    ("answer", "measures", "spans"),
    [
        # Pending, Job, Work and Setup.
        ("7|7|c|COMPLETED|100|130|140|n1|cpu=2", {"work_seconds": 8, "cpu_seconds": 1}, (30, 10, 8, 2)),
        ("7|7|c|COMPLETED|100|130|130|n1|cpu=2", {"work_seconds": 0.25, "cpu_seconds": 1}, (30, 0.25, 0.25, 0)),
        ("7|7|c|TIMEOUT|100|130|190|n1|cpu=2", {"work_seconds": 65}, (30, 60, 60, None)),
        ("7|7|c|CANCELLED by 0|100|150|150|None assigned|", {}, (50, None, None, None)),
        ("7|7|c|COMPLETED|9000|9001|9002|n1|cpu=2", {"work_seconds": 65}, (None, None, 65, None)),
    ],
)
def test_slurms_times_replace_nextflows(answer, measures, spans):
    job = Job("id", "name", "step", "completed", measures, submitted_at=100.4)
    timed = slurm_times.timed_by(job, slurm_times.parse(f"{answer}\nnonsense\n")["7"])
    assert tuple(timed.measures.get(f"{name}_seconds") for name in ("pending", "execution", "work", "setup")) == spans


def test_a_script_that_is_no_task_keeps_its_own_bash_env_and_traps(site):
    site.write("mine.sh", "greeting=hello")
    site.write("script.sh", 'trap "echo $greeting" EXIT; type -t trap')
    command, variables = ["bash", "-eu", "script.sh", "nextflow"], {"BASH_ENV": "$PWD/mine.sh"}
    bare = subprocess.check_output(command, env=site.environment | variables, cwd=site.folder, text=True)
    assert site("run", "--", *command, env=variables).stdout == bare == "builtin\nhello\n"
