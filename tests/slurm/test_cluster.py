"""The agent, the wrapper and sacct on a real cluster. All jobs run at once, and the tests read what was recorded."""

import csv
import json
import os
import shutil
import socket
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace

import pytest

from datapilot.identity.failures import reason_of
from tests.slurm.listings import stored
from tests.support.site import Site
from tests.support.slurm import ORDINARY_USER, slurm_cluster
from tests.support.tools import DATAPILOT, PROJECT, require, wait_for

MIB = 2**20
SYSTEM_PYTHON = "/usr/bin/python3"
# A job stays until the agent has surely seen it, however loaded the machine is.
HOLD = "until [ -e go ]; do sleep 0.5; done"
WRITE = "dd if=/dev/zero of=/dev/null bs=1M status=none count="
BURN = """import time
held = b"x" * (100 << 20)
while time.process_time() < 1: pass
"""
SCRIPTS = {
    "children": f"{WRITE}300; {WRITE}200; {HOLD}",
    "steps": f"srun sh -c '{WRITE}400; sleep 5'; srun sh -c '{WRITE}100; {HOLD}'",
    "busy": f"{SYSTEM_PYTHON} -c '{BURN}time.sleep(4)'; {HOLD}",
    "exit": "sleep 2; exit 3",
    "cancelled": "sleep 300",
    "timeout": "sleep 300",
    "greedy": f"{SYSTEM_PYTHON} -c '{BURN}time.sleep(300)'",
    "requeued": '[ -n "$SLURM_RESTART_COUNT" ] || sleep 300; sleep 2',
    "wrapped": f"datapilot job --step a -- {WRITE}10; datapilot job --step b -- {WRITE}20; "
    "srun --ntasks=2 datapilot job --step c -- true",
    "nested": f"datapilot job --step outer -- sh -c '{WRITE}1; datapilot job --step inner -- {WRITE}2; "
    f"srun datapilot job --step sent -- {WRITE}4; true'",
    # No agent writes to the second wrapper's ledger.
    "killed": "for ledger in data unwatched/data; do datapilot job --data-dir $ledger -- sleep 300 & "
    "echo $! >> wrappers; done; sleep 300",
    "array": "datapilot job -- true; datapilot job -- true",
}
FLAGS = {"greedy": ["--mem=40"], "wrapped": ["--ntasks=2", "--begin=now+3"], "array": ["--array=1-2", "--begin=now+3"]}


def as_ordinary_user(cluster):
    """The checkout and its Python may be closed to that user, so the cluster's node gets a view of them."""
    require(os.path.exists(SYSTEM_PYTHON), "the system's python3")
    views = {
        PROJECT / "exporter": cluster.folder / "source",
        sysconfig.get_path("purelib"): cluster.folder / "packages",
    }
    for origin, view in views.items():
        view.mkdir()
        cluster.run("mount", "--bind", origin, view)
    site = Site(cluster.folder / "work/user")
    shutil.chown(site.folder, ORDINARY_USER)
    site.environment["PYTHONPATH"] = os.pathsep.join(map(str, views.values()))
    return site


def as_a_current_release(cluster, folder):
    """A site whose Slurm commands answer as 23.02 and later do, and the words that put them first on the PATH."""
    site = Site(folder)
    source = Path(__file__).with_name("current_release.py").read_text()
    for name in ("squeue", "scontrol"):
        site.write(f"bin/{name}", f"#!{sys.executable} -IS\n{source}").chmod(0o755)
    # As a step leaves it when its slurmstepd is killed.
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(cluster.folder / "spool/n1_999999.0"))
    return site, ("env", f"REAL={cluster.folder}/tools/bin", f"PATH={site.folder}/bin")


