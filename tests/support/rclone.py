"""Real Rclone: a WebDAV server on loopback, and clean-up of the mounts that a test leaves."""

import base64
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from tests.support.tools import SEARCH_PATH, free_port, require, running, tool, wait_for


class Remote(NamedTuple):
    """`store:` in the site's environment."""

    folder: Path
    server: subprocess.Popen


def use_release(site, program):
    """Make `rclone` on the site's PATH be Debian's (rclone) or conda-forge's (rclone-current)."""
    require(os.access("/dev/fuse", os.R_OK | os.W_OK), "FUSE")
    tool("fusermount3")
    (site.folder / "bin").mkdir(exist_ok=True)
    (site.folder / "bin/rclone").symlink_to(tool(program))
    site.environment["PATH"] = f"{site.folder / 'bin'}{os.pathsep}{site.environment['PATH']}"


@contextmanager
def webdav(site, host="127.0.0.1", prefix=(), flags=()):
    folder, port = site.folder / "remote", free_port()
    folder.mkdir()
    site.environment |= {
        "RCLONE_CONFIG": os.devnull,
        "RCLONE_CONFIG_STORE_TYPE": "webdav",
        "RCLONE_CONFIG_STORE_URL": f"http://{host}:{port}",
        "no_proxy": "*",
    }
    # With no cache time at all, a current Rclone spins and stops answering.
    command = [*prefix, "rclone", "serve", "webdav", folder, "--addr", f"{host}:{port}", "--dir-cache-time", "10ms"]
    command += flags
    log = site.folder / "webdav.log"
    with running(command, log, env=site.environment) as server:
        try:
            if prefix:
                wait_for(lambda: "started on" in log.read_text(), "the WebDAV server")
            else:
                wait_for(lambda: socket.create_connection((host, port)).close() is None, "the WebDAV server")
            yield Remote(folder, server)
        finally:
            psutil.Process(server.pid).resume()
            end_mounts(site)


@contextmanager
def azurite(site, prefix=()):
    """`az:box` in the site's environment, on Azure's own emulator. Yields a function that runs `rclone`."""
    port, key, log = free_port(), base64.b64encode(os.urandom(32)).decode(), site.folder / "azurite.log"
    site.environment |= {
        "RCLONE_CONFIG": os.devnull,
        "RCLONE_CONFIG_AZ_TYPE": "azureblob",
        "RCLONE_CONFIG_AZ_ACCOUNT": "tests",
        "RCLONE_CONFIG_AZ_KEY": key,
        "RCLONE_CONFIG_AZ_ENDPOINT": f"http://127.0.0.1:{port}/tests",
        "no_proxy": "*",
    }

    def rclone(*arguments):
        command = [*prefix, "rclone", *map(str, arguments)]
        return subprocess.run(command, env=site.environment, capture_output=True, check=True, timeout=100).stdout

    flags = ("--inMemoryPersistence", "--skipApiVersionCheck", "--disableTelemetry", "--silent")
    command = [*prefix, tool("azurite-blob"), "--blobHost", "127.0.0.1", "--blobPort", str(port), *flags]
    with running(command, log, env=site.environment | {"AZURITE_ACCOUNTS": f"tests:{key}"}, cwd=site.folder):
        try:
            wait_for(lambda: "successfully listens" in log.read_text(), "Azurite")
            rclone("mkdir", "az:box")
            yield rclone
        finally:
            end_mounts(site)


def mounted_under(folder):
    points = (line.split()[4].replace(r"\040", " ") for line in Path("/proc/self/mountinfo").read_text().splitlines())
    return [point for point in points if point.startswith(f"{folder}/")]


def daemons_of(site):
    """The mount daemons that this test started: they carry its site's data directory in their environment."""
    found = []
    for process in psutil.process_iter(["name"]):
        with suppress(psutil.Error):
            is_daemon = process.info["name"].startswith("rclone") and "mount" in process.cmdline()
            if is_daemon and process.environ().get("DATAPILOT_DATA_DIR") == str(site.data_dir):
                found.append(process)
    return found


def end_mounts(site):
    for daemon in daemons_of(site):
        with suppress(psutil.Error):
            daemon.kill()
    for point in mounted_under(site.folder):
        subprocess.run([shutil.which("fusermount3", path=SEARCH_PATH), "-uz", point], check=False)


@contextmanager
def own_mount(site, point, *flags):
    """A mount that the user started, without Datapilot."""
    point.mkdir(exist_ok=True)
    command = ["rclone", "mount", "store:", point.name, "--vfs-cache-mode", "writes", *flags]
    with running(command, site.folder / "mount.log", env=site.environment, cwd=point.parent) as daemon:
        wait_for(lambda: str(point) in mounted_under(site.folder), "the mount")
        yield daemon
