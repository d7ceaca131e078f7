"""Failures that are really caused, and graphs that are known."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.engines.conftest import podman  # noqa: F401
from tests.engines.support import IMAGE
from tests.nextflow.support import jobs_of, nextflow_site
from tests.support.slurm import slurm_cluster
from tests.support.tools import DATAPILOT, PROJECT, wait_for

HOG = f"{sys.executable} -c 'import time; held = b\"x\" * (400 << 20); time.sleep(100)'"


def explain(site, run):
    return json.loads(site("explain", run, "--format=json").stdout)


@pytest.mark.parametrize(
    ("script", "reason", "signal"),
    [("exit 3", "exit_code", None), ("kill -SEGV $$", "signal", "SIGSEGV"), ("kill -KILL $$", "signal", "SIGKILL")],
)
def test_a_wrapped_job_has_its_reason_and_the_path_of_its_log(site, explained, script, reason, signal):
    with site.write("job.log", "").open("w") as log:
        site.start("job", "--run=r", "--", "sh", "-c", f"echo secret >&2; {script}", stderr=log).wait()
    found = explained("r")
    first = found["failure"]["first"]
    assert (first["failure_reason"], first["signal"], first["log"]) == (reason, signal, log.name)
    assert "secret" not in json.dumps(found)


def test_the_wrapper_sees_the_kernel_kill_its_job_for_memory(site, explained, podman):  # noqa: F811
    borrowed = {"/usr", "/bin", "/lib", "/lib64", sys.base_prefix, sys.prefix, str(PROJECT)}
    mounts = [*(f"--volume={folder}:{folder}:ro" for folder in borrowed), f"--volume={site.folder}:{site.folder}"]
    container = ["podman", "run", "--rm", "--network=none", "--memory=150m", "--memory-swap=150m", *mounts, IMAGE]
    job = [
        sys.executable,
        "-m",
        "datapilot",
        "job",
        "--run=r",
        f"--data-dir={site.data_dir}",
        "--",
        "/bin/sh",
        "-c",
        HOG,
    ]
    result = subprocess.run([*container, *job], env=podman, capture_output=True, text=True, check=False)
    assert result.returncode == 137, result.stderr
    assert explained("r")["failure"]["first"]["failure_reason"] == "out_of_memory"


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster() as started:
        yield started


def test_a_trial_that_slurm_kills_for_memory_has_failed_for_that_reason(site, cluster):
    definition = {"pipeline": "p", "command": HOG, "grid": {"memory": "300M", "repeats": 1}}
    file = site.write("s.yaml", json.dumps(definition))
    cluster.run(DATAPILOT, "sweep", file, "--sbatch", env=site.environment, cwd=site.folder, check=False)
    ((name, row),) = site.runs().items()
    assert (row["status"], row["jobs"], row["failed_jobs"]) == ("failed", 1, 1)
    first = explain(site, name)["failure"]["first"]
    assert first["failure_reason"] == "out_of_memory"
    assert first["log"] == str(next(site.folder.glob("s.state/*.log")))


SNAKEFILE = """
rule merge:
    input: "s.slow", "s.quick"
    output: "merged"
    shell: "touch {output}"
rule slow:
    input: "s.first"
    output: "s.slow"
    shell: "touch begun; until [ -e s.quick ]; do sleep 0.1; done; sleep 2; touch {output}"
rule quick:
    input: "s.first"
    output: "s.quick"
    shell: "until [ -e begun ]; do sleep 0.1; done; touch {output}"
rule first:
    output: "s.first"
    shell: "touch {output}"
