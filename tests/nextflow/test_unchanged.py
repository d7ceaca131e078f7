"""Measuring leaves a pipeline as it is, on real Nextflow."""

import os
import signal

import psutil
import pytest

from tests.nextflow.support import bare, by_attempt, container, jobs_of, nextflow_site, rows_of
from tests.support.tools import PROJECT, wait_for

RELEASED_SETTINGS = PROJECT / "tests/nextflow/released.config"
PROCESS = """
process {name} {{
    {directive}
    input: val round
    output: path 'seen'
    script: '''echo "${{HOOK:-}} ${{FROM_BASH_ENV:-}} ${{BASH_ENV:-}}" > seen'''
}}
"""
DIRECTIVES = {
    "PLAIN": "",
    "NAMED": "",
    "LABELLED": "label 'special'",
    "CLOSED": "",
    "OWN": "beforeScript 'export HOOK=own'",
}
HOOKED = "".join(PROCESS.format(name=name, directive=directive) for name, directive in DIRECTIVES.items())
HOOKED += f"""
workflow {{
    rounds = Channel.of(1..params.rounds)
    {"; ".join(f"{name}(rounds)" for name in DIRECTIVES)}
}}
"""
SITE_SETTINGS = """
process {
    beforeScript = 'export HOOK=overruled'
    afterScript = 'echo after > after'
    withName: NAMED { beforeScript = 'export HOOK=named' }
    withLabel: special { beforeScript = 'export HOOK=labelled' }
    withName: CLOSED { beforeScript = { "export HOOK=attempt${task.attempt}" } }
}
trace {
    enabled = true
    file = "pipeline_info/execution_trace_${params.rounds}.txt"
}
"""
HOOKS = {"PLAIN": "later", "NAMED": "named", "LABELLED": "labelled", "CLOSED": "attempt1", "OWN": "own"}
ONE_TASK = """
process ONLY {
    script: params.script
}
workflow { ONLY() }
"""


@pytest.mark.parametrize("release", ["nextflow", "nextflow-old"])
def test_hooks_trace_order_of_settings_and_hashes_stay_the_users(tmp_path, release):
    site = nextflow_site(tmp_path, release)
    site.write("main.nf", HOOKED)
    site.write("nextflow.config", SITE_SETTINGS)
    site.write("later.config", "process.beforeScript = 'export HOOK=later'")
    site.environment["BASH_ENV"] = str(site.write("my env.sh", "export FROM_BASH_ENV=mine"))
    command = ("run", "main.nf", "-c", "later.config")
    bare(site, *command, "--rounds", "1")
    site("run", "--run", "r", "--weblog", "--", "nextflow", *command, "--rounds", "2", "-resume")

    first, second = (rows_of(tmp_path / f"pipeline_info/execution_trace_{rounds}.txt") for rounds in (1, 2))
    assert list(second[0]) == list(first[0])
    assert not list(tmp_path.glob("trace*"))
    assert {row["hash"] for row in second if row["status"] == "CACHED"} == {row["hash"] for row in first}
    jobs = {job["job"]: job for job in jobs_of(site, "r")}
    assert {name: job["status"] for name, job in jobs.items()} == {row["name"]: row["status"].lower() for row in second}
    for row in (row for row in second if row["status"] == "COMPLETED"):
        (folder,) = tmp_path.glob(f"work/{row['hash']}*")
        assert (folder / "seen").read_text() == f"{HOOKS[row['name'].split()[0]]} mine {tmp_path}/my env.sh\n"
        assert (folder / "after").exists()
        # The user's trace has neither exact sizes nor these fields.
        exact = dict(line.split("=") for line in (folder / ".command.trace").read_text().splitlines()[1:])
        job = jobs[row["name"]]
        assert (job["read_bytes"], job["read_syscalls"]) == (int(exact["rchar"]), int(exact["syscr"]))
        assert (job["attempt"], job["node"], job["input_bytes"]) == (1, os.uname().nodename, 0)
        assert job["output_bytes"] == sum((folder / name).stat().st_size for name in ("seen", "after"))
        assert job["pending_seconds"] + job["setup_seconds"] + job["work_seconds"] == pytest.approx(job["full_seconds"])


def test_the_released_settings_count_once_for_nextflow_and_for_a_script_that_starts_it(tmp_path):
    site = nextflow_site(tmp_path)
    site.write("main.nf", ONE_TASK)
    command = f"nextflow run main.nf -c {RELEASED_SETTINGS} --script"
    site.write("pipeline.sh", f"{command} 'datapilot job -- true' && {command} 'datapilot job -- true' -resume")
    with site.serving() as exporter:
        site("run", "--run", "direct", "--weblog", "--server", exporter.url, "--", *command.split(), "echo 12 > a")
    site("run", "--run", "script", "--", "sh", "pipeline.sh")
    site("import", *tmp_path.glob("trace-direct-*"))
    assert {name: run["jobs"] for name, run in site.runs().items()} == {"direct": 1, "script": 1}
    assert [job["output_bytes"] for run in ("direct", "script") for job in jobs_of(site, run)] == [3, 0]


def test_in_the_background_the_run_lasts_as_long_as_nextflow(tmp_path):
    site = nextflow_site(tmp_path)
    site.write("main.nf", ONE_TASK)
    with open(tmp_path / "output", "w") as output:
        command = ("nextflow", "-bg", "run", "main.nf", "--script", "sleep 600")
        assert site.start("run", "--", *command, stdout=output, stderr=output).wait(60) == 0
    nextflow = psutil.Process(int((tmp_path / ".nextflow.pid").read_text()))
    try:
        (name,) = wait_for(site.runs, "the run")
        wait_for(lambda: [job["status"] for job in jobs_of(site, name)] == ["running"], "the task", seconds=120)
        assert (name.partition("-")[0], nextflow.name(), site.runs()[name]["status"]) == ("nextflow", "java", "running")
    finally:
        nextflow.send_signal(signal.SIGTERM)
    wait_for(lambda: site.runs()[name]["status"] == "failed", "the end of the run")
    assert [job["status"] for job in jobs_of(site, name)] in (["aborted"], ["failed"])


def test_the_trace_does_not_fail_a_container_that_has_no_ps(tmp_path):
    site = nextflow_site(tmp_path)
    site.write("main.nf", ONE_TASK)
    site.write("nextflow.config", container(tmp_path / "image", without=["ps"]))
    site("run", "--run", "r", "--", "nextflow", "run", "main.nf", "--script", "! command -v ps && sleep 0.2")
    (job,) = by_attempt(jobs_of(site, "r")).values()
    assert (job["status"], job["cpu_seconds"], job["read_bytes"]) == ("completed", None, None)
    assert job["work_seconds"] >= 0.2
