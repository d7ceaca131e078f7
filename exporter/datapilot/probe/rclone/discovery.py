"""Find this user's Rclone mount daemons. Their command lines can hold secrets, and never leave this module."""

import contextlib
import os
import signal
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from datapilot.probe import procfs
from datapilot.probe.rclone import cache
from datapilot.probe.rclone.control import Control
from datapilot.wire.processes import START_TICK_FIELD, is_alive, process_identity, read_proc, stat_fields

OWNER_VARIABLE = "DATAPILOT_MOUNTED_FOR"
"""In the environment of a daemon that Datapilot started: the key of its run, or empty."""


def mounts() -> dict[str, procfs.Mount]:
    return procfs.rclone_mounts(read_proc("/proc/self/mountinfo"))


def mount_point_for(path: str) -> str:
    """The path as mountinfo would spell it. Looking at a hung mount point would hang, so that comes last."""
    mounted, path = mounts(), os.path.abspath(path)
    if path not in mounted:
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    return path if path in mounted else os.path.realpath(path)


class MountDaemon:
    """One running daemon. Raises OSError or psutil.Error where it is gone or not ours."""

    def __init__(self, process: psutil.Process, mount_point: str, source: str) -> None:
        self.pid = process.pid
        self.mount_point = mount_point
        self.identity = process_identity(self.pid)
        # psutil's own start time rests on a boot time in whole seconds.
        since_boot = int(stat_fields(self.pid)[START_TICK_FIELD]) / os.sysconf("SC_CLK_TCK")
        self.started_at = round(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + since_boot, 2)
        self._process, self._source = process, source
        self._arguments, self._environment = process.cmdline(), process.environ()
        self._control: Control | None = None
        self.owner = self._environment.get(OWNER_VARIABLE)

    def is_running(self) -> bool:
        return bool(is_alive(self.identity))

    def serves(self, remote: str) -> bool:
        return remote.rstrip("/") in (argument.rstrip("/") for argument in self._arguments)

    def has_flags(self, flags: Sequence[str]) -> bool:
        return set(flags) <= set(self._arguments)

    def _option(self, name: str) -> str | None:
        value = self._environment.get(f"RCLONE_{name.upper().replace('-', '_')}")
        for argument, following in zip(self._arguments, [*self._arguments[1:], None], strict=True):
            if argument == f"--{name}":
                value = following
            elif argument.startswith(f"--{name}="):
                value = argument.partition("=")[2]
        return value

    def _sockets(self) -> Iterator[tuple[str, int] | str]:
        address = self._option("rc-addr") or ""
        if address.startswith(("unix://", "/")):
            yield address.removeprefix("unix://")
        for connection in self._process.net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN and connection.laddr:
                host, port = connection.laddr
                yield ("127.0.0.1" if host in ("0.0.0.0", "::") else host, port)

    def ask(self, command: str) -> dict[str, object] | None:
        """Ask the remote control, where the daemon has one that answers."""
        if self._control is None:
            user, password = self._option("rc-user"), self._option("rc-pass")
            with contextlib.suppress(psutil.Error, OSError):
                # The same address in another network namespace would be someone else's.
                if os.readlink(f"/proc/{self.pid}/ns/net") == os.readlink("/proc/self/ns/net"):
                    controls = (Control(socket, f"{user}:{password}" if user else None) for socket in self._sockets())
                    self._control = next((c for c in controls if (c.call("core/pid") or {}).get("pid")), None)
        return self._control.call(command) if self._control else None

    @property
    def cache_dir(self) -> Path:
        home = self._environment.get("XDG_CACHE_HOME") or os.path.join(self._environment.get("HOME", "/"), ".cache")
        chosen = self._option("cache-dir") or os.path.join(home, "rclone")
        return Path(chosen if os.path.isabs(chosen) else os.path.join(f"/proc/{self.pid}/cwd", chosen))

    def queued_uploads(self) -> int | None:
        """By the daemon's own account, which leaves out files that are still open."""
        if (answer := self.ask("vfs/stats")) is None:
            return None
        disk = answer.get("diskCache")
        return int(disk.get("uploadsQueued", 0) + disk.get("uploadsInProgress", 0)) if isinstance(disk, dict) else 0

    def unsent_files(self) -> int:
        if (self._option("vfs-cache-mode") or "off").lower() == "off":
            return 0
        # A cache that Datapilot made serves one mount. Rclone's default one serves all the user's remotes.
        return cache.unsent_files(self.cache_dir, self._source if self.owner is None else None)

    def measures(self) -> dict[str, float]:
        """Raises OSError where the daemon is gone."""
        figures: dict[str, float] = {}
        stats = self.ask("core/stats") or {}
        for column, key in (("transferred_bytes", "bytes"), ("errors", "errors")):
            if isinstance(value := stats.get(key), int):
                figures[column] = value
        queued = self.queued_uploads() if stats else None
        figures["pending_uploads"] = self.unsent_files() if queued is None else queued
        return figures | self.io()

    def io(self) -> dict[str, float]:
        """Raises OSError where the daemon is gone, even if another process now has its PID."""
        counters = procfs.parse_io(read_proc(f"/proc/{self.pid}/io"))
        if not self.is_running():
            raise ProcessLookupError
        return counters

    def forget_listings(self) -> None:
        """Drop cached folder listings, which hide what other nodes have uploaded."""
        if self.ask("vfs/forget") is None:
            with contextlib.suppress(psutil.Error):
                self._process.send_signal(signal.SIGHUP)
                time.sleep(0.1)


def _mount_point_of(process: psutil.Process, mounted: dict[str, procfs.Mount]) -> str | None:
    if (descriptor := procfs.fuse_descriptor(process.pid)) is None:
        return None
    facts = read_proc(f"/proc/{process.pid}/fdinfo/{descriptor}")
    if connection := procfs.field(facts, b"\nfuse_connection:"):
        return next((point for point, mount in mounted.items() if mount.connection == connection), None)
    return mount_point_among(process.cmdline()[1:], process.cwd(), mounted)


def mount_point_among(arguments: list[str], folder: str, mounted: dict[str, procfs.Mount]) -> str | None:
    """For kernels that do not name a descriptor's FUSE connection. The mount point follows the remote."""
    paths = [os.path.join(folder, argument) for argument in reversed(arguments) if not argument.startswith("-")]
    for spell in (os.path.normpath, mount_point_for):
        for path in map(spell, paths):
            if path in mounted:
                return path
    return None


def find_daemons() -> list[MountDaemon]:
    """Those whose mounts this process can see."""
    if not (mounted := mounts()):
        return []
    found = []
    for pid in psutil.pids():
        with contextlib.suppress(psutil.Error, OSError):
            if read_proc(f"/proc/{pid}/comm").startswith(b"rclone"):
                process = psutil.Process(pid)
                if process.uids().real == os.getuid() and (point := _mount_point_of(process, mounted)):
                    found.append(MountDaemon(process, point, mounted[point].source))
    return found


def daemon_at(mount_point: str) -> MountDaemon | None:
    return next((daemon for daemon in find_daemons() if daemon.mount_point == mount_point), None)
