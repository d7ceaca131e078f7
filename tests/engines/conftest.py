import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from tests.engines.support import IMAGE
from tests.importing.conftest import bench  # noqa: F401
from tests.support.tools import SEARCH_PATH, require, tool

# Podman's own limits are above what some hosts allow, and crun refuses hybrid cgroups.
CONTAINERS_CONF = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
events_logfile_path = "{folder}/events"
lock_type = "file"
tmp_dir = "{folder}/tmp"
[network]
network_config_dir = "{folder}/networks"
"""
STORAGE_CONF = '[storage]\ndriver = "vfs"\ngraphroot = "{folder}/graph"\nrunroot = "{folder}/run"\n'
POLICY = '{"default": [{"type": "reject"}], "transports": {"tarball": {"": [{"type": "insecureAcceptAnything"}]}}}'


@pytest.fixture(scope="session")
def podman():
    """The variables for a Podman with a store of its own, which holds an image built here."""
    programs = Path(tool("podman")).resolve().parent
    require(os.geteuid() == 0, "root, to run containers")
    # Not pytest's folder: a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="podman-", dir="/tmp", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        (folder / "containers.conf").write_text(CONTAINERS_CONF.format(folder=folder))
        (folder / "storage.conf").write_text(STORAGE_CONF.format(folder=folder))
        (folder / ".config/containers").mkdir(parents=True)
        (folder / ".config/containers/policy.json").write_text(POLICY)
        variables = {
            "HOME": name,
            "PATH": f"{SEARCH_PATH}{os.pathsep}{programs}",
            "CONTAINERS_CONF": f"{folder}/containers.conf",
            "CONTAINERS_STORAGE_CONF": f"{folder}/storage.conf",
            "DOCKER_HOST": f"unix://{folder}/api.socket",
            "PODMAN_IGNORE_CGROUPSV1_WARNING": "1",
        }
        source = Path(__file__).with_name("container_workload.c")
        subprocess.run([tool("cc"), "-O1", "-static", source, "-o", folder / "workload"], check=True)
        with tarfile.open(folder / "root.tar", "w") as archive:
            archive.add(folder / "workload", "workload")
        subprocess.run(["podman", "import", "--quiet", folder / "root.tar", IMAGE], env=variables, check=True)
        yield variables
        subprocess.run(["podman", "rm", "--all", "--force", "--time=0"], env=variables, check=False)
