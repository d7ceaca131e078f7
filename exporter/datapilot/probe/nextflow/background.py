"""`nextflow -bg`. Its launcher would return at once and end the run, so the wrapper goes to the background instead."""

import contextlib
import os
import signal
import time
from pathlib import Path

from datapilot.probe.child import end_like
from datapilot.probe.nextflow.command_line import recognise

POLL_SECONDS = 0.02
NOTING_PID = ("bash", "-c", 'echo $$ > "$0"; exec "$@"')


def in_foreground(command: list[str]) -> list[str]:
    """The command for the wrapper to wait for. With -bg, only a forked wrapper returns from here."""
    nextflow = recognise(command)
    if nextflow is None or not nextflow.has("-bg"):
        return command
    pid_file = Path(os.environ.get("NXF_PID_FILE") or ".nextflow.pid")
    try:
        pid_file.write_text("")
    except OSError:
        pid_file = Path(os.devnull)
    if wrapper := os.fork():
        _return_once_started(wrapper, pid_file)
    # As a shell starts a command with &.
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number in (signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, signal.SIG_IGN)
    nextflow = nextflow.without("-bg")
    if not nextflow.has("-ansi-log"):
        nextflow = nextflow.with_run_options("-ansi-log", "false")
    return [*NOTING_PID, str(pid_file), *nextflow.words]


def _return_once_started(wrapper: int, pid_file: Path) -> None:
    """A wrapper that fails before Nextflow starts, as on a bad mount, still gives the caller its status."""
    with contextlib.suppress(OSError):
        while pid_file.is_file() and not pid_file.stat().st_size:
            if (ended := os.waitpid(wrapper, os.WNOHANG))[0]:
                end_like(ended[1])
            time.sleep(POLL_SECONDS)
    os._exit(0)
