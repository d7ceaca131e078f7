"""Why a run failed: the first failure that mattered, and whether failures gather on a node."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from datapilot.analysis.explanation.nodes import Gathering, gathering_of
from datapilot.identity.attempts import UNSUCCESSFUL, Attempt
from datapilot.identity.failures import reason_of, signal_in
from datapilot.model.records import Job
from datapilot.store.job_times import TimedJob

NEAR_REQUEST = 0.9
_NEXTFLOW_HASH = re.compile(r"[0-9a-f]{2}/[0-9a-f]{6}")


class FailedJob(NamedTuple):
    """The last unsuccessful attempt of a job."""

    job: str
    step: str
    status: str
    handling: str
    failure_reason: str | None
    exit_code: int | None
    signal: str | None
    probably_memory: bool
    """It was killed while its peak was near its request."""
    peak_resident_memory_bytes: float | None
    memory_bytes: float | None
    work_seconds: float | None
    node: str | None
    attempt: int | None
    scheduler_job: str | None
    log: str | None


class Failures(NamedTuple):
    """All that went wrong in a run."""

    first: FailedJob | None
    """The first that was final. If there is none, the first that was retried or ignored."""
    final_jobs: int
    retried_attempts: int
    ignored_jobs: int
    aborted_jobs: int
    gathering: Gathering | None


def failures_in(attempts: Sequence[Attempt], all_jobs: Sequence[TimedJob]) -> Failures:
    """`attempts` must hold every unsuccessful one."""
    unsuccessful = [attempt for attempt in attempts if attempt.job.status in UNSUCCESSFUL]
    failed = [attempt for attempt in unsuccessful if attempt.job.status != "aborted"]
    cancelled = [attempt for attempt in unsuccessful if attempt.job.status == "aborted" and attempt.job.failure_reason]
    first = min((*failed, *cancelled), key=_importance, default=None)
    handlings = Counter(attempt.handling for attempt in failed)
    return Failures(
        first and _described(first),
        handlings["final"],
        handlings["retried"],
        handlings["ignored"],
        len(unsuccessful) - len(failed),
        gathering_of(((one.label, one.job.step, one.job.node) for one in failed), all_jobs),
    )


def _importance(attempt: Attempt) -> tuple[bool, bool, float, str]:
    job = attempt.job
    # A lost job has no end, but its Work runs up to its last report.
    last_seen = job.started_at and job.started_at + job.measures.get("work_seconds", 0)
    # Engines cancel their other jobs after a failure, and a scheduler's whole seconds can put those first.
    return (attempt.handling != "final", job.status == "aborted", job.ended_at or last_seen or math.inf, attempt.label)


def _described(attempt: Attempt) -> FailedJob:
    job, reason = attempt.job, reason_of(attempt.job)
    peak, requested = job.measures.get("peak_resident_memory_bytes"), job.measures.get("memory_bytes")
    signal = found.name if (found := signal_in(job.exit_code)) else None
    was_near = bool(peak and requested and peak >= NEAR_REQUEST * requested)
    return FailedJob(
        *(attempt.label, job.step, job.status, attempt.handling, reason, job.exit_code, signal),
        reason == "signal" and signal == "SIGKILL" and was_near,
        *(peak, requested, job.measures.get("work_seconds"), job.node, attempt.number, job.allocation, _log_of(job)),
    )


def _log_of(job: Job) -> str | None:
    if isinstance(path := (job.details or {}).get("log"), str):
        return "".join(filter(str.isprintable, path))
    if job.fingerprint and _NEXTFLOW_HASH.fullmatch(job.fingerprint):
        return f"work/{job.fingerprint}*/.command.log"
    return None
