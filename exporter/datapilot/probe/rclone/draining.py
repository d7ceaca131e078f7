"""Wait until daemons have uploaded what was written."""

import time
from collections.abc import Sequence

from datapilot.probe.progress import progress
from datapilot.probe.rclone.discovery import MountDaemon

DEFAULT_TIMEOUT_SECONDS = 600
POLL_SECONDS = 0.25


def _pending(daemon: MountDaemon) -> int:
    return max(daemon.queued_uploads() or 0, daemon.unsent_files())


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
