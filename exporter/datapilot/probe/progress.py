"""Tell the user what a long wait is for."""

import time
from collections.abc import Callable

from datapilot.probe.child import warn

FIRST_PROGRESS_SECONDS, PROGRESS_SECONDS = 1, 5


def progress(text: str) -> Callable[[int], None]:
    """Show a count in `text` while a wait goes on. Plain lines, since this often ends up in a job's log."""
    next_line = time.monotonic() + FIRST_PROGRESS_SECONDS

    def show(count: int) -> None:
        nonlocal next_line
        if time.monotonic() >= next_line:
            next_line = time.monotonic() + PROGRESS_SECONDS
            warn(text.format(f"{count:,}"))

    return show
