"""The life of a mount that Datapilot starts, on real FUSE."""

import os
import subprocess

import psutil
import pytest
import requests

from tests.support.rclone import daemons_of, mounted_under
from tests.support.tools import wait_for

MB = 10**6
MOUNT = "datapilot rclone mount store: mnt -- --vfs-write-back 200ms"


def caches(site):
    return list((site.folder / "cache/datapilot").glob("*"))


def test_a_run_mounts_waits_for_slow_uploads_and_cleans_up(site, remote):
    (remote.folder / "in").mkdir()
    (remote.folder / "in/reads").write_bytes(os.urandom(6 * MB))
    script = f"""
        datapilot rclone mount store: mnt -- --vfs-write-back 4s --bwlimit 8M:off && mkdir mnt/out
        datapilot job -- sh -c 'cat mnt/in/reads > mnt/out/copy; head -c {2 * MB} /dev/zero > mnt/out/zeros'
    """
    result = site("run", "--run", "r", "--inputs", "mnt/in", "--outputs", "mnt/out", "--", "sh", "-ec", script)

    assert "waiting for Rclone's uploads" in result.stderr
    assert (remote.folder / "out/copy").read_bytes() == (remote.folder / "in/reads").read_bytes()
    assert (mounted_under(site.folder), daemons_of(site), caches(site)) == ([], [], [])
    run = site.show("r")
    assert [run[key] for key in ("input_bytes", "input_files", "output_bytes", "output_files")] == [
        6 * MB,
        1,
        8 * MB,
        2,
    ]
    assert run["rclone_transferred_bytes"] == pytest.approx(14 * MB, rel=0.001)
    assert (run["rclone_pending_uploads"], run["rclone_errors"], run["caveats"], len(run["daemons"])) == (0, 0, "", 1)
    # The job read the file and the zeros. The daemon's reads, several times that, are not the job's.
    assert run["read_bytes"] == pytest.approx(8 * MB, rel=0.01)
    assert run["rclone_read_bytes"] > 20 * MB


def test_jobs_that_start_at_once_share_one_daemon_which_ends_after_the_last(site, remote):
    script = f'{MOUNT} 2>> said; echo $0 > mnt/$0; while [ ! -e "stop-$0" ]; do sleep 0.1; done'
    jobs = [site.start("job", "--run", "r", "--", "sh", "-ec", script, name) for name in "abc"]
    wait_for(lambda: sorted(os.listdir(remote.folder)) == ["a", "b", "c"])
    (daemon,) = daemons_of(site)
    assert (site.folder / "said").read_text().count("already mounted") == 2

    for name, job in zip("ab", jobs, strict=False):
        site.write(f"stop-{name}", "")
        assert job.wait() == 0
    assert psutil.wait_procs([daemon], timeout=1.5)[1] == [daemon]
    site.write("stop-c", "")
    assert jobs[2].wait() == 0
    wait_for(lambda: not (mounted_under(site.folder) or caches(site)), "the keeper to end the mount")
    assert [found["pid"] for found in site.show("r")["daemons"]] == [daemon.pid]


def test_unsent_data_outlasts_a_timeout_and_arrives_later(site, remote):
    script = "datapilot rclone mount store: mnt -- --vfs-write-back 6s && echo precious > mnt/result"
    result = site("run", "--run", "r", "--outputs", "mnt", "--drain-timeout", "0.5", "--", "sh", "-ec", script)

    assert "marked incomplete" in result.stderr
    assert "stays mounted until its uploads are done" in result.stderr
    assert site.metrics().one("datapilot_run_caveat_info", reason="sizes_incomplete") == 1
    wait_for(lambda: not (mounted_under(site.folder) or caches(site)), "the keeper to end the mount")
    assert (remote.folder / "result").read_text() == "precious\n"


def test_a_failed_run_keeps_its_cache(site, remote):
    result = site("run", "--", "sh", "-c", f"{MOUNT}; echo x > mnt/x; exit 4", check=False)
    assert (result.returncode, mounted_under(site.folder)) == (4, [])
    assert f"is kept in {caches(site)[0]}" in result.stderr


def test_a_dead_daemon_is_replaced_and_what_it_left_is_uploaded(site, remote):
    site("rclone", "mount", "--run", "r", "store:", "mnt", "--", "--vfs-write-back", "1h")
    subprocess.run(["sh", "-c", "echo precious > mnt/result"], cwd=site.folder, check=True)
    assert site("rclone", "drain", "mnt", "--timeout", "0.3", check=False).returncode == 1
    assert "stays mounted" in site("rclone", "unmount", "mnt", "--timeout", "0", check=False).stderr
    (daemon,) = daemons_of(site)
    daemon.kill()
    daemon.wait()

    site("rclone", "mount", "--run", "r", "store:", "mnt", "--", "--vfs-write-back", "100ms")
    site("rclone", "unmount", "--run", "r", "mnt")
    assert (remote.folder / "result").read_text() == "precious\n"
    assert (mounted_under(site.folder), caches(site)) == ([], [])