"""


def test_the_chain_of_a_real_snakemake_run_is_its_longest_path(site, explained):
    site.write("Snakefile", SNAKEFILE)
    site("snakemake", "--run=r", "--", "--cores=2", "--scheduler=greedy")
    wall_time = explained("r")["wall_time"]
    assert [link["step"] for link in wall_time["chain"]] == ["first", "slow", "merge"]
    assert sum(wall_time["split"].values()) == pytest.approx(wall_time["wall_seconds"], abs=1e-4)
    assert (wall_time["steps"][0]["step"], wall_time["steps"][0]["state"]) == ("slow", "waiting")


def process(name, script, *declarations):
    return "\n".join((f"process {name} {{", *declarations, "script:", f'"""{script} """', "}\n"))


def until(name):
    return f"until [ -e {name} ]; do sleep 0.1; done"


PASSING, IGNORED = ("input: val x", "output: val x"), "errorStrategy 'ignore'"
PIPELINE = (
    process("FIRST", "true", "output: val 1")
    + process("QUICK", f"cd $launchDir; {until('slow')}", *PASSING)
    # On a busy machine too, the others end while this one runs.
    + process("SLOW", f"cd $launchDir; touch slow; {until('late')}; {until('crash')}; sleep 4", *PASSING)
    + process("LAST", "exit 4", "input:", "val a", "val b")
    + process("LATE", "touch $launchDir/late; sleep 60", "time '1s'", IGNORED, "input: val x")
    + process("CRASH", r"touch $launchDir/crash; kill -SEGV \$\$", IGNORED, "input: val x")
    + "workflow { x = FIRST(); y = QUICK(x); LATE(y); CRASH(y); LAST(y, SLOW(x)) }"
)


def reasons_by_step(site):
    return {job["step"]: job["failure_reason"] for job in jobs_of(site, "r") if job["status"] != "completed"}


def test_a_real_nextflow_run_has_its_reasons_its_log_and_its_chain(tmp_path):
    site = nextflow_site(tmp_path)
    site.write("main.nf", PIPELINE)
    site.write("nextflow.config", "executor.cpus = 8\n")
    site("run", "--run=r", "--", "nextflow", "run", "main.nf", check=False)
    assert reasons_by_step(site) == {"LATE": "time_limit", "CRASH": "signal", "LAST": "exit_code"}
    found = explain(site, "r")
    first = found["failure"]["first"]
    assert (first["step"], first["exit_code"], found["failure"]["ignored_jobs"]) == ("LAST", 4, 2)
    assert "exit 4" in Path(first["log"]).with_name(".command.sh").read_text()
    assert [link["step"] for link in found["wall_time"]["chain"]] == ["FIRST", "SLOW", "LAST"]


ON_SLURM = (
    process("GREEDY", HOG, "memory '100 MB'")
    + process("LATE", "touch $launchDir/late; sleep 200", "time '10m'")
    + process("CANCELLED", "touch $launchDir/cancelled; sleep 200")
    + "workflow { GREEDY(); LATE(); CANCELLED() }"
)


def test_nextflows_tasks_on_slurm_have_slurms_reasons(tmp_path, cluster):
    site = nextflow_site(tmp_path)
    site.write("main.nf", ON_SLURM)
    settings = "process.executor = 'slurm'\nprocess.errorStrategy = 'ignore'\n"
    polling = "executor { pollInterval = '1s'; queueStatInterval = '1s'; exitReadTimeout = '2s' }\n"
    site.write("nextflow.config", settings + polling)
    launch = (DATAPILOT, "run", "--run=r", "--", "nextflow", "run", "main.nf")
    with cluster.running(*launch, env=site.environment, cwd=site.folder) as run:
        wait_for(lambda: (tmp_path / "late").exists() and (tmp_path / "cancelled").exists(), "the tasks", 150)
        cluster.run("scancel", "--name=nf-CANCELLED")
        late = cluster.run("squeue", "--noheader", "--name=nf-LATE", "--format=%i").strip()
        cluster.run("scontrol", "update", f"JobId={late}", "EndTime=now+40")
        wait_for(lambda: not run.is_running(), "Nextflow's end", 150)
    assert reasons_by_step(site) == {"GREEDY": "out_of_memory", "LATE": "time_limit", "CANCELLED": "cancelled"}
