"""Only a run's own traffic is charged to it, whichever way Rclone was started."""

import os
import subprocess
import sys

import psutil
import pytest
import requests

from datapilot.probe import procfs
from datapilot.probe.rclone import discovery
from tests.mounts.support import MB, until, with_each_release
from tests.support.rclone import azurite, mounted_under, own_mount, use_release
from tests.support.tools import free_port, running, wait_for

WITH_CONTROL = ("--rc", "--rc-addr", "127.0.0.1:0")


def test_a_copy_on_the_server_is_no_transfer(site):
    """Azure has no rename: Rclone has the server copy the blob."""
    use_release(site, "rclone-current")
    script = f"datapilot job -- sh -c 'head -c {4 * MB} /dev/zero > mnt/draft'; mv mnt/draft mnt/final"
    with azurite(site) as rclone:
        site("run", "--run", "r", "--mount", "az:box=mnt", "--", "sh", "-ec", script)
        assert rclone("lsf", "--format=ps", "az:box") == f"final;{4 * MB}\n".encode()
    assert site.show("r")["rclone_transferred_bytes"] == 4 * MB


@pytest.mark.parametrize(("remote", "expected"), [("rclone", None), ("rclone-current", MB)], indirect=["remote"])
def test_a_release_that_counts_renames_as_transfers_gives_no_figure_after_one(site, remote, expected):
    (remote.folder / "a").write_bytes(bytes(MB))
    site("run", "--run", "r", "--mount", "store:=mnt", "--", "sh", "-ec", "datapilot job -- cp mnt/a a; mv mnt/a mnt/b")
    assert site.show("r")["rclone_transferred_bytes"] == expected


@pytest.mark.parametrize("flags", [WITH_CONTROL, ()])
def test_an_idle_mount_is_left_out_and_one_that_others_use_has_a_caveat(site, remote, flags):
    for name in "ab":
        (remote.folder / name).write_bytes(os.urandom(3 * MB))
    # The command line does not name the mount.
    site.write("reader.py", "import time\nfile = open('mnt/b', 'rb')\nfile.read()\ntime.sleep(2)")
    with own_mount(site, site.folder / "mnt", *flags):
        site("run", "--run", "idle", "--", "datapilot", "job", "--", "true")
        site("run", "--run", "user", "--", sys.executable, "reader.py")
        bystander = site.start("run", "--run", "bystander", "--", "sh", "-c", f"touch begun; {until('go')}")
        wait_for((site.folder / "begun").exists)
        subprocess.run(["cp", "mnt/a", "a"], cwd=site.folder, check=True)
        site.write("go", "")
        bystander.wait()
    found = {name: [daemon["shared"] for daemon in site.show(name)["daemons"]] for name in site.runs()}
    assert found == {"idle": [], "user": [False], "bystander": [True]}
    assert site.runs()["idle"]["rclone_read_bytes"] is None
    assert "shared_daemon" in site.runs()["bystander"]["caveats"]


def test_a_mount_that_another_process_uses_too_has_a_caveat(site, remote):
    (remote.folder / "a").write_bytes(bytes(MB))
    with own_mount(site, site.folder / "mnt"):
        script = "exec 3< mnt/a; touch begun; exec sleep 300"
        with running(["sh", "-c", script], site.folder / "other.log", cwd=site.folder):
            wait_for((site.folder / "begun").exists)
            site("run", "--run", "r", "--", "cp", "mnt/a", "a")
    assert "shared_daemon" in site.runs()["r"]["caveats"]


@with_each_release
def test_every_mount_of_rclone_rcd_is_drained_and_its_daemon_counted_once(site, remote):
    address = f"127.0.0.1:{free_port()}"
    command = ["rclone", "rcd", "--rc-addr", address, "--rc-user", "me", "--rc-pass", "pw"]
    with running(command, site.folder / "rcd.log", env=site.environment, cwd=site.folder) as daemon:
        for name in "ab":
            (remote.folder / name).mkdir()
            (site.folder / name).mkdir()
            mount = {"fs": f"store:{name}", "mountPoint": name, "vfsOpt": {"CacheMode": 2, "WriteBack": 2 * 10**9}}
            wait_for(
                lambda m=mount: requests.post(f"http://{address}/mount/mount", json=m, auth=("me", "pw"), timeout=60).ok
            )
        site("run", "--run", "r", "--", "sh", "-c", f"head -c {MB} /dev/zero | tee a/out > b/out")
        assert [(remote.folder / name / "out").stat().st_size for name in "ab"] == [MB, MB]
    run = site.show("r")
    assert ([found["pid"] for found in run["daemons"]], run["rclone_transferred_bytes"]) == ([daemon.pid], 2 * MB)


def test_an_nfs_mount_is_matched_to_its_daemon_by_the_port(site, remote):
    """The server is real, but the mount is a line of text: it would need the kernel's NFS client."""
    port = free_port()
    mountinfo = (
        f"40 22 0:51 / /data rw - nfs localhost:/ rw,vers=3,proto=tcp,port={port},mountport={port},addr=127.0.0.1\n"
        f"41 22 0:52 / /other rw - nfs localhost:/ rw,vers=3,proto=tcp,port=2049,mountport={port},addr=127.0.0.1\n"
        f"42 22 0:53 / /home rw - nfs filer:/home rw,vers=3,port={port},addr=10.0.0.1\n"
    )
    command = ["rclone", "serve", "nfs", "store:", "--addr", f"127.0.0.1:{port}"]
    with running(command, site.folder / "nfs.log", env=site.environment) as server:
        visible = procfs.rclone_mounts(mountinfo.encode())
        assert list(wait_for(lambda: discovery.served_by(psutil.Process(server.pid), visible))) == ["/data"]


@with_each_release
def test_the_manuals_line_for_a_mount_in_the_background_works(site, remote):
    (remote.folder / "a").write_bytes(bytes(MB))
    (site.folder / "mnt").mkdir()
    line = ["rclone", "mount", "store:", "mnt", "--vfs-cache-mode", "writes", "--daemon", *WITH_CONTROL]
    variables = site.environment | {"RCLONE_RC_USER": "me", "RCLONE_RC_PASS": "pw"}
    subprocess.run(line, env=variables, cwd=site.folder, check=True)
    assert mounted_under(site.folder)
    site("job", "--run", "r", "--", "cp", "mnt/a", "a")
    assert site.show("r")["rclone_transferred_bytes"] == MB
