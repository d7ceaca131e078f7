"""Slurm's terms, shared by the agent, the sacct reader and the ledger."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from datapilot.model.labels import MAX_LABEL_LENGTH, RUN_LABELS, UNKNOWN, checked_label, tidy_name
from datapilot.model.records import OPEN_JOB_STATUSES, Job, Labels, Quality

LISTING_FORMAT = "sacct listing"
NEXTFLOW_PREFIX = "nf-"
"""How Nextflow begins the name of every job that it submits."""
STATUSES = {
    **dict.fromkeys(("PENDING", "CONFIGURING", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD"), "pending"),
    **dict.fromkeys(("EXPEDITING", "POWER_UP_NODE"), "pending"),
    **dict.fromkeys(
        ("RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "COMPLETING", "STAGE_OUT", "UPDATE_DB"), "running"
    ),
    # Accounting closes a job's record when its size changes, and opens another.
    **dict.fromkeys(("COMPLETED", "RESIZING"), "completed"),
    **dict.fromkeys(("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "DEADLINE"), "failed"),
    **dict.fromkeys(("PREEMPTED", "REQUEUED", "SPECIAL_EXIT", "LAUNCH_FAILED", "RECONFIG_FAIL"), "failed"),
    **dict.fromkeys(("CANCELLED", "REVOKED"), "aborted"),
}
FAILURE_REASONS_BY_STATE = {
    "OUT_OF_MEMORY": "out_of_memory",
    **dict.fromkeys(("TIMEOUT", "DEADLINE"), "time_limit"),
    **dict.fromkeys(("NODE_FAIL", "BOOT_FAIL", "LAUNCH_FAILED"), "node_failure"),
    "PREEMPTED": "preempted",
    **dict.fromkeys(("CANCELLED", "REVOKED"), "cancelled"),
}
MAX_COMMENT_LENGTH = 4096
_LABEL = re.compile(rf"""(?:^|(?<=[\s,;]))({"|".join(RUN_LABELS)})=(?:"([^"]*)"|'([^']*)'|([^\s,;]*))""")
_SNAKEMAKE_LAUNCH = re.compile(r"(?:([\w-]{1,50})_)?([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SNAKEMAKE_RULE = re.compile(r"rule_([\w.-]{1,200}?)(?:_wildcards_|$)")
_NEXTFLOW_FOLDER = re.compile(r"/([0-9a-f]{2}/[0-9a-f]{6})[0-9a-f]{24}/?$")


class Allocation(NamedTuple):
    """One attempt of a Slurm job, as the scheduler states it."""

    job: str | None
    """The job's own number. Each task of an array has one too, though sacct shows it only if asked."""
    array_task: str | None
    """Such as 7_1."""
    name: str
    state: str
    cluster: str | None = None
    exit_code: int | None = None
    submitted_at: float | None = None
    started_at: float | None = None
    ended_at: float | None = None
    elapsed_seconds: float | None = None
    nodes: str | None = None
    node_count: int | None = None
    cpus: float | None = None
    memory_bytes: float | None = None
    attempt: int = 1
    comment: str = ""
    folder: str = ""
    gpus: float | None = None

    @property
    def key(self) -> str:
        """The id that people see."""
        return self.array_task or self.job or UNKNOWN

    @property
    def has_ended(self) -> bool:
        return STATUSES[self.state] not in OPEN_JOB_STATUSES


def own_run_name(key: str) -> str:
    """The run of a job that names none. An array's tasks share one, and `datapilot job` chooses the same."""
    return f"slurm-{key.partition('_')[0]}"[:MAX_LABEL_LENGTH]


def is_own_run_name(name: str, job: Job | None) -> bool:
    """Whether a report's run is only the one that nobody named. A daemon's reading comes with no job."""
    if job is None:
        return re.fullmatch(r"slurm-\d+", name) is not None
    return job.allocation is not None and name == own_run_name(job.allocation)


def labels_in(comment: str) -> tuple[Labels, list[str]]:
    """The labels of a comment such as `run=a storage="local disk"`, and what is wrong with any left out."""
    found, faults = {}, []
    for name, *spellings in _LABEL.findall(comment[:MAX_COMMENT_LENGTH]):
        try:
            found[name] = checked_label(name, "".join(spellings))
        except ValueError as error:
            faults.append(str(error))
    return Labels(**found), faults


def snakemake_run(job_name: str) -> str | None:
    """Snakemake's Slurm executor names all jobs of a launch alike: UUID, or PREFIX_UUID."""
    found = _SNAKEMAKE_LAUNCH.fullmatch(job_name) if len(job_name) >= 36 else None
    return f"{found[1] or 'snakemake'}-{found[2]}" if found else None


def step_of(allocation: Allocation) -> str:
    """The job's name, or for Snakemake the rule that its comment names. The wildcards there are not kept."""
    if allocation.name and not snakemake_run(allocation.name):
        return tidy_name(allocation.name) or UNKNOWN
    rule = _SNAKEMAKE_RULE.match(allocation.comment)
    return rule[1] if rule else UNKNOWN


def gpus_in(tres: Mapping[str, float | None]) -> float | None:
    """A cluster tracks all GPUs as gres/gpu, or those of each model as gres/gpu:a100, or both."""
    return tres.get("gres/gpu") or sum([n for name, n in tres.items() if n and name.startswith("gres/gpu:")]) or None


def shell_exit_code(code: int | None, signal: int | None) -> int | None:
    """As a shell and `datapilot job` give it. Slurm marks an out-of-memory kill with a signal that does not exist."""
    if signal:
        return 128 + signal if signal <= 64 else None
    return code


def job_from(allocation: Allocation, usage: Mapping[str, float], watched_by: str, *, zoneless: bool = False) -> Job:
    """The comment and the folder are not kept: only the hash of a Nextflow task, if the folder is one's."""
    status, step, key = STATUSES[allocation.state], step_of(allocation), allocation.key
    number, array_task, cluster, node_count = (
        allocation.job,
        allocation.array_task,
        allocation.cluster,
        allocation.node_count,
    )
    submitted_at, ended_at = allocation.submitted_at, None if status in OPEN_JOB_STATUSES else allocation.ended_at
    task = _NEXTFLOW_FOLDER.search(allocation.folder)
    measures = {**usage, **_spans(allocation)}
    requested = {"cpus": allocation.cpus, "memory_bytes": allocation.memory_bytes, "gpus": allocation.gpus}
    for column, amount in requested.items():
        if amount:
            measures[column] = amount
    described = {
        "job": number,
        "array_task": array_task,
        "cluster": cluster,
        "state": allocation.state,
        "node_count": node_count,
    }
    # Python takes twice as long over a call with more than fifteen keywords.
    return Job(
        f"slurm:{cluster or ''}:{key}:{round(submitted_at or allocation.attempt)}",
        # With its id in the name, no job can pass for the retry of another.
        f"{step[:MAX_LABEL_LENGTH]} ({key})",
        step,
        status,
        measures,
        allocation.attempt,
        # Slurm says 0 of jobs that it ended itself, and of those that still run.
        0 if status == "completed" else allocation.exit_code or None,
        tidy_name(allocation.nodes or "") or None,
        submitted_at,
        allocation.started_at,
        ended_at,
        on_failure="retry" if allocation.state == "REQUEUED" else None,
        # So that a listing with sure times outranks one without.
        quality=int(Quality.ROUNDED if zoneless or not submitted_at else Quality.REPORTED),
        details={"slurm": {name: value for name, value in described.items() if value}},
        fingerprint=task[1] if task else None,
        failure_reason=_failure_reason(allocation, usage),
        scheduler_job=number,
        array_task=array_task,
        cluster=cluster or None,
        nodes=node_count or None,
        watched_by=watched_by,
        provisional=step.startswith(NEXTFLOW_PREFIX),
    )


def _failure_reason(allocation: Allocation, usage: Mapping[str, float]) -> str | None:
    # Without cgroups, Slurm kills a job that it samples above its memory, and only calls it FAILED.
    # sacct takes 128 off the exit code of a shell that lost its command in that way.
    was_killed = allocation.state == "FAILED" and allocation.exit_code in (9, 137)
    if was_killed and 0 < (allocation.memory_bytes or 0) < usage.get("peak_resident_memory_bytes", 0):
        return "out_of_memory"
    return FAILURE_REASONS_BY_STATE.get(allocation.state)


def _spans(allocation: Allocation) -> dict[str, float]:
    submitted, started, work = allocation.submitted_at, allocation.started_at, allocation.elapsed_seconds
    has_ended = allocation.has_ended
    ended = allocation.ended_at if has_ended else None
    if work is None and started and ended:
        work = ended - started
    spans = {} if work is None else {"work_seconds": work}
    if submitted and (waited_until := started or (ended if work is None else None)):
        spans["pending_seconds"] = waited_until - submitted
    if has_ended and work is not None:
        spans["execution_seconds"] = work
    if has_ended and "pending_seconds" in spans and (work is not None or not started):
        spans["full_seconds"] = spans["pending_seconds"] + (work or 0)
    return spans
