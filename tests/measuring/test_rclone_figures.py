"""What is recorded of Rclone daemons, on real FUSE."""

import os
import subprocess
import sys

import psutil
import pytest

from datapilot.probe import procfs
from datapilot.probe.rclone.discovery import mount_point_among
from tests.support.rclone import own_mount

MB = 10**6
WITH_CONTROL = ("--rc", "--rc-addr", "127.0.0.1:0", "--rc-user", "me", "--rc-pass=pw", "--vfs-write-back", "100ms")


@pytest.fixture
def mount_point(site, remote):
    for name, size in (("before", 7), ("a", 5), ("b", 3)):
        (remote.folder / name).write_bytes(os.urandom(size * MB))
    return site.folder / "mnt"


def test_an_older_daemon_counts_only_what_it_did_for_each_run(site, mount_point):
    with own_mount(site, mount_point, *WITH_CONTROL) as daemon:
        (mount_point / "before").read_bytes()
        counters = psutil.Process(daemon.pid).io_counters
        read_before = counters().read_chars
        site("job", "--run", "first", "--name", "reader", "--", "cp", "mnt/a", "a")
        read_meanwhile = counters().read_chars - read_before
        site("rclone", "snapshot", "--run", "hooked")
        (mount_point / "b").read_bytes()
        site("rclone", "snapshot", "--run", "hooked")
        site("rclone", "snapshot", "--run", "one-reading")

    first, hooked = site.show("first"), site.show("hooked")
    assert [(found["pid"], found["job"], found["shared"]) for found in first["daemons"]] == [
        (daemon.pid, "reader", False)
    ]
    assert (first["rclone_transferred_bytes"], hooked["rclone_transferred_bytes"]) == (5 * MB, 3 * MB)
    # Rclone sometimes reads a part of the file twice.
    assert 5 * MB <= first["rclone_read_bytes"] <= read_meanwhile
    assert site.show("one-reading")["rclone_read_bytes"] is None


def test_a_daemon_without_remote_control_is_drained_and_has_no_transfer_count(site, remote, mount_point):
    with own_mount(site, mount_point, "--vfs-write-back", "1s") as daemon:
        site("run", "--run", "r", "--outputs", "mnt/copy", "--", "cp", "mnt/a", "mnt/copy")
        assert (remote.folder / "copy").stat().st_size == 5 * MB
    run = site.show("r")
    assert [found["pid"] for found in run["daemons"]] == [daemon.pid]
    assert (run["output_bytes"], run["rclone_transferred_bytes"], run["caveats"]) == (5 * MB, None, "")
    assert run["rclone_written_bytes"] == pytest.approx(15 * MB, rel=0.03)


def test_a_daemon_that_serves_overlapping_runs_is_marked_as_shared(site, mount_point):
    with own_mount(site, mount_point):
        site("run", "--run", "outer", "--", "datapilot", "run", "--run", "inner", "--", "cp", "mnt/a", "a")
        site("job", "--run", "later", "--", "cp", "mnt/b", "b")
    scrape = site.metrics()
    assert {s.labels["run"] for s in scrape.where("datapilot_rclone_info", shared="true")} == {"outer", "inner"}
    assert {s.labels["run"] for s in scrape.where("datapilot_run_caveat_info")} == {"outer", "inner"}


def test_a_mount_of_another_run_is_left_out(site, remote):
    site("rclone", "mount", "--run", "other", "store:", "theirs")
    site("job", "--run", "apart", "--", "true")
    site("job", "--run", "using", "--", "sh", "-c", "ls theirs/.")
    points = {run: [found["mount_point"] for found in site.show(run)["daemons"]] for run in ("apart", "using")}
    assert str(site.folder / "theirs") not in points["apart"]
    assert str(site.folder / "theirs") in points["using"]


@pytest.mark.parametrize(
    "start",
    [
        "rclone mount store: mnt --daemon",
        "rclone mount store: mnt & until [ -e mnt/a ]; do sleep 0.1; done",
        "datapilot rclone mount store: mnt",
    ],
)
def test_a_daemon_that_the_job_starts_is_not_counted_as_the_job(site, remote, mount_point, start):
    (remote.folder / "large").write_bytes(os.urandom(60 * MB))
    mount_point.mkdir()
    script = f"{start}\nsleep 1.5; cat mnt/large > /dev/null; sleep 0.2; fusermount3 -u mnt; wait; sleep 0.5"
    site("job", "--run", "r", "--", "sh", "-ec", script)
    run = site.show("r")
    # Starting Rclone and Datapilot reads a few MB. Counting the daemon would double the figure.
    assert 60 * MB <= run["read_bytes"] < 70 * MB
    assert run["rclone_read_bytes"] >= 59 * MB


