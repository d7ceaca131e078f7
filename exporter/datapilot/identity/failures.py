"""Why a job failed, as far as the evidence goes."""

import signal

from datapilot.model.records import Job

_SIGNAL_BASE = 128
_LAST_SIGNAL = 31
"""Higher codes are far more often a program's own than a real-time signal."""


def reason_of(job: Job) -> str | None:
    """What a source stated, or else what the status and exit code show. Exit 137 alone is only a signal."""
    if job.status not in ("failed", "aborted", "lost"):
        return None
    return job.failure_reason or evident_reason(job.status, job.exit_code)


def evident_reason(status: str, exit_code: int | None) -> str | None:
    """An engine aborts jobs because the run is over, so those have no reason of their own."""
    if status == "lost":
        return "lost"
    if status != "failed" or not exit_code:
        return None
    return "signal" if signal_in(exit_code) else "exit_code"


def signal_in(exit_code: int | None) -> signal.Signals | None:
    """Shells add 128 to the number of a fatal signal. Python negates it, but -1 is anyone's word for an error."""
    code = exit_code or 0
    number = -code if code < -1 else code - _SIGNAL_BASE
    return signal.Signals(number) if 0 < number <= _LAST_SIGNAL else None
