"""End a mount without losing what it has yet to send."""

import contextlib
import errno
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from datapilot.errors import DatapilotError
from datapilot.probe.child import warn
from datapilot.probe.companion import bounded
from datapilot.probe.rclone import cache
from datapilot.probe.rclone.discovery import MountDaemon, daemon_at, mounts
from datapilot.probe.rclone.holders import Holder, Holders
from datapilot.probe.rclone.namespaces import become_owner

STOP_TIMEOUT_SECONDS = 10
HUNG_SECONDS = 5


def clear_dead_mount(point: str) -> None:
    def is_dead() -> bool:
        try:
            os.statvfs(point)
        except OSError as error:
            return error.errno == errno.ENOTCONN
        return False

    if point in mounts() and not (bounded(is_dead, HUNG_SECONDS) is True and _fusermount("-uz", point)):
        raise DatapilotError(f"{point} is a mount that this user's Rclone does not serve, or that hangs")


def _fusermount(flags: str, point: str) -> bool:
    program = shutil.which("fusermount3") or shutil.which("fusermount")
    if program is not None:
        quiet = subprocess.DEVNULL
        command = [program, flags, point]
        process = subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, preexec_fn=become_owner)  # noqa: PLW1509 - no threads
        try:
            process.wait(STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
    return point not in mounts()


class Ending(NamedTuple):
    """What became of a mount. `kept_cache` is None once the cache is gone, or was never Datapilot's."""

    unmounted: bool
    kept_cache: Path | None


def end(daemon: MountDaemon, *, remove_cache: bool) -> Ending:
    """Unmount a drained daemon, under its holders' lock. A mount that is in use stays."""
    cache_dir = daemon.cache_dir if daemon.owner is not None else None
    if daemon.is_running() and daemon.is_mounted() and not _fusermount("-u", daemon.mount_point):
        return Ending(False, cache_dir)
    wait_until_gone(daemon)
    if cache_dir is not None and remove_cache and not daemon.is_running():
        with contextlib.suppress(OSError):
            if cache.remove_if_sent(cache_dir):
                return Ending(True, None)
    return Ending(True, cache_dir)


def wait_until_gone(daemon: MountDaemon) -> None:
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
    while daemon.is_running() and time.monotonic() < deadline:
        time.sleep(0.02)


def let_go(point: str, is_ours: Callable[[Holder], bool], *, keep_cache: bool = False) -> None:
    """Give up a job's or a run's hold on a mount, and end it if that was the last."""
    try:
        daemon = daemon_at(point)
        holders = Holders(point, daemon.namespace if daemon else None)
        with holders.locked():
            living = holders.living()
            holders.release(ours := list(filter(is_ours, living)))
            if daemon is None or not daemon.is_running():
                clear_dead_mount(point)
            elif ours == living and daemon.owner is not None:
                _end_if_sent(daemon, keep_cache=keep_cache)
    except DatapilotError as error:
        warn(str(error))


def _end_if_sent(daemon: MountDaemon, *, keep_cache: bool) -> None:
    point = daemon.mount_point
    if bounded(lambda: len(daemon.unsent_files()), HUNG_SECONDS) != 0:
        warn(f"{point} stays mounted until its uploads are done; they wait in {daemon.cache_dir}")
        return
    ending = end(daemon, remove_cache=not keep_cache)
    if not ending.unmounted:
        warn(f"{point} is still in use, and will be unmounted when it is free")
    elif ending.kept_cache is not None and keep_cache:
        warn(f"the Rclone cache of {point} is kept in {ending.kept_cache}")
