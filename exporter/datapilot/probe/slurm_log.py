"""Why Slurm ended a job, from what slurmstepd wrote at the end of its output. Nothing of the text is kept."""

import os
import re
from pathlib import Path

TAIL_BYTES = 8192
_ERROR = rb"^(?:slurmstepd[\w.-]*:|\[[\dT:.-]+\]) error: "
_REASONS = {
    "out_of_memory": rb"(?:Detected \d+ oom.kill event|Exceeded job memory limit)",
    "time_limit": rb"\*\*\* JOB .* DUE TO TIME LIMIT",
}


def reason_in(log: Path) -> str | None:
    """Where Slurm polls memory itself, the job's state is only FAILED, and this is the one place that says why."""
    try:
        with log.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
            tail = file.read(TAIL_BYTES)
    except OSError:
        return None
    return next((reason for reason, words in _REASONS.items() if re.search(_ERROR + words, tail, re.MULTILINE)), None)
