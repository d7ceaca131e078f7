"""`datapilot run --mount` on one host."""

import json
import os
import signal
import subprocess
from datetime import datetime

import pytest

from datapilot.probe.rclone.submitting import switches_in
from tests.mounts.support import FAILS_FAST, MB, caches, until, with_each_release
from tests.support.rclone import daemons_of, mounted_under, use_release, webdav
from tests.support.site import Site
from tests.support.tools import tool, wait_for

RUN = ("run", "--run", "r", "--mount", "store:=mnt", "--")


@with_each_release
def test_a_jobs_results_are_on_the_remotes_when_it_ends(site, remote):
    for name in ("in", "year=2020"):
        (remote.folder / name).mkdir()
    (remote.folder / "in/reads").write_bytes(reads := os.urandom(3 * MB))
    script = f"datapilot job -- cp a/reads 'b c/copy'; cmp {remote.folder}/in/reads {remote.folder}/year=2020/copy"
    site("run", "--run", "r", "--", "sh", "-ec", script, env={"DATAPILOT_MOUNT": "store:in=a\nstore:year=2020=b c"})

    assert (remote.folder / "year=2020/copy").read_bytes() == reads
    assert (mounted_under(site.folder), daemons_of(site), caches(site)) == ([], [], [])
    run = site.show("r")
    assert (run["rclone_transferred_bytes"], run["caveats"], len(run["daemons"])) == (6 * MB, "", 2)
    assert run["read_bytes"] == pytest.approx(3 * MB, rel=0.05)


def test_a_job_does_not_wait_for_a_file_that_another_is_still_writing(site, remote):
    script = f"""
        datapilot job -- sh -ec '(echo 1; touch begun; {until("go")}; echo 2) > mnt/slow' &
        {until("begun")}; datapilot job -- sh -c 'echo 3 > mnt/quick'; ls {remote.folder}; touch go; wait
    """
    assert site(*RUN, "sh", "-ec", script).stdout == "quick\n"
    assert (remote.folder / "slow").read_text() == "1\n2\n"


@pytest.mark.parametrize("release", ["rclone", "rclone-current"])
def test_a_refused_upload_fails_the_job_and_the_run_and_the_data_is_kept(site, release):
    use_release(site, release)
    with webdav(site, flags=["--read-only"]):
        script = "datapilot job -- sh -c 'echo precious > mnt/result'; echo $?"
        result = site(*RUN, "sh", "-c", script, env=FAILS_FAST | {"DATAPILOT_DRAIN_TIMEOUT": "3"}, check=False)
    assert (result.stdout, result.returncode) == ("1\n", 1)
    assert f"1 file on {site.folder}/mnt did not reach the remote: " in result.stderr
    assert "404 Not Found" in result.stderr
    assert site.runs()["r"]["status"] == "failed"
    assert site.metrics().one("datapilot_run_jobs", status="failed") == 1
    assert [path.read_text() for path in caches(site)[0].glob("vfs/*/result")] == ["precious\n"]


def test_a_slow_upload_is_waited_for_and_is_part_of_wall_time(site, remote):
    script = f"head -c {2 * MB} /dev/zero > mnt/out; date +%s.%N"
    variables = {"RCLONE_BWLIMIT_FILE": "300k", "DATAPILOT_DRAIN_TIMEOUT": "3"}
    command_ended_at = float(site(*RUN, "sh", "-c", script, env=variables).stdout)

    assert (remote.folder / "out").stat().st_size == 2 * MB
    run = site.show("r")
    upload_seconds = site.metrics().one("datapilot_run_upload_seconds")
    assert upload_seconds == run["upload_seconds"]
    assert upload_seconds > 2 * MB / (300 * 1024) - 1
    assert run["wall_seconds"] - upload_seconds == pytest.approx(
        command_ended_at - datetime.fromisoformat(run["started_at"]).timestamp(), abs=1
    )

    exported = site.write("runs.csv", site("export").stdout)
    (elsewhere := Site(site.folder / "elsewhere"))("import", exported)
    assert elsewhere.show("r")["upload_seconds"] == upload_seconds


def test_a_jobs_wait_is_its_setup_and_includes_empty_files(site, remote):
    script = f"datapilot job -- sh -c 'head -c {MB} /dev/zero > mnt/out; : > mnt/done'; ls {remote.folder}"
    result = site(*RUN, "sh", "-c", script, env={"RCLONE_BWLIMIT_FILE": "300k", "RCLONE_VFS_WRITE_BACK": "1h"})
    assert result.stdout.split() == ["done", "out"]
    assert site.show("r")["setup_seconds"] > MB / (300 * 1024) - 1 > site.show("r")["work_seconds"]