def test_a_mount_that_the_pipeline_makes_and_removes_by_hand_is_recorded(site, mount_point):
    mount_point.mkdir()
    script = f"""
        rclone mount store: mnt {" ".join(WITH_CONTROL)} &
        until [ -e mnt/a ]; do sleep 0.1; done
        cat mnt/a mnt/b > /dev/null; sleep 1; fusermount3 -u mnt; wait
    """
    site("run", "--run", "r", "--", "sh", "-ec", script)
    assert site.show("r")["rclone_transferred_bytes"] == 8 * MB


def test_rclone_that_only_copies_is_the_job(site, remote):
    (remote.folder / "a").write_bytes(os.urandom(5 * MB))
    site("job", "--run", "r", "--", "rclone", "copy", "store:", "mount")
    assert site.show("r")["written_bytes"] >= 5 * MB


def test_passes_through_the_cache_are_named(site, remote):
    script = f"""
        datapilot rclone mount store: mnt -- --vfs-write-back 100ms
        head -c {20 * MB} /dev/urandom > mnt/out
        for pass in 1 2 3; do dd if=mnt/out of=/dev/null bs=1M iflag=direct 2> /dev/null; done
    """
    site("run", "--run", "r", "--outputs", "mnt", "--", "sh", "-ec", script)
    run = site.show("r")
    assert (run["rclone_transferred_bytes"], run["caveats"]) == (20 * MB, "cache_passes")
    assert run["rclone_read_bytes"] >= 5 * 20 * MB
    assert "local cache several times" in site("runs", "show", "r").stdout


SEEK_ABOUT = """
import os, random, time
file = os.open("mnt/large", os.O_RDONLY)
for block in random.Random(1).sample(range(900), 25):
    os.pread(file, 65536, block * 65536)
    time.sleep(0.05)
"""


@pytest.mark.parametrize(("flags", "caveats"), [("", "discarded_read_ahead"), ("-- --buffer-size 0", "")])
def test_discarded_read_ahead_is_named_and_the_advice_cures_it(site, remote, flags, caveats):
    (remote.folder / "large").write_bytes(os.urandom(80 * MB))
    script = f'datapilot rclone mount store: mnt {flags}; "$0" -c "$1"'
    site("run", "--run", "r", "--", "sh", "-ec", script, sys.executable, SEEK_ABOUT)
    run = site.show("r")
    assert run["caveats"] == caveats
    assert run["rclone_transferred_bytes"] < 20 * MB


def test_older_kernels_tell_the_mount_point_by_the_arguments():
    mountinfo = (
        b"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        b"40 22 0:51 / /no/such/my\\040data rw,nosuid shared:7 - fuse.rclone drive:raw\\040reads rw,user_id=1000\n"
    )
    mounted = procfs.rclone_mounts(mountinfo)
    assert [(point, m.connection, m.source) for point, m in mounted.items()] == [
        ("/no/such/my data", 51, "drive:raw reads")
    ]
    assert (
        mount_point_among(["mount", "drive:", "../my data/", "--daemon"], "/no/such/x", mounted) == "/no/such/my data"
    )
    assert mount_point_among(["mount", "drive:", "elsewhere"], "/no/such", mounted) is None


def test_nextflows_hook_records_a_nodes_daemon_without_the_runs_environment(site, mount_point):
    hook = site("run", "--run", "it's a run", "--", "printenv", "DATAPILOT_HOOK").stdout
    with own_mount(site, mount_point, *WITH_CONTROL):
        task = f"set -eu\n{hook}cat mnt/a > /dev/null\n{hook}"
        subprocess.run(["bash", "-c", task], env={"PATH": os.defpath}, cwd=site.folder, check=True)
    assert site.show("it's a run")["rclone_transferred_bytes"] == 5 * MB


def test_uploads_from_before_the_run_mark_its_daemon_as_shared(site, mount_point):
    with own_mount(site, mount_point, *WITH_CONTROL, "--vfs-write-back", "1h"):
        (mount_point / "earlier").write_bytes(b"x")
        site("job", "--run", "r", "--", "true")
    assert site.show("r")["caveats"] == "shared_daemon uploads_unfinished"
