"""`datapilot job` around real container clients. The workload's true use is known."""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from datapilot.probe.containers import cgroups, watch
from tests.engines.support import IMAGE, MIB, jobs_of
from tests.support.tools import require, running, tool, wait_for

WORKLOAD = (IMAGE, "/workload", "0.5", "100")
ONLY_IN_PROC = {"read_bytes", "written_bytes", "read_syscalls", "voluntary_context_switches", "virtual_memory_bytes"}


def measure(site, podman, *command):
    result = site("job", "--run", "r", "--", *command, env=podman, check=False)
    (job,) = jobs_of(site, "r")
    return job, result


def assert_is_the_workloads(job):
    # Filling the memory takes some CPU time too. A client alone would show 0.1 s and 50 MiB.
    assert 0.5 <= job.measures["cpu_seconds"] < 1.5
    assert job.measures["peak_resident_memory_bytes"] == pytest.approx(100 * MIB, rel=0.05)
    assert not ONLY_IN_PROC & job.measures.keys()
    assert job.details["image"] == IMAGE


@pytest.fixture(scope="module")
def service(podman):
    """Podman as a daemon, which like Docker's keeps containers out of the client's process tree."""
    tool("docker")
    command = ["podman", "system", "service", "--time=0", podman["DOCKER_HOST"]]
    with running(command, Path(podman["HOME"], "service.log"), env=podman):
        wait_for(Path(podman["DOCKER_HOST"].removeprefix("unix://")).exists, "Podman's socket")
        yield podman


def test_a_podman_container_with_its_network_bytes(site, podman):
    def answer():
        with server.accept()[0] as link:
            link.recv(2 * MIB, socket.MSG_WAITALL)
            link.sendall(bytes(5 * MIB))

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer, daemon=True).start()
        network = "--network=slirp4netns:allow_host_loopback=true"
        job, result = measure(site, podman, "podman", "run", "--rm", network, *WORKLOAD, server.getsockname()[1])
    assert (result.returncode, result.stderr) == (0, "")
    assert_is_the_workloads(job)
    # Packets have headers.
    assert 2 * MIB < job.measures["network_sent_bytes"] < 2.3 * MIB
    assert 5 * MIB < job.measures["network_received_bytes"] < 5.5 * MIB
    spans = job.measures
    assert spans["setup_seconds"] > 0
    assert spans["work_seconds"] + spans["setup_seconds"] == pytest.approx(job.ended_at - job.started_at, abs=1e-3)


def test_a_process_that_has_just_ended_is_not_taken_for_the_command():
    with subprocess.Popen(["true"]) as gone:
        gone.wait()
    listings = iter([[gone.pid, os.getpid()], [os.getpid()]])
    assert list(watch._statuses(SimpleNamespace(members=lambda: next(listings)))) == [os.getpid()]


def test_the_docker_client_is_not_what_is_measured(site, service):
    job, result = measure(site, service, "docker", "run", "--network", "none", *WORKLOAD)
    assert result.returncode == 0, result.stderr
    assert_is_the_workloads(job)
    assert job.measures["network_received_bytes"] == 0
    assert not list((site.folder / "node").rglob("container-*"))


def test_a_client_inside_a_script_leaves_the_usage_unknown(site, service):
    job, result = measure(site, service, "sh", "-c", f"docker run --network none {IMAGE} /workload 0 1; true")
    assert "only its time is recorded" in result.stderr
    assert job.details == {"usage": "unknown"}
    assert job.measures.keys() == {"work_seconds"}


def test_the_hosts_traffic_is_not_the_containers(site, podman):
    own_options = ("--network=host", "--cidfile", "id", "--cgroup-parent=/datapilot-test")
    job, _ = measure(site, podman, "podman", "run", *own_options, *WORKLOAD)
    assert_is_the_workloads(job)
    assert "network_received_bytes" not in job.measures
    assert len((site.folder / "id").read_text()) == 64


def test_a_container_that_never_starts_has_an_exit_code_and_no_usage(site, podman):
    job, result = measure(site, podman, "podman", "run", "--rm", "--network=none", IMAGE, "/missing")
    assert (result.returncode, job.exit_code, job.status) == (127, 127, "failed")
    assert job.measures.keys() == {"work_seconds"}


def test_the_unified_hierarchy_of_a_real_container(podman):
    unified = cgroups.hierarchies(Path("/proc/self/mountinfo").read_bytes()).get(cgroups.V2)
    require(unified, "a cgroup v2 mount")
    start = ["podman", "run", "--detach", "--network=none", IMAGE, "/workload", "100", "1"]
    container = subprocess.check_output(start, env=podman, text=True).strip()
    try:
        cgroup = cgroups.locate({cgroups.V2: unified}, container)
        wait_for(lambda: cgroup.counters()["cpu_seconds"] > 0.3, "CPU time")
        (pid,) = cgroup.members()
        assert Path(f"/proc/{pid}/comm").read_text() == "workload\n"
        ticks = sum(map(int, Path(f"/proc/{pid}/stat").read_text().split()[13:15]))
        assert cgroup.counters()["cpu_seconds"] == pytest.approx(ticks / os.sysconf("SC_CLK_TCK"), abs=0.15)
    finally:
        subprocess.run(["podman", "rm", "--force", "--time=0", container], env=podman, check=True)
    assert (cgroup.counters(), cgroup.members()) == ({}, [])


def test_other_jobs_load_no_container_code():
    script = "import sys, datapilot.probe.job; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "datapilot.probe.recorder" in loaded
    assert "containers" not in loaded