def interfere(cluster, site, ids, *also_watching):
    def is_watched(name):
        return all(name in stored(place.folder) for place in (site, *also_watching))

    def wrapped_statuses():
        ledgers = (stored(site.folder), stored(site.folder / "unwatched"))
        return [job.status for runs in ledgers for held in runs.values() for job in held if job.step == "sleep"]

    wait_for(lambda: all(map(is_watched, ("cancelled", "timeout", "requeued"))), "the agent to see the jobs")
    cluster.run("scontrol", "update", f"JobId={ids['timeout']}", "EndTime=now+1")
    cluster.run("scancel", ids["cancelled"])
    cluster.run("scontrol", "requeue", ids["requeued"])
    wait_for(lambda: cluster.states(ids["requeued"]) == ["PENDING"], "the requeue")
    wait_for(lambda: wrapped_statuses() == ["running"] * 2, "the wrapped commands")
    cluster.run("sh", "-c", "kill -KILL $(cat wrappers)", cwd=site.folder)
    wait_for(lambda: wrapped_statuses() == ["lost"] * 2, "the wrappers' companions to notice")
    cluster.run("scancel", ids["killed"])
    # A requeued job would otherwise wait for two minutes. Started in the second of its requeue, it is refused.
    cluster.run("scontrol", "update", f"JobId={ids['requeued']}", "StartTime=now+3")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    site, folder = Site(tmp_path_factory.mktemp("root")), tmp_path_factory.mktemp("listings")
    with slurm_cluster() as cluster:
        user = as_ordinary_user(cluster)
        current, in_current = as_a_current_release(cluster, tmp_path_factory.mktemp("current"))
        here = {"env": site.environment, "cwd": site.folder}
        theirs = {"env": user.environment, "cwd": user.folder, "user": ORDINARY_USER}
        log = site.folder / "agents.log"
        with (
            log.open("a") as stderr,
            cluster.running(DATAPILOT, "agent", "--compute=cluster", "--storage=nfs", stderr=stderr, **here),
            cluster.running(SYSTEM_PYTHON, "-m", "datapilot", "agent", stderr=stderr, **theirs),
            cluster.running(*in_current, DATAPILOT, "agent", stderr=stderr, env=current.environment),
        ):
            wait_for(lambda: log.read_text().count("Watching") == 3, "the agents")
            ids = {
                name: cluster.submit(
                    script,
                    f"--job-name={name}|x",
                    f'--comment=run={name} storage="a disk"',
                    *FLAGS.get(name, ()),
                    **here,
                )
                for name, script in SCRIPTS.items()
            }
            ids["theirs"] = cluster.submit(f"{WRITE}50; {HOLD}", "--job-name=theirs", **theirs)
            example = cluster.command("sh", PROJECT / "examples/slurm/pipeline.sh", "trial-1", cwd=site.folder)
            with subprocess.Popen(example, env=cluster.environment(site.environment)) as pipeline:
                interfere(cluster, site, ids, current)
            assert pipeline.returncode == 0
            for place in (site, user):
                place.write("go", "")
            cluster.wait(*ids.values())
        listed = f"--jobs={','.join(ids.values())}"
        (folder / "jobs.psv").write_text(cluster.sacct(*ids.values()))
        (folder / "jobs.json").write_text(cluster.run("sacct", "--json", "--duplicates", listed))
        (folder / "columns.txt").write_text(cluster.run("sacct", "--duplicates", listed))
        raw = "env", "SLURM_TIME_FORMAT=%s", "sacct", "-nPXD", "--format=JobID,Submit,Start,End", listed
        times = {row[0]: list(map(int, row[1:])) for row in (line.split("|") for line in cluster.run(*raw).split())}
        usage = cluster.run("sacct", "-P", "--noconvert", "-o", "TotalCPU,CPUTimeRAW,ReqMem,MaxRSS", "-j", ids["busy"])
        yield SimpleNamespace(
            seff=dict(zip(("job", "batch"), csv.DictReader(usage.splitlines(), delimiter="|"), strict=True)),
            current=current,
            log=log.read_text(),
            site=site,
            user=stored(user.folder),
            live=stored(site.folder),
            ids=ids,
            folder=folder,
            times=times,
        )


