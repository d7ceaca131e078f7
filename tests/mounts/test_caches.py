"""A live daemon's cache is its own, a dead one's is sent, and no listing goes stale."""

import os
import subprocess
import time

from tests.mounts.support import MB, caches, until, with_each_release
from tests.support.rclone import daemons_of
from tests.support.tools import require, wait_for

NEVER_UPLOADS = ("--", "--vfs-write-back", "1h")


def in_own_namespace(site, script):
    """As Slurm's job_container/tmpfs runs a job."""
    require(os.geteuid() == 0, "root, to make a mount namespace")
    return subprocess.Popen(["unshare", "--mount", "sh", "-ec", script], env=site.environment, cwd=site.folder)


def shell(site, script):
    subprocess.run(["sh", "-ec", script], cwd=site.folder, check=True)


def kill_daemons(site):
    for daemon in daemons_of(site):
        daemon.kill()
        daemon.wait()


@with_each_release
def test_a_job_in_another_namespace_leaves_a_live_cache_alone(site, remote):
    half = f"head -c {5 * MB} /dev/zero"
    mount, unmount = "datapilot rclone mount store: mnt", "datapilot rclone unmount mnt --timeout 20"
    first = in_own_namespace(site, f"{mount}; ({half}; touch begun; {until('go')}; {half}) > mnt/first; {unmount}")
    try:
        wait_for((site.folder / "begun").exists)
        assert in_own_namespace(site, f"{mount}; echo 2 > mnt/second; {unmount}").wait() == 0
    finally:
        site.write("go", "")
    assert first.wait() == 0
    assert {path.name: path.stat().st_size for path in remote.folder.iterdir()} == {"first": 10 * MB, "second": 2}


@with_each_release
def test_the_caches_of_several_dead_daemons_are_all_sent(site, remote):
    (remote.folder / "box").mkdir()
    (remote.folder / "box/edited").write_bytes(old := os.urandom(MB))
    scripts = {
        "nested": "mkdir 'mnt/a b'; echo precious > 'mnt/a b/é'",
        # The cache holds only the changed part of a file that is still open.
        "in-place": "exec 3<> mnt/edited; printf new >&3",
    }
    mount = f"datapilot rclone mount store:box mnt {' '.join(NEVER_UPLOADS)}"
    jobs = [in_own_namespace(site, f"{mount}; {text}; touch {name}; {until('go')}") for name, text in scripts.items()]
    wait_for(lambda: all((site.folder / name).exists() for name in scripts))
    kill_daemons(site)
    site.write("go", "")
    assert [job.wait() for job in jobs] == [0, 0]

    result = site("run", "--run", "r", "--mount", "store:box=mnt", "--", "cat", "mnt/a b/é")
    assert (result.stdout, (remote.folder / "box/a b/é").read_text()) == ("precious\n", "precious\n")
    assert (remote.folder / "box/edited").read_bytes() == b"new" + old[3:]
    assert "sending 2 files" in result.stderr
    assert (site.show("r")["caveats"], caches(site)) == ("shared_daemon", [])


def test_a_killed_jobs_half_file_does_not_replace_what_its_retry_uploaded(site, remote):
    site("rclone", "mount", "store:", "mnt", *NEVER_UPLOADS)
    shell(site, "printf half > mnt/result")
    kill_daemons(site)
    (retried := remote.folder / "result").write_text("half and the rest")
    os.utime(retried, (time.time() + 5,) * 2)

    result = site("run", "--mount", "store:=mnt", "--", "true")
    assert retried.read_text() == "half and the rest"
    (aside,) = (site.folder / "cache").rglob("result")
    assert (aside.read_text(), str(aside) in result.stderr) == ("half", True)


@with_each_release
def test_what_another_node_uploads_is_soon_seen(site, remote):
    site("rclone", "mount", "store:", "mnt")
    shell(site, "ls mnt")
    (remote.folder / "theirs").write_text("x")
    wait_for(lambda: subprocess.run(["test", "-e", "mnt/theirs"], cwd=site.folder, check=False).returncode == 0)


def test_a_job_sees_at_once_what_was_uploaded_before_it_began(site, remote):
    script = f"ls mnt; echo fresh > {remote.folder}/theirs; datapilot job -- cat mnt/theirs"
    result = site("run", "--mount", "store:=mnt", "--", "sh", "-ec", script, env={"RCLONE_DIR_CACHE_TIME": "1h"})
    assert result.stdout == "fresh\n"
