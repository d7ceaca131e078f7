"""Slurm jobs on one node that want the same folder, on a real cluster."""

import json
import os

import pytest

from tests.mounts.support import FAILS_FAST, MB, WITHOUT_ROOT, caches, until
from tests.support.rclone import daemons_of, use_release, webdav
from tests.support.slurm import slurm_cluster
from tests.support.tools import tool, wait_for


@pytest.fixture(scope="module")
def cluster():
    with slurm_cluster() as started:
        yield started


@pytest.fixture
def remote(site, cluster):
    use_release(site, "rclone-current")
    with webdav(site, prefix=cluster.command()) as served:
        yield served


def end_as_a_cgroup_does(site, cluster, job):
    """The tests' cluster finds a job's processes by their parents, and would miss a daemon."""
    for daemon in daemons_of(site):
        if daemon.environ().get("SLURM_JOB_ID") == job:
            daemon.kill()
    cluster.run("scancel", job)
    cluster.wait(job)


def test_a_mount_made_by_hand_is_not_shared_with_a_job_that_may_end_first(site, cluster, remote):
    options = {"env": site.environment, "cwd": site.folder}
    mount = "datapilot rclone mount store: mnt"
    first = cluster.submit(f"{mount}; touch first; sleep 300", **options)
    wait_for((site.folder / "first").exists)
    script = f"set -e; {mount}; {until('go')}; echo precious > mnt/result; datapilot rclone drain mnt"
    second = cluster.submit(script, "--output=second.log", **options)
    wait_for(lambda: "mounted" in (site.folder / "second.log").read_text())
    end_as_a_cgroup_does(site, cluster, first)
    site.write("go", "")
    cluster.wait(second)
    assert cluster.states(second) == ["COMPLETED"], (site.folder / "second.log").read_text()
    assert (remote.folder / "result").read_text() == "precious\n"
    assert f"mounted by job {first}" in (site.folder / "second.log").read_text()
    wait_for(lambda: not daemons_of(site), "the mount to end with its job")


@pytest.mark.parametrize("user", ["", WITHOUT_ROOT], ids=["root", "without root"])
def test_jobs_run_side_by_side_and_neither_needs_the_other(site, cluster, remote, user):
    options = {"env": site.environment | {"DATAPILOT_MOUNT": f"store:={site.folder}/mnt"}, "cwd": site.folder}
    half, job = f"head -c {5 * MB} /dev/zero", f"{user} datapilot job --run r --name $SLURM_JOB_NAME -- sh -ec"
    first = cluster.submit(f"{job} 'touch first; sleep 300'", "--job-name=first", **options)
    wait_for((site.folder / "first").exists)
    script = f"({half}; touch second; {until('go')}; {half}) > mnt/result; id -u; grep CapEff /proc/self/status"
    second = cluster.submit(f"{job} '{script}'", "--job-name=second", "--output=second.log", **options)
    wait_for((site.folder / "second").exists)
    assert len({daemon.cmdline()[daemon.cmdline().index("--cache-dir") + 1] for daemon in daemons_of(site)}) == 2

    end_as_a_cgroup_does(site, cluster, first)
    site.write("go", "")
    cluster.wait(second)
    log = (site.folder / "second.log").read_text()
    assert cluster.states(second) == ["COMPLETED"], log
    assert (remote.folder / "result").stat().st_size == 10 * MB
    if user:
        assert log.split()[:3] == ["1000", "CapEff:", "0" * 16]
    assert site.show("r")["rclone_transferred_bytes"] == 10 * MB
    assert str(site.folder) not in cluster.run("cat", "/proc/self/mountinfo")


