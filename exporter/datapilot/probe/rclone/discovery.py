"""Find this user's Rclone mount daemons. Their command lines can hold secrets, and never leave this module."""

import contextlib
import os
import re
import signal
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from datapilot.probe import procfs
from datapilot.probe.rclone import cache
from datapilot.probe.rclone.allocations import allocation_of
from datapilot.probe.rclone.control import Control
from datapilot.wire.processes import START_TICK_FIELD, is_alive, process_identity, read_proc, stat_fields

OWNER_VARIABLE = "DATAPILOT_MOUNTED_FOR"
"""In the environment of a daemon that Datapilot started: the key of its run, or empty."""


def mounts(pid: int | str = "self") -> dict[str, procfs.Mount]:
    return procfs.rclone_mounts(read_proc(f"/proc/{pid}/mountinfo"))


def mount_namespace(pid: int | str = "self") -> str:
    return os.readlink(f"/proc/{pid}/ns/mnt")


def without_secrets(message: str, arguments: Iterable[str], environment: Mapping[str, str]) -> str:
    """Take out of one of Rclone's messages whatever it was given, and the queries of addresses."""
    values = [word.partition("=")[2] if word.startswith("-") else word for word in arguments]
    values += [part for value in values for part in value.replace(",", "=").split("=")[1:]]
    values += [value for name, value in environment.items() if name.startswith("RCLONE_")]
    pieces = {piece for value in values for piece in (value, value.strip("'\":"), value.partition(":")[0])}
    for secret in sorted((piece for piece in pieces if len(piece) > 3), key=len, reverse=True):
        message = message.replace(secret, "...")
    return " ".join(re.sub(r"\?\S+=\S+", "?...", message).split())[:500]


def mount_point_for(path: str) -> str:
    """The path as mountinfo would spell it. Looking at a hung mount point would hang, so that comes last."""
    mounted, path = mounts(), os.path.abspath(path)
    if path not in mounted:
        path = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    return path if path in mounted else os.path.realpath(path)


