"""A run over several hosts, each a network namespace with its own name, disk of records and mounts."""

import os
import shlex
import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from tests.support.rclone import use_release, webdav
from tests.support.site import prometheus
from tests.support.tools import require, running, tool, wait_for

MB = 10**6
HEAD = "10.77.0.1"
PORT = 10470


class Host:
    """Namespaces that live as long as a sleeping process does. None is connected to the machine's own network."""

    def __init__(self, stack, site, name):
        script = f"hostname {name} && ip link set lo up && echo up && exec sleep 600"
        log = site.folder / f"{name}.log"
        self.pid = stack.enter_context(running(["unshare", "--net", "--uts", "--mount", "sh", "-c", script], log)).pid
        wait_for(lambda: "up" in log.read_text(), name)
        self.enter = ["nsenter", f"--target={self.pid}", "--net", "--uts", "--mount", "env", f"--chdir={site.folder}"]

    def __call__(self, script):
        subprocess.run([*self.enter, "sh", "-ec", script], check=True)


@contextmanager
def cluster(site, *names):
    require(os.geteuid() == 0, "root, to make test hosts")
    tool("ip")
    with ExitStack() as stack:
        head = Host(stack, site, "head")
        head(f"ip link add lan type bridge; ip addr add {HEAD}/24 dev lan; ip link set lan up")
        nodes = [Host(stack, site, name) for name in names]
        for number, node in enumerate(nodes, 2):
            head(f"ip link add to{number} type veth peer eth0 netns {node.pid}; ip link set to{number} master lan up")
            node(f"ip addr add 10.77.0.{number}/24 dev eth0; ip link set eth0 up")
        yield head, nodes


@pytest.mark.parametrize("release", ["rclone", "rclone-current"])
def test_two_hosts_move_400_mb_through_mounts_while_the_exporter_is_down(site, release):
    use_release(site, release)
    site.environment |= {"DATAPILOT_TOKEN": "a-long-enough-test-token", "DATAPILOT_SERVER": f"http://{HEAD}:{PORT}"}
    with cluster(site, "node-a", "node-b") as (head, nodes), webdav(site, HEAD, head.enter) as remote:
        (remote.folder / "in").mkdir()
        (remote.folder / "out").mkdir()
        for name in "ab":
            (remote.folder / "in" / name).write_bytes(os.urandom(100 * MB))
        site.write("task.sh", TASK)
        on = {name: shlex.join(node.enter) for name, node in zip("ab", nodes, strict=True)}
        site.write("pipeline.sh", PIPELINE.format(**on))

        def exporter():
            command = [*head.enter, "datapilot", "serve", "--web.listen-address", f"{HEAD}:{PORT}"]
            return running(command, site.folder / "serve.log", env=site.environment)

        flags = ["--run", "r", "--inputs", "mnt/in", "--outputs", "mnt/out", "--spool-dir", "spool-head"]
        with exporter():
            command = [*head.enter, "datapilot", "run", *flags, "--", "sh", "-e", "pipeline.sh"]
            run = subprocess.Popen(command, env=site.environment)
            wait_for(lambda: site.runs().get("r", {}).get("running_jobs") == 2, "both jobs to be pushed")
        site.write("exporter-is-down", "")
        wait_for((site.folder / "copied").exists, "the copies", seconds=150)
        assert site.runs()["r"]["completed_jobs"] == 0
        with exporter():
            wait_for(lambda: (site.folder / "serve.log").read_text().count("listening") == 2)
            site.write("exporter-is-back", "")
            assert run.wait() == 0
            wait_for(lambda: site.runs()["r"]["completed_jobs"] == 4)
            # Each node's mount ends after the run, with a last reading that needs the exporter too.
            wait_for(lambda: not any(site.folder.glob("spool-*/*")), "the nodes' spools to empty")

    del site.environment["DATAPILOT_SERVER"]
    with site.serving() as served, prometheus(site.folder / "prometheus", served) as server:
        per_daemon = "max by (run, node, pid, started) (datapilot_rclone_transferred_bytes_total)"
        assert sorted(labels["node"] for labels, _ in server.query(per_daemon)) == ["head", "node-a", "node-b"]
        assert len(server.query("datapilot_rclone_transferred_bytes_total")) == 3
        assert server.query(f"sum({per_daemon})")[0][1] == pytest.approx(400 * MB, rel=0.02)
        assert server.query('datapilot_run_file_size_bytes{role="output"}')[0][1] == 200 * MB
        assert server.query('datapilot_run_files{role="output"}')[0][1] == 2
        assert server.query("datapilot_run_caveat_info") == []


PIPELINE = """
datapilot rclone mount store: mnt
ls mnt/out  # The head now has an empty listing in its cache.
{a} env DATAPILOT_SPOOL_DIR=spool-a datapilot job --name copy-a -- sh -e task.sh a & first=$!
{b} env DATAPILOT_SPOOL_DIR=spool-b datapilot job --name copy-b -- sh -e task.sh b
wait $first
touch copied
until [ -e exporter-is-back ]; do sleep 0.1; done
{a} env DATAPILOT_SPOOL_DIR=spool-a datapilot job -- true
{b} env DATAPILOT_SPOOL_DIR=spool-b datapilot job -- true
"""
TASK = """
datapilot rclone mount store: mnt -- --vfs-write-back 1s --bwlimit 30M:off
until [ -e exporter-is-down ]; do sleep 0.1; done
cat "mnt/in/$1" > "mnt/out/$1"
datapilot rclone drain
"""