def test_an_upload_that_makes_no_progress_fails_the_run(site, remote):
    script = f"echo x > mnt/result; kill -STOP {remote.server.pid}"
    result = site(*RUN, "sh", "-c", script, env={"DATAPILOT_DRAIN_TIMEOUT": "2"}, check=False)
    assert (result.returncode, "nothing was sent for 2 s" in result.stderr) == (1, True)
    remote.server.send_signal(signal.SIGCONT)
    wait_for(lambda: not mounted_under(site.folder), "the keeper to end the mount")
    assert (remote.folder / "result").read_text() == "x\n"


def test_the_wait_is_zero_with_nothing_to_upload_and_unknown_with_no_mount(site, remote):
    site(*RUN, "true")
    site("run", "--run", "bare", "--", "true")
    assert {s.labels["run"]: s.value for s in site.metrics().where("datapilot_run_upload_seconds")} == {"r": 0}


def test_a_daemon_that_dies_fails_the_run(site, remote):
    script = f"echo x > mnt/result; touch begun; {until('go')}"
    run = site.start(*RUN, "sh", "-c", script, env={"RCLONE_VFS_WRITE_BACK": "1h"}, stderr=subprocess.PIPE, text=True)
    wait_for((site.folder / "begun").exists)
    (daemon,) = daemons_of(site)
    daemon.kill()
    daemon.wait()
    site.write("go", "")
    assert "1 file not uploaded" in run.communicate()[1]
    assert (run.returncode, mounted_under(site.folder)) == (1, [])


def test_a_killed_run_takes_no_mount_from_its_pipeline(site, remote):
    run = site.start(*RUN, "sh", "-c", f"touch begun; {until('go')}; sleep 1.5; echo x > mnt/late")
    wait_for((site.folder / "begun").exists)
    wait_for(lambda: len(list((site.folder / "node").rglob("*.holder"))) == 2)
    run.send_signal(signal.SIGKILL)
    run.wait()
    site.write("go", "")
    wait_for((remote.folder / "late").exists)
    wait_for(lambda: not mounted_under(site.folder))


@pytest.mark.parametrize(
    ("mounts", "message"),
    [
        (["store:"], "takes REMOTE=DIR"),
        ([":webdav,pass=s3cret:"], "takes REMOTE=DIR"),
        (["store:a=mnt", "store:b=./mnt/"], "two remotes"),
        (["store:a=mnt", "store:b=mnt/b"], "inside"),
        (["unknown:=mnt"], "cannot mount"),
    ],
)
def test_without_its_mounts_the_command_does_not_start(site, remote, mounts, message):
    result = site("run", *(f"--mount={text}" for text in mounts), "--", "touch", "started", check=False)
    assert (result.returncode, (site.folder / "started").exists(), mounted_under(site.folder)) == (1, False, [])
    assert message in result.stderr
    assert "s3cret" not in result.stderr


def test_a_job_that_cannot_mount_fails_without_starting(site, remote):
    failed = site("job", "--run", "r", "--", "touch", "started", env={"DATAPILOT_MOUNT": "unknown:=mnt"}, check=False)
    assert (failed.returncode, (site.folder / "started").exists(), site.runs()["r"]["status"]) == (1, False, "failed")


def test_a_hook_holds_no_secret(site, remote):
    with_token = f":webdav,url='{site.environment['RCLONE_CONFIG_STORE_URL']}',bearer_token=s3cret:"
    hook = site("run", "--mount", f"{with_token}=mnt", "--", "printenv", "DATAPILOT_HOOK").stdout
    assert ("rclone hook" in hook, "s3cret" in hook) == (True, False)


def test_snakemake_and_cwl_jobs_have_the_mount(site, remote):
    tool("snakemake")
    site.write("Snakefile", "rule a:\n  output: 'mnt/a'\n  shell: 'echo a > {output}'\n")
    site("snakemake", "--run", "s", "--mount", "store:=mnt", "--", "--cores", "1")
    step = {"cwlVersion": "v1.2", "class": "CommandLineTool", "inputs": [], "outputs": []}
    site.write("b.cwl", json.dumps(step | {"baseCommand": ["cp", f"{site.folder}/mnt/a", f"{site.folder}/mnt/b"]}))
    site("cwl", "--run", "c", "--mount", "store:=mnt", "--", "b.cwl")
    assert (remote.folder / "b").read_text() == "a\n"
    # Only a job that held the mount itself, and waited for its uploads, has a Setup time.
    assert [run["setup_seconds"] > 0 for run in site.runs().values()] == [True, True]


def test_slurms_help_tells_which_options_take_a_word():
    text = """
  -n, --ntasks=ntasks         number of tasks to run
      --exclusive[=user]      allocate nodes in exclusive mode when
                              --cpus is given
  -W, --wait                  wait for completion of submitted job
      --wrap[=command string] wrap command string in a sh script and submit
"""
    assert switches_in(text) == {"--exclusive", "-W", "--wait", "--test-only"}