class MountDaemon:
    """One running daemon. Raises OSError or psutil.Error where it is gone or not ours."""

    def __init__(self, process: psutil.Process, served: dict[str, procfs.Mount]) -> None:
        self.pid = process.pid
        self.mounts = served
        """By mount point. Only `rclone rcd` has several."""
        self.mount_point = min(served)
        self.namespace = mount_namespace(self.pid)
        self.identity = process_identity(self.pid)
        # psutil's own start time rests on a boot time in whole seconds.
        since_boot = int(stat_fields(self.pid)[START_TICK_FIELD]) / os.sysconf("SC_CLK_TCK")
        self.started_at = round(time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + since_boot, 2)
        self._process = process
        self._arguments, self._environment = process.cmdline(), process.environ()
        self._control: Control | None = None
        self.owner = self._environment.get(OWNER_VARIABLE)
        self.allocation = allocation_of(self._environment)

    def is_running(self) -> bool:
        return bool(is_alive(self.identity))

    def is_mounted(self) -> bool:
        now = mounts().get(self.mount_point)
        return now is not None and now.connection == self.mounts[self.mount_point].connection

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

    def ask(self, command: str, **parameters: object) -> dict[str, Any] | None:
        """Ask the remote control, where the daemon has one that answers."""
        if self._control is None:
            user, password = self._option("rc-user"), self._option("rc-pass")
            with contextlib.suppress(psutil.Error, OSError):
                # The same address in another network namespace would be someone else's.
                if os.readlink(f"/proc/{self.pid}/ns/net") == os.readlink("/proc/self/ns/net"):
                    controls = (Control(socket, f"{user}:{password}" if user else None) for socket in self._sockets())
                    self._control = next((c for c in controls if (c.call("core/pid") or {}).get("pid")), None)
        return self._control.call(command, **parameters) if self._control else None

    def _ask_each_mount(self, command: str) -> list[dict[str, Any]] | None:
        if len(self.mounts) == 1 and (answer := self.ask(command)) is not None:
            return [answer]
        answers = [self.ask(command, fs=name) for name in (self.ask("vfs/list") or {}).get("vfses") or ()]
        return [answer for answer in answers if answer is not None] or None

    @property
    def cache_dir(self) -> Path:
        home = self._environment.get("XDG_CACHE_HOME") or os.path.join(self._environment.get("HOME", "/"), ".cache")
        chosen = self._option("cache-dir") or os.path.join(home, "rclone")
        return Path(chosen if os.path.isabs(chosen) else os.path.join(f"/proc/{self.pid}/cwd", chosen))

    def queued_uploads(self) -> int | None:
        """By the daemon's own account, which leaves out files that are still open."""
        if (answers := self._ask_each_mount("vfs/stats")) is None:
            return None
        disks = [answer.get("diskCache") or {} for answer in answers]
        return sum(disk.get("uploadsQueued", 0) + disk.get("uploadsInProgress", 0) for disk in disks)

    def unsent_files(self) -> set[Path]:
        """Their notes in the cache."""
        # `rclone rcd` is told each mount's cache mode later.
        if (self._option("vfs-cache-mode") or "off").lower() == "off" and "rcd" not in self._arguments:
            return set()
        # A cache that Datapilot made serves one mount. Rclone's default one serves all the user's remotes.
        sources = [mount.source for mount in self.mounts.values() if mount.nfs_port is None and self.owner is None]
        return set().union(*(cache.unsent_files(self.cache_dir, source) for source in sources or [""]))

    def last_error(self) -> str:
        message = str((self.ask("core/stats") or {}).get("lastError", ""))
        return without_secrets(message, self._arguments[2:], self._environment)

    def measures(self) -> dict[str, float]:
        """Raises OSError where the daemon is gone."""
        stats = self.ask("core/stats") or {}
        queued = self.queued_uploads() if stats else None
        figures = {
            "transferred_bytes": _bytes_transferred(stats),
            "errors": stats.get("errors"),
            "pending_uploads": len(self.unsent_files()) if queued is None else queued,
        }
        return {column: value for column, value in figures.items() if isinstance(value, int)} | self.io()

    def io(self) -> dict[str, float]:
        """Raises OSError where the daemon is gone, even if another process now has its PID."""
        counters = procfs.parse_io(read_proc(f"/proc/{self.pid}/io"))
        if not self.is_running():
            raise ProcessLookupError
        return counters

    def forget_listings(self) -> None:
        """Drop cached folder listings, which hide what other nodes have uploaded."""
        # The signal would end some of Rclone's other commands.
        if self._ask_each_mount("vfs/forget") is None and "mount" in self._arguments:
            with contextlib.suppress(psutil.Error):
                self._process.send_signal(signal.SIGHUP)
                time.sleep(0.1)


def _bytes_transferred(stats: dict[str, Any]) -> int | None:
    """Rclone counts what the server copies for it, as Azure and S3 do for each rename, although no byte travels."""
    if "serverSideCopyBytes" in stats:
        return max(int(stats["bytes"] - stats["serverSideCopyBytes"]), 0)
    # Older releases count every rename, and do not say how much that was.
    return None if stats.get("renames") else stats.get("bytes")


def served_by(process: psutil.Process, visible: dict[str, procfs.Mount]) -> dict[str, procfs.Mount]:
    """Which of these mounts the process serves."""
    descriptors = [number for number, path in procfs.open_files(process.pid).items() if path == "/dev/fuse"]
    facts = (read_proc(f"/proc/{process.pid}/fdinfo/{number}") for number in descriptors)
    connections = {procfs.field(text, b"\nfuse_connection:") for text in facts}
    if 0 in connections:
        # The same path in another mount namespace is another mount, so it is looked up in the daemon's.
        its_own, arguments = mounts(process.pid), process.cmdline()[1:]
        points = [*its_own] if "rcd" in arguments else [mount_point_among(arguments, process.cwd(), its_own)]
        connections = {mount.connection for point, mount in its_own.items() if point in points}
    ports = set()
    if any(mount.nfs_port for mount in visible.values()):
        ports = {c.laddr[1] for c in process.net_connections("tcp") if c.status == psutil.CONN_LISTEN and c.laddr}
    return {point: m for point, m in visible.items() if m.connection in connections or m.nfs_port in ports}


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
                if process.uids().real == os.getuid() and (served := served_by(process, mounted)):
                    found.append(MountDaemon(process, served))
    return found


def daemon_at(mount_point: str) -> MountDaemon | None:
    return next((daemon for daemon in find_daemons() if mount_point in daemon.mounts), None)
