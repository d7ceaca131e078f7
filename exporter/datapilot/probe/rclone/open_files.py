"""Which of this user's processes have files open on a mount. Only /proc is read, never the mount."""

import contextlib
import os
from collections.abc import Iterator
from typing import NamedTuple

import psutil

from datapilot.probe import procfs
from datapilot.probe.context import RUN_ID_VARIABLE
from datapilot.probe.rclone.discovery import MountDaemon, mounts
from datapilot.wire.processes import read_proc


class OpenFile(NamedTuple):
    """A descriptor of some process."""

    pid: int
    path: str
    """From the top of the mount, wherever a container has bound it."""
    is_written: bool


def open_files(daemon: MountDaemon) -> Iterator[OpenFile]:
    connections = {mount.connection for mount in daemon.mounts.values()}
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if paths := procfs.open_files(pid):
                for mount in mounts(pid).values():
                    if mount.connection in connections:
                        yield from _under(mount, pid, paths)


def _under(mount: procfs.Mount, pid: int, paths: dict[str, str]) -> Iterator[OpenFile]:
    for descriptor, path in paths.items():
        if path.startswith(f"{mount.point}/"):
            with contextlib.suppress(OSError):
                flags = int(str(procfs.field(read_proc(f"/proc/{pid}/fdinfo/{descriptor}"), b"\nflags:")), 8)
                inside = mount.root.rstrip("/") + path.removeprefix(mount.point)
                yield OpenFile(pid, inside, flags & os.O_ACCMODE != os.O_RDONLY)


class Users(NamedTuple):
    """Who is using a mount just now."""

    of_the_run: bool
    others: bool


def users_of(daemon: MountDaemon, run_id: str | None) -> Users:
    """For a companion, whose parent is the wrapper of the job or run. Starting the daemon counts as a use."""
    wrapper = os.getppid()
    # What started us may keep our own log open.
    pids = {file.pid for file in open_files(daemon)} - {parent.pid for parent in psutil.Process().parents()}
    ours, others = False, False
    for pid in {*pids, daemon.pid}:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            is_marked = run_id is not None and process.environ().get(RUN_ID_VARIABLE) == run_id
            if is_marked or (wrapper != 1 and wrapper in (parent.pid for parent in process.parents())):
                ours = True
            elif pid != daemon.pid:
                others = True
    return Users(ours, others)
