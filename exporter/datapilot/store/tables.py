"""Runs and jobs as flat rows, under the column names that users see."""

from collections.abc import Mapping
from typing import Any

from datapilot.identity.attempts import Attempt
from datapilot.identity.failures import reason_of
from datapilot.model.labels import RUN_LABELS
from datapilot.model.measures import DAEMON_MEASURES, EFFICIENCY, JOB_COLUMNS, JOB_METRICS, OCCASIONAL, RUN_TOTALS
from datapilot.model.records import JOB_STATUSES, ROLES, Labels
from datapilot.model.units import iso_time
from datapilot.store.summary import RunSummary

OCCASIONAL_KEYS = tuple(measure.column for measure in OCCASIONAL)
RUN_KEYS = (
    *(*RUN_LABELS, "status", "compared", "started_at", "ended_at", "wall_seconds", "jobs"),
    *(f"{status}_jobs" for status in (*JOB_STATUSES, "retried")),
    *(measure.column for measure in JOB_METRICS if measure not in OCCASIONAL),
    *(f"rclone_{measure.column}" for measure in DAEMON_MEASURES),
    *(f"{role}_{what}" for role in ROLES for what in ("bytes", "files")),
    *("caveats", "upload_seconds"),
    *(measure.column for measure in EFFICIENCY),
    *("tags", "note", "excluded"),
    *(measure.column for measure in RUN_TOTALS if measure in OCCASIONAL),
)
JOB_KEYS = (
    *(*RUN_LABELS, "job", "step", "attempt", "status", "exit_code", "node"),
    *("submitted_at", "started_at", "ended_at"),
    *(column for column in JOB_COLUMNS if column not in OCCASIONAL_KEYS),
    *("failure_reason", *OCCASIONAL_KEYS),
)


def run_row(run: RunSummary) -> dict[str, Any]:
    """Every key of RUN_KEYS, with None for what is unknown."""
    row = {
        **run.labels._asdict(),
        "status": run.status,
        "compared": run.compared,
        "started_at": iso_time(run.started_at),
        "ended_at": iso_time(run.ended_at),
        "wall_seconds": run.wall_seconds,
        "upload_seconds": run.upload_seconds,
        "jobs": run.job_count,
        **{f"{status}_jobs": run.jobs_by_status.get(status, 0) for status in JOB_STATUSES},
        "retried_jobs": None if "retries_uncounted" in run.caveats else sum(run.retried_jobs.values()),
        **{measure.column: run.totals.get(measure.column) for measure in RUN_TOTALS},
        **{f"rclone_{column}": value for column, value in run.rclone.items()},
        **{f"{role}_bytes": file_set.size_bytes for role, file_set in run.files.items()},
        **{f"{role}_files": file_set.files for role, file_set in run.files.items()},
        **run.efficiency,
        "caveats": " ".join(run.caveats),
        **remark_columns(run),
    }
    return {key: row.get(key) for key in RUN_KEYS}


def remark_columns(run: RunSummary) -> dict[str, Any]:
    return {"tags": dict(run.tags) or None, "note": run.note, "excluded": "excluded" in run.caveats}


def job_row(labels: Labels, attempt: Attempt) -> dict[str, Any]:
    """Every key of JOB_KEYS, with None for what is unknown."""
    job = attempt.job
    return {
        **labels._asdict(),
        "job": attempt.label,
        "step": job.step,
        "attempt": attempt.number,
        "status": job.status,
        "exit_code": job.exit_code,
        "node": job.node,
        "submitted_at": iso_time(job.submitted_at),
        "started_at": iso_time(job.started_at),
        "ended_at": iso_time(job.ended_at),
        **{column: job.measures.get(column) for column in JOB_COLUMNS},
        "average_cpu_cores": average_cpu_cores(job.measures),
        "failure_reason": reason_of(job),
    }


def average_cpu_cores(measures: Mapping[str, float]) -> float | None:
    """As the source states it, or else from CPU time and Work."""
    cpu, work = measures.get("cpu_seconds"), measures.get("work_seconds")
    return measures.get("average_cpu_cores", round(cpu / work, 6) if cpu is not None and work else None)
