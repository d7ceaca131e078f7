"""Wait until daemons have uploaded what was written."""

import contextlib
import os
import time
from collections.abc import Sequence

from datapilot.model.units import counted
from datapilot.probe.child import warn
from datapilot.probe.progress import progress
from datapilot.probe.rclone import cache
from datapilot.probe.rclone.discovery import MountDaemon, find_daemons
from datapilot.probe.rclone.holders import known_caches

DEFAULT_TIMEOUT_SECONDS = 600
POLL_SECONDS = 0.25


def _own_logs(daemon: MountDaemon) -> int:
    """Our stdout or stderr may be a file on the mount, which cannot be uploaded before we end."""
    paths = set()
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            paths.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return sum(path.startswith(daemon.mount_point + os.sep) for path in paths)


def _pending(daemon: MountDaemon) -> int:
    return max(daemon.queued_uploads() or 0, daemon.unsent_files() - _own_logs(daemon))


def drain(daemons: Sequence[MountDaemon], timeout: float) -> int:
    """Return how many files are still not uploaded."""
    deadline, was_clear = time.monotonic() + timeout, False
    show = progress("waiting for Rclone's uploads: {} to go")
    while daemons:
        pending = sum(map(_pending, daemons))
        # A file that has just been closed is in neither count for a moment, so look twice.
        if not pending and was_clear:
            break
        was_clear = not pending
        if pending:
            show(pending)
            if time.monotonic() > deadline or not any(daemon.is_running() for daemon in daemons):
                return pending
        time.sleep(POLL_SECONDS)
    return 0


def stranded(mount_points: Sequence[str]) -> int:
    """Count, and warn of, the files that these mounts' daemons left unsent when they died."""
    alive, total = {daemon.mount_point for daemon in find_daemons()}, 0
    for point, cache_dir in known_caches().items():
        if point in mount_points and point not in alive and (unsent := cache.unsent_files(cache_dir)):
            total += unsent
            warn(
                f"Rclone died on {point} with {counted(unsent, 'file')} not uploaded. The data is in {cache_dir};"
                " the same `datapilot rclone mount` on this node will send it"
            )
    return total