def test_without_user_namespaces_a_job_waits_for_its_turn(site, cluster, remote):
    variables = {"DATAPILOT_MOUNT": f"store:={site.folder}/mnt", "DATAPILOT_PRIVATE_MOUNTS": "no"}
    options = {"env": site.environment | variables, "cwd": site.folder}
    first = cluster.submit(f"datapilot job -- sh -ec 'touch first; {until('go')}; echo 1 > mnt/a'", **options)
    wait_for((site.folder / "first").exists)
    second = cluster.submit("datapilot job -- cp mnt/a mnt/b", "--output=second.log", **options)
    wait_for(lambda: f"mounted by job {first}" in (site.folder / "second.log").read_text())
    site.write("go", "")
    cluster.wait(first, second)
    assert (cluster.states(first, second), (remote.folder / "b").read_text()) == (["COMPLETED"] * 2, "1\n")


def test_plain_scripts_and_steps_get_the_mount_with_no_hook(site, cluster, remote):
    site.write(
        "align.sh",
        """#!/bin/bash
        #SBATCH --comment=kept
        set -e
        cat mnt/input > "mnt/$1"
        srun -n 1 --quiet sh -c 'cat "mnt/$0" > mnt/step' "$1"
        echo "$SLURM_JOB_NAME $(squeue -h -j $SLURM_JOB_ID -o %k)" > mnt/name
        """.replace("        ", ""),
    )
    script = f"""
        head -c {MB} /dev/urandom > mnt/input
        sbatch -p main --wait align.sh 'my copy' & script=$!
        printf '#!/bin/sh\\ncp mnt/input mnt/piped' | sbatch -W & piped=$!
        wait $script; wait $piped; cmp mnt/input mnt/step
    """
    run = ("datapilot", "run", "--run", "r", "--mount", "store:=mnt", "--", "bash", "-ec", script)
    cluster.run(*run, env=site.environment, cwd=site.folder)

    written = {path.name: path.read_bytes() for path in remote.folder.iterdir()}
    assert written.pop("name") == b"align.sh kept\n"
    assert written == dict.fromkeys(("input", "my copy", "step", "piped"), written["input"])
    assert (os.listdir(site.folder / "mnt"), caches(site)) == ([], [])
    assert [path.read_text() for path in site.folder.glob("slurm-*.out")] == ["", ""]
    shown = json.loads(cluster.run("datapilot", "runs", "show", "r", "--format=json", env=site.environment))
    assert (len(shown["daemons"]), shown["caveats"]) == (4, "")


def test_a_failed_upload_fails_a_plain_script(site, cluster):
    use_release(site, "rclone-current")
    site.environment |= FAILS_FAST
    submit = ("sbatch", "--wait", "--export=ALL", "-o", "log", "--wrap", "echo x > mnt/result")
    with webdav(site, prefix=cluster.command(), flags=["--read-only"]):
        run = ("datapilot", "run", "--run", "r", "--mount", "store:=mnt", "--", *submit)
        cluster.run(*run, env=site.environment, cwd=site.folder, check=False)
    assert site.runs()["r"]["status"] == "failed"
    assert "did not reach the remote" in (site.folder / "log").read_text()


def test_a_failed_upload_fails_a_nextflow_task_with_its_cause(site, cluster):
    use_release(site, "rclone-current")
    site.environment |= FAILS_FAST | {"NXF_HOME": str(site.folder / "nextflow")}
    site.write("nextflow.config", "process.executor = 'slurm'\nexecutor.pollInterval = '200ms'")
    site.write("main.nf", f"process A {{\n'echo x > {site.folder}/mnt/result'\n}}\nworkflow {{ A() }}")
    with webdav(site, prefix=cluster.command(), flags=["--read-only"]):
        run = ("datapilot", "run", "--run", "r", "--mount", "store:=mnt", "--", tool("nextflow"), "run", "main.nf")
        said = cluster.run(*run, env=site.environment, cwd=site.folder, check=False)
    assert "did not reach the remote" in said
    assert "404 Not Found" in said
    assert [site.runs()["r"][key] for key in ("status", "failed_jobs")] == ["failed", 1]
