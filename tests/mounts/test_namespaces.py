"""A batch job's own mount namespace, made without root."""

import os
import subprocess
import sys

from tests.mounts.support import WITHOUT_ROOT, caches, until
from tests.support.rclone import daemons_of
from tests.support.tools import require, tool, wait_for


def as_batch_job(site, script):
    require(subprocess.run(["unshare", "--user", "true"], check=False).returncode == 0, "user namespaces")
    variables = {"SLURM_JOB_ID": "7", "DATAPILOT_MOUNT": f"store:={site.folder}/mnt", "HOME": str(site.folder)}
    options = {"cwd": site.folder, "capture_output": True, "text": True, "timeout": 200}
    return subprocess.run(["sh", "-ec", script], env=site.environment | variables, check=False, **options)


def test_apptainer_reads_and_writes_through_it(site, remote):
    tool("apptainer")
    for name in ("usr", "etc", "tmp", "proc", "sys", "dev", "data"):
        (site.folder / "image" / name).mkdir(parents=True)
    for name in ("bin", "sbin", "lib", "lib64"):
        (site.folder / "image" / name).symlink_to(f"usr/{name}")
    (remote.folder / "input").write_text("reads")
    container = "apptainer --silent exec --userns --no-home -B /usr -B mnt:/data image"
    result = as_batch_job(site, f"{WITHOUT_ROOT} datapilot job -- {container} cp /data/input /data/output")
    assert result.returncode == 0, result.stderr
    assert (remote.folder / "output").read_text() == "reads"


def test_what_is_written_after_the_mount_has_gone_is_refused(site, remote):
    script = "fusermount3 -u mnt; sleep 1; echo lost > mnt/result"
    result = as_batch_job(site, f"{WITHOUT_ROOT} datapilot job -- sh -ec '{script}'")
    assert "Read-only file system" in result.stderr
    assert "ended early" in result.stderr
    assert list((site.folder / "mnt").iterdir()) == []


def test_where_user_namespaces_are_off_the_process_is_left_as_it_was(site):
    probe = site.write(
        "probe.py",
        "import os\nfrom datapilot.probe.rclone.namespaces import make_private\n"
        "before = os.readlink('/proc/self/ns/user')\n"
        "print(make_private(['.']), before == os.readlink('/proc/self/ns/user'))",
    )
    # The limit holds only inside the test's own user namespace, and leaves room for one of the two that are needed.
    limited = f"echo 2 > /proc/sys/user/max_user_namespaces; {WITHOUT_ROOT} {sys.executable} {probe}"
    result = as_batch_job(site, f"unshare --user --map-root-user sh -ec '{limited}'")
    assert result.stdout == "False True\n", result.stderr


def test_the_run_tells_what_a_killed_job_left_and_the_next_mount_sends_it(site, remote):
    script = f"echo precious > mnt/result; touch begun; {until('go')}"
    job = ("env", "SLURM_JOB_ID=7", "RCLONE_VFS_WRITE_BACK=1h", *WITHOUT_ROOT.split(), "datapilot", "job", "--")
    run = site.start("run", "--mount", "store:=mnt", "--", *job, "sh", "-c", script, stderr=subprocess.PIPE, text=True)
    wait_for((site.folder / "begun").exists)
    (daemon,) = [found for found in daemons_of(site) if "SLURM_JOB_ID" in found.environ()]
    daemon.kill()
    daemon.wait()
    site.write("go", "")
    assert f"a job on {os.uname().nodename} has not uploaded 1 file" in run.communicate()[1]
    assert run.returncode == 1

    site("run", "--mount", "store:=mnt", "--", "true")
    assert ((remote.folder / "result").read_text(), caches(site)) == ("precious\n", [])