def test_the_io_of_children_and_steps_that_have_ended_stays_in_the_total(seen):
    for name in ("children", "steps"):
        (job,) = seen.live[name]
        assert job.status == "completed"
        assert job.measures["read_bytes"] == pytest.approx(500 * MIB, rel=0.01)
        assert job.measures["written_bytes"] == pytest.approx(500 * MIB, rel=0.001)
        for column in (1, 4, 5):
            series = [point[column] for point in job.timeline]
            assert series == sorted(series)


def test_cpu_and_memory_are_sampled_over_time(seen):
    (job,) = seen.live["busy"]
    figures = job.measures
    assert 1 <= figures["cpu_seconds"] < 1.6
    assert 100 * MIB < figures["peak_resident_memory_bytes"] < 125 * MIB
    assert MIB < figures["average_resident_memory_bytes"] < figures["peak_resident_memory_bytes"]
    assert figures["average_resident_memory_bytes"] < figures["average_virtual_memory_bytes"]
    assert 0 < figures["peak_cpu_cores"] < 1.5
    assert max(point[2] for point in job.timeline) > 100 * MIB > 10 * job.timeline[-1][2]
    assert (job.submitted_at, job.started_at, job.ended_at) == tuple(seen.times[seen.ids["busy"]])


def test_the_comment_gives_labels_and_the_agents_own_fill_in_the_rest(seen):
    runs = seen.site.runs()
    assert (runs["busy"]["compute"], runs["busy"]["storage"]) == ("cluster", "a disk")
    unnamed = runs[f"slurm-{seen.ids['theirs']}"]
    assert (unnamed["pipeline"], unnamed["storage"]) == ("theirs", "nfs")


def test_an_ordinary_user_measures_their_own_jobs_and_no_others(seen):
    ((name, (job,)),) = seen.user.items()
    assert name == f"slurm-{seen.ids['theirs']}"
    assert job.measures["written_bytes"] == pytest.approx(50 * MIB, rel=0.001)


OUTCOMES = {
    "exit": [("failed", "FAILED", 1)],
    "cancelled": [("aborted", "CANCELLED", 1)],
    "timeout": [("failed", "TIMEOUT", 1)],
    "greedy": [("failed", "FAILED", 1)],
    "requeued": [("failed", "REQUEUED", 1), ("completed", "COMPLETED", 2)],
}


def outcomes(runs):
    return {name: [(j.status, j.details["slurm"]["state"], j.attempt) for j in runs[name]] for name in OUTCOMES}


def test_the_agent_tells_how_each_job_ended(seen):
    assert outcomes(seen.live) == OUTCOMES
    assert [seen.live[name][0].exit_code for name in ("exit", "greedy")] == [3, 137]
    assert seen.site.runs()["requeued"]["status"] == "succeeded"


@pytest.mark.parametrize("source", ["agent", "jobs.psv"])
def test_each_way_to_fail_has_its_reason(seen, bench, source):
    if source != "agent":
        bench("import", seen.folder / source)
    runs = seen.live if source == "agent" else stored(bench.folder)
    reasons = [reason_of(runs[name][0]) for name in ("exit", "cancelled", "timeout", "greedy")]
    # The agent's own samples can miss the peak for which Slurm killed the job.
    assert reasons[:3] == ["exit_code", "cancelled", "time_limit"]
    assert reasons[3] == "out_of_memory" or (source, reasons[3]) == ("agent", "signal")


def test_the_efficiencies_are_those_of_seffs_formula(seen, bench):
    bench("import", seen.folder / "jobs.psv")
    minutes, seconds = map(float, seen.seff["job"]["TotalCPU"].split(":"))
    run = bench.runs()["busy"]
    assert run["cpu_efficiency"] == pytest.approx((60 * minutes + seconds) / int(seen.seff["job"]["CPUTimeRAW"]), 1e-3)
    requested = int(seen.seff["job"]["ReqMem"].removesuffix("M")) * MIB
    assert run["memory_efficiency"] == pytest.approx(int(seen.seff["batch"]["MaxRSS"]) / requested, 1e-3)


