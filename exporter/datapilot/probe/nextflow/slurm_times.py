"""When and where Slurm ran a task. Nextflow knows only when it next looked, which is up to a poll later."""

import os
import re
import subprocess
from collections.abc import Collection

from datapilot.model.measures import TIMES
from datapilot.model.records import Job
from datapilot.model.slurm import FAILURE_REASONS_BY_STATE, Allocation, gpus_in
from datapilot.readers.slurm.sacct_text import tres_in

TIMEOUT_SECONDS = 10
JOBS_PER_QUESTION = 500
SAME_JOB_SECONDS = 600
"""A job that Slurm got much earlier or later than the task was submitted only has the same number."""
SPANS = {measure.column for measure in TIMES}
NATIVE_ID = re.compile(r"\d+(?:_\d+)?")
NOT_OVER = ("PENDING", "CONFIGURING", "RUNNING", "SUSPENDED", "STOPPED", "SIGNALING", "REQUEUED", "RESIZING")
QUEUE_FIELDS = "JobArrayID:|,JobID:|,Cluster:|,State:|,SubmitTime:|,StartTime:|,EndTime:|,NodeList:|,tres-alloc:"
ACCOUNT_FIELDS = "JobID,JobIDRaw,Cluster,State,Submit,Start,End,NodeList,AllocTRES"


def ended_jobs(native_ids: Collection[str]) -> dict[str, Allocation]:
    """The controller remembers a job for some minutes. Accounting, where a site has it, knows the rest."""
    found: dict[str, Allocation] = {}
    wanted = sorted(native_ids)
    for start in range(0, len(wanted), JOBS_PER_QUESTION):
        batch = wanted[start : start + JOBS_PER_QUESTION]
        found |= _ask(batch, "squeue", "--states=all", "--array", f"--user={os.geteuid()}", f"--Format={QUEUE_FIELDS}")
        if forgotten := [job for job in batch if job not in found]:
            found |= _ask(forgotten, "sacct", "--allocations", "--parsable2", f"--format={ACCOUNT_FIELDS}")
    return {key: job for key, job in found.items() if job.state not in NOT_OVER and job.ended_at}


def _ask(jobs: list[str], *command: str) -> dict[str, Allocation]:
    plain = {name: value for name, value in os.environ.items() if not name.startswith(("SQUEUE_", "SACCT_"))}
    try:
        listing = subprocess.run(
            [*command, "--noheader", f"--jobs={','.join(jobs)}"],
            env=plain | {"SLURM_TIME_FORMAT": "%s"},
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
            start_new_session=True,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return {}
    return parse(os.fsdecode(listing))


def parse(listing: str) -> dict[str, Allocation]:
    found = {}
    for cells in ([cell.strip() for cell in line.split("|")] for line in listing.splitlines()):
        if len(cells) != ACCOUNT_FIELDS.count(",") + 1 or not NATIVE_ID.fullmatch(cells[0]):
            continue
        key, number, cluster, state, *times, nodes, granted = cells
        submitted, started, ended = (float(text) if text.isdecimal() else None for text in times)
        try:
            tres = tres_in(granted)
        except ValueError:
            tres = {}
        ran = nodes not in ("", "None assigned")
        found[key] = Allocation(
            job=number,
            array_task=key if "_" in key else None,
            name="",
            state=state.partition(" ")[0],
            cluster=cluster or None,
            submitted_at=submitted,
            started_at=started if ran else None,
            ended_at=ended,
            nodes=nodes if ran else None,
            cpus=tres.get("cpu"),
            memory_bytes=tres.get("mem"),
            gpus=gpus_in(tres),
        )
    return found


def marked(job: Job, native_id: str) -> Job:
    """So that the ledger counts the task once when Slurm's own account of it arrives."""
    return job._replace(array_task=native_id) if "_" in native_id else job._replace(scheduler_job=native_id)


def timed_by(job: Job, slurm: Allocation) -> Job:
    """The time of submission stays Nextflow's, since the ledger knows the task by it."""
    if not (slurm.submitted_at and slurm.ended_at):
        return job
    if job.submitted_at and abs(job.submitted_at - slurm.submitted_at) > SAME_JOB_SECONDS:
        return job
    # Where the script's own time is missing, Nextflow gives the span between two of its polls as Work.
    work = (
        job.measures.get("work_seconds") if "cpu_seconds" in job.measures or "setup_seconds" in job.measures else None
    )
    granted = {"cpus": slurm.cpus, "memory_bytes": slurm.memory_bytes, "gpus": slurm.gpus}
    measures = {name: value for name, value in granted.items() if value}
    measures |= {name: value for name, value in job.measures.items() if name not in SPANS}
    ended_at = slurm.ended_at
    measures["pending_seconds"] = (slurm.started_at or ended_at) - slurm.submitted_at
    if slurm.started_at:
        # Slurm counts whole seconds, so a job can seem up to one shorter than its own script.
        if work is not None and 0 < slurm.started_at + work - ended_at < 1:
            ended_at = slurm.started_at + work
        measures["execution_seconds"] = execution = round(ended_at - slurm.started_at, 3)
        measures["work_seconds"] = execution if work is None else work
        if work is not None:
            measures["setup_seconds"] = round(execution - work, 3)
    measures["full_seconds"] = round(ended_at - slurm.submitted_at, 3)
    identity = {"job": slurm.job, "array_task": slurm.array_task, "cluster": slurm.cluster, "state": slurm.state}
    return job._replace(
        measures=measures,
        node=slurm.nodes or job.node,
        started_at=slurm.started_at,
        ended_at=ended_at,
        details={"slurm": {name: value for name, value in identity.items() if value}},
        scheduler_job=slurm.job,
        array_task=slurm.array_task,
        cluster=slurm.cluster,
        failure_reason=FAILURE_REASONS_BY_STATE.get(slurm.state) if job.status == "failed" else None,
    )
