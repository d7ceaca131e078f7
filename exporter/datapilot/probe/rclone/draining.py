"""Wait until daemons have uploaded what was written."""

import contextlib
import math
import os
import signal
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from datapilot.model.units import counted
from datapilot.probe.child import warn
from datapilot.probe.progress import progress
from datapilot.probe.rclone import cache
from datapilot.probe.rclone.discovery import MountDaemon, find_daemons
from datapilot.probe.rclone.holders import known_caches
from datapilot.probe.rclone.open_files import open_files

DEFAULT_TIMEOUT_SECONDS = 600
POLL_SECONDS = 0.25
QUICK_POLL_SECONDS = 0.05
SETTLE_SECONDS = 0.05
"""The kernel tells a daemon that a file was closed a moment after the program has gone on."""
LOOK_SECONDS = 1
PROGRESS_BYTES = 8192
"""More than a daemon writes between two looks to answer others who read it."""
TRIES = 5
"""Rclone retries for ever, and waits twice as long each time."""
WAITING = "waiting for Rclone's uploads: {} to go"


def is_interrupted() -> bool:
    """For wrappers, which block their signals."""
    return not signal.sigpending().isdisjoint((signal.SIGINT, signal.SIGTERM, signal.SIGHUP))


def _own_logs(daemon: MountDaemon) -> int:
    """Our stdout or stderr may be a file on the mount, which cannot be uploaded before we end."""
    paths = set()
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            paths.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return sum(path.startswith(point + os.sep) for path in paths for point in daemon.mounts)


def _pending(daemon: MountDaemon) -> int:
    return max(daemon.queued_uploads() or 0, len(daemon.unsent_files()) - _own_logs(daemon))


def drain(daemons: Sequence[MountDaemon], timeout: float, on_wait: Callable[[], None] = lambda: None) -> int:
    """Wait for every file, open or not. Return how many are still not uploaded."""
    deadline, was_clear = time.monotonic() + timeout, False
    show = progress(WAITING)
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
        try:
            time.sleep(POLL_SECONDS)
        finally:
            if pending:
                on_wait()
    return 0


def wait_for_results(daemon: MountDaemon, patience: float, on_wait: Callable[[], None] = lambda: None) -> str | None:
    """Wait for the files that have been written and closed by now. Return what went wrong, if anything did.

    Other jobs may share the daemon, so what they are writing, or write later, is not waited for. A large upload takes
    as long as it takes: `patience` is for one that makes no progress.
    """
    time.sleep(SETTLE_SECONDS)
    awaited, show = daemon.unsent_files(), progress(WAITING)
    watch, next_look = _Uploads(daemon, patience), 0.0
    while awaited := set(filter(cache.is_dirty, awaited)):
        if time.monotonic() >= next_look:
            if not (awaited := _closed(awaited, daemon)):
                break
            if (trouble := watch.trouble(len(awaited))) is not None:
                unsent = f"{counted(len(awaited), 'file')} on {daemon.mount_point} did not reach the remote"
                return f"{unsent}: {trouble}. The data is kept in {daemon.cache_dir}"
            next_look = time.monotonic() + LOOK_SECONDS
            show(len(awaited))
        time.sleep(QUICK_POLL_SECONDS)
        on_wait()
    return None


def _closed(notes: set[Path], daemon: MountDaemon) -> set[Path]:
    if not (written := {file.path for file in open_files(daemon) if file.is_written}):
        return notes
    top = (daemon.ask("vfs/stats") or {}).get("diskCache", {}).get("pathMeta", "")
    return notes - {Path(top + path) for path in written}


class _Uploads:
    """Follows a daemon's uploads from one look to the next."""

    def __init__(self, daemon: MountDaemon, patience: float) -> None:
        self._daemon, self._patience = daemon, patience
        self._pending, self._written_bytes = 0, math.inf
        self._errors_before: float = 0
        self._moved_at = time.monotonic()

    def trouble(self, pending: int) -> str | None:
        """Why it is no use to wait any longer."""
        try:
            has_sent = self._daemon.io()["written_bytes"] > self._written_bytes + PROGRESS_BYTES
            errors = (self._daemon.ask("core/stats") or {}).get("errors", self._errors_before)
            queue = self._hurry()
            # Read after our questions, so that its answers do not pass for progress.
            self._written_bytes = self._daemon.io()["written_bytes"]
        except OSError:
            return "Rclone died"
        if has_sent or pending != self._pending:
            self._moved_at = time.monotonic()
        if pending != self._pending:
            self._pending, self._errors_before = pending, errors
        if queue is None:
            hopeless = (errors - self._errors_before) // TRIES
        else:
            hopeless = sum(item["tries"] - item["uploading"] >= TRIES for item in queue)
        if hopeless >= pending:
            return self._daemon.last_error() or "Rclone keeps failing"
        if time.monotonic() > self._moved_at + self._patience:
            return self._daemon.last_error() or f"nothing was sent for {self._patience:g} s"
        return "the wait was interrupted" if is_interrupted() else None

    def _hurry(self) -> list[dict[str, Any]] | None:
        """Rclone holds a closed file back in case it is opened again. Older releases do not show their queue."""
        if (answer := self._daemon.ask("vfs/queue")) is None:
            return None
        queue: list[dict[str, Any]] = answer.get("queue") or []
        for item in queue:
            if not item["tries"] and item["expiry"] > 0:
                self._daemon.ask("vfs/queue-set-expiry", id=item["id"], expiry=0)
        return queue


def stranded(mount_points: Sequence[str]) -> int:
    """Count, and warn of, the files that these mounts' daemons left unsent when they died."""
    alive, total = {daemon.mount_point for daemon in find_daemons()}, 0
    for point, cache_dir in known_caches().items():
        if point in mount_points and point not in alive and (unsent := len(cache.unsent_files(cache_dir))):
            total += unsent
            warn(
                f"Rclone died on {point} with {counted(unsent, 'file')} not uploaded. The data is in {cache_dir};"
                " the next mount of the same remote there, on this node, will send it"
            )
    return total