def test_the_agent_sees_the_same_in_the_spelling_of_current_releases(seen):
    runs = stored(seen.current.folder)
    assert outcomes(runs) == OUTCOMES
    assert [runs[name][0].exit_code for name in ("exit", "greedy")] == [3, 137]
    for name in ("children", "steps"):
        assert runs[name][0].measures["written_bytes"] == pytest.approx(500 * MIB, rel=0.001)
    assert "cannot read" not in seen.log
    questions = (seen.current.folder / "bin/squeue.log").read_text().splitlines()
    assert all("--jobs=" in question or "--nodelist=n1" in question for question in questions)


def test_a_wrapped_and_watched_job_counts_once_and_waits_once(seen):
    commands = seen.live["wrapped"]
    assert [job.step for job in commands] == ["a", "b", "c", "c"]
    assert sum(job.measures["written_bytes"] for job in commands) == 30 * MIB
    submitted, started, _ = seen.times[seen.ids["wrapped"]]
    assert started - submitted >= 2
    assert [job.measures["pending_seconds"] for job in commands] == [started - submitted, 0, 0, 0]
    assert f"slurm-{seen.ids['wrapped']}" not in seen.live


def test_a_job_inside_a_job_counts_once_whether_or_not_srun_starts_it(seen):
    written = {job.step: round(job.measures["written_bytes"] / MIB) for job in seen.live["nested"]}
    assert written == {"outer": 1, "inner": 2, "sent": 4}


def test_each_task_of_an_array_waits_once(seen):
    for task in (f"{seen.ids['array']}_{number}" for number in (1, 2)):
        submitted, started, _ = seen.times[task]
        commands = [job for job in seen.live["array"] if job.details["slurm"]["array_task"] == task]
        assert [job.measures["pending_seconds"] for job in commands] == [started - submitted, 0]


@pytest.mark.parametrize("listing", ["jobs.psv", "jobs.json"])
def test_sacct_alone_gives_the_same_outcomes(seen, bench, listing):
    bench("import", seen.folder / listing)
    runs = stored(bench.folder)
    assert outcomes(runs) == OUTCOMES
    assert len(runs["array"]) == 2
    assert runs["steps"][0].measures["written_bytes"] == pytest.approx(500 * MIB, rel=0.01)
    assert 1 <= runs["busy"][0].measures["cpu_seconds"] < 1.6


def test_importing_sacct_adds_no_job_to_those_that_were_watched(seen):
    seen.site("import", *sorted(seen.folder.iterdir()))
    after = stored(seen.site.folder)
    assert {run: [job.id for job in held] for run, held in after.items()} == {
        run: [job.id for job in held] for run, held in seen.live.items()
    }
    assert outcomes(after) == OUTCOMES
    assert after["busy"][0].timeline == seen.live["busy"][0].timeline
    again = json.loads(seen.site("import", seen.folder / "jobs.psv", "--format", "json").stdout)
    assert {run["change"] for run in again} == {"unchanged"}


def test_slurms_state_corrects_a_job_whose_wrapper_was_killed(seen):
    unwatched = seen.site.folder / "unwatched"
    assert [job.status for job in stored(unwatched)[f"slurm-{seen.ids['killed']}"]] == ["lost"]
    seen.site("import", seen.folder / "jobs.json", "--data-dir", unwatched / "data")
    for (job,) in (seen.live["killed"], stored(unwatched)["killed"]):
        assert (job.step, job.status, job.details["slurm"]["state"]) == ("sleep", "aborted", "CANCELLED")


def test_the_example_is_one_run_of_three_jobs(seen):
    run = seen.site.runs()["trial-1"]
    assert (run["status"], run["jobs"], run["pipeline"]) == ("succeeded", 3, "example")
    assert run["written_bytes"] == pytest.approx(64 * MIB, rel=0.01)


def test_the_agent_says_why_it_cannot_start(site):
    result = site("agent", env={"PATH": str(site.folder)}, check=False)
    assert result.returncode == 1
    assert "cannot run scontrol" in result.stderr
