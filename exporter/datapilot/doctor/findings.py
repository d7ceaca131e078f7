"""What a check found."""

from typing import Literal, NamedTuple

MAX_CLOCK_SKEW_SECONDS = 5


class Finding(NamedTuple):
    """A problem loses or falsifies figures. A warning might, or costs a feature."""

    check: str
    status: Literal["ok", "skipped", "warning", "problem"]
    detail: str
    fix: str | None = None


def clock_finding(other: str, seconds_ahead: float, uncertainty: float = 0) -> Finding:
    """Judge another clock that is this far ahead of ours."""
    if abs(seconds_ahead) <= MAX_CLOCK_SKEW_SECONDS + uncertainty:
        return Finding("clock", "ok", f"This host agrees with {other}.")
    return Finding(
        "clock",
        "problem",
        f"This host is {abs(seconds_ahead):,.0f} s {'behind' if seconds_ahead > 0 else 'ahead of'} {other}.",
        "Synchronise both by NTP. Pending and wall times span clocks, and so do alerts.",
    )