def test_the_control_endpoint_is_private_and_a_mount_is_not_mistaken(site, remote):
    site("rclone", "mount", "store:", "my mount")
    (daemon,) = daemons_of(site)
    (listening,) = [c.laddr for c in daemon.net_connections() if c.status == psutil.CONN_LISTEN]
    assert listening.ip == "127.0.0.1"
    assert requests.post(f"http://127.0.0.1:{listening.port}/core/stats", timeout=10).status_code == 401
    assert daemon.environ()["RCLONE_RC_PASS"] not in " ".join(daemon.cmdline())
    assert "another remote" in site("rclone", "mount", "store:other", "my mount", check=False).stderr
    site("rclone", "unmount", "my mount")
    assert mounted_under(site.folder) == []


def test_secrets_are_neither_stored_nor_shown(site, remote):
    url = site.environment["RCLONE_CONFIG_STORE_URL"]
    script = f"datapilot rclone mount \":webdav,url='{url}',bearer_token=s3cret-one:\" mnt -- --header X-Key:s3cret-two"
    worked = site("run", "--run", "r", "--", "sh", "-ec", f"{script}; datapilot job -- ls mnt")
    failed = site("rclone", "mount", ":webdav,url=,pass=s3cret-three:", "mnt", check=False)

    assert len(site.show("r")["daemons"]) == 1
    assert failed.returncode == 1
    assert "cannot mount" in failed.stderr
    files = [path for top in ("data", "node", "cache") for path in (site.folder / top).rglob("*") if path.is_file()]
    assert "s3cret" not in worked.stderr + failed.stderr + site("metrics").stdout
    assert not any(b"s3cret" in path.read_bytes() for path in files)


@pytest.mark.parametrize("trouble", ["daemon killed", "daemon stopped", "server stopped"])
def test_a_dead_or_hung_mount_hangs_nothing(site, remote, trouble):
    site("rclone", "mount", "--run", "r", "store:", "mnt", "--", "--dir-cache-time", "10ms")
    (daemon,) = daemons_of(site)
    victim = psutil.Process(remote.server.pid) if trouble == "server stopped" else daemon
    victim.kill() if trouble == "daemon killed" else victim.suspend()

    script = "datapilot job -- true && datapilot rclone snapshot"
    site("run", "--run", "r", "--outputs", "mnt/out", "--drain-timeout", "1", "--", "sh", "-c", script)
    run = site.runs()["r"]
    assert (run["status"], run["jobs"], run["output_bytes"]) == ("succeeded", 1, None)
    assert "sizes_incomplete" in run["caveats"]


def test_data_that_a_dead_daemon_leaves_is_reported_and_sent_by_the_next_mount(site, remote):
    script = "datapilot rclone mount store: mnt -- --vfs-write-back 1h; echo precious > mnt/result; echo; read go"
    run = site.start("run", "--run", "r", "--", "sh", "-ec", script, stdin=-1, stdout=-1, stderr=-1, text=True)
    run.stdout.readline()
    (daemon,) = daemons_of(site)
    daemon.kill()
    daemon.wait()
    assert "Rclone died" in run.communicate("\n")[1]
    assert (run.returncode, mounted_under(site.folder)) == (0, [])
    wait_for(lambda: site.runs()["r"]["caveats"] == "uploads_unfinished")
    assert site("rclone", "drain", check=False).returncode == 1

    site("run", "--", "sh", "-c", MOUNT)
    assert ((remote.folder / "result").read_text(), caches(site)) == ("precious\n", [])


def test_uploads_that_outlast_a_job_count_for_its_run(site, remote):
    script = f"datapilot rclone mount store: mnt -- --vfs-write-back 2s; head -c {40 * MB} /dev/zero > mnt/out"
    site("job", "--run", "r", "--", "sh", "-ec", script)
    wait_for(lambda: not mounted_under(site.folder), "the keeper to end the mount")
    assert [site.runs()["r"][key] for key in ("rclone_transferred_bytes", "caveats")] == [40 * MB, ""]


def test_a_mount_made_ahead_of_its_run_counts_and_a_log_on_it_is_not_waited_for(site, remote):
    site("rclone", "mount", "--run", "r", "store:", "mnt", "--", "--vfs-write-back", "200ms")
    script = f"datapilot run --run r -- sh -c 'echo hi; head -c {MB} /dev/zero > mnt/out' > mnt/log"
    subprocess.run(["sh", "-c", script], env=site.environment, cwd=site.folder, check=True, timeout=100)
    assert [(name, run["rclone_transferred_bytes"]) for name, run in site.runs().items()] == [("r", MB)]
    assert "other Rclone flags" in site("rclone", "mount", "store:", "mnt", "--", "--read-only", check=False).stderr
