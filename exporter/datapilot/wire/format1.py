"""Format 1 kept a job's keys in its details and in the spelling of its fingerprint.

Its spool files, exported tables and ledgers all pass through here.
"""

import re
from collections.abc import Mapping
from typing import Any

from datapilot.model.labels import tidy_name
from datapilot.model.records import SCHEDULER, Job, Quality
from datapilot.model.slurm import FAILURE_REASONS_BY_STATE, NEXTFLOW_PREFIX

_STATE_OF_LEDGER = ("seen_by", "nextflow_task", "zoneless", "names_no_run", "reported")
_ID_SPELLINGS = re.compile(r"slurm:[^:]*:([^:]+):\d+|(?:[^:]*:~?|~)([^:#]+)(?:#\d+)?|([0-9a-f]{16})-\d+")


def upgraded(job: Job) -> Job:
    """A job of a later format stays as it is."""
    if job.fingerprint and job.fingerprint.startswith("~"):
        job = job._replace(fingerprint=None, likeness=job.fingerprint[1:] or None)
    if job.quality == Quality.PARTIAL and job.measures and not job.watched_by:
        job = job._replace(provisional=True)
    slurm = job.details and job.details.get("slurm")
    if job.allocation or not job.details or not isinstance(slurm, dict):
        return job
    job = job._replace(scheduler_job=_text(slurm, "job"), array_task=_text(slurm, "array_task"))
    if not job.allocation:
        return job
    details = {**(job.details or {}), "slurm": {k: v for k, v in slurm.items() if k not in _STATE_OF_LEDGER}}
    reason = FAILURE_REASONS_BY_STATE.get(_text(slurm, "state") or "") if job.status in ("failed", "aborted") else None
    nodes = count if type(count := slurm.get("node_count")) is int and 0 < count < 2**31 else None
    job = job._replace(cluster=_text(slurm, "cluster"), nodes=nodes, details=details, failure_reason=reason)
    if not (seen_by := _text(slurm, "seen_by")) or not job.id.startswith("slurm:"):
        return job
    return job._replace(
        watched_by=seen_by.removeprefix("agent on ").partition(", ")[0]
        if seen_by.startswith("agent on ")
        else SCHEDULER,
        fingerprint=_text(slurm, "nextflow_task"),
        provisional=job.step.startswith(NEXTFLOW_PREFIX),
    )


def _text(fields: Mapping[str, Any], name: str) -> str | None:
    return (tidy_name(value) or None) if isinstance(value := fields.get(name), str) else None


def key_in(job_id: str) -> str:
    """A run table named one of its jobs by id. Each source spelled the job's key into that."""
    found = _ID_SPELLINGS.fullmatch(job_id)
    return next(filter(None, found.groups())) if found else job_id
