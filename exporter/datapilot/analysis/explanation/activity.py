"""Whether a step was busy on CPU or waiting, and whether Rclone's traffic went with it."""

from collections.abc import Mapping, Sequence
from math import fsum
from typing import Literal, NamedTuple

from datapilot.store.job_times import TimedJob

BUSY_SHARE = 0.7
"""Of the requested cores, or of one core where the request is unknown."""
WAITING_CORES = 0.5
"""Below this, not even one thread was running half of the time."""
BRIEF_SECONDS = 1
"""In a shorter job, starting the process and the rounding of CPU time outweigh what it did."""
NOTABLE_IO_SHARE = 0.1
NOTABLE_TRAFFIC_BYTES = 8 * 2**20


class Activity(NamedTuple):
    """What a step's jobs did during their Work."""

    step: str
    state: Literal["busy", "partly_busy", "waiting"]
    average_cpu_cores: float
    cpus: float | None
    io_share: float | None
    """Its part in all the reads and writes of the run's jobs that could have gone through a mount."""
    with_rclone: bool | None
    """None where no Rclone daemon was measured, or no reads and writes."""


def activities(
    steps: Sequence[str], by_step: Mapping[str, Sequence[TimedJob]], rclone_bytes: float | None
) -> list[Activity]:
    """Of those of `steps` whose CPU time is known, and whose jobs are not too brief to tell."""
    ran = {step: [job for job in own if job.status != "cached"] for step, own in by_step.items()}
    io = {step: fsum(job.mount_bytes or 0 for job in own) for step, own in ran.items()}
    found = []
    for step in steps:
        timed = [(job.work_seconds, job.cpu_seconds, job.cpus) for job in ran[step]]
        if not (measured := [(work, cpu, cpus) for work, cpu, cpus in timed if work and cpu is not None]):
            continue
        work = fsum(work for work, _, _ in measured)
        if work / len(measured) < BRIEF_SECONDS:
            continue
        cores = fsum(cpu for _, cpu, _ in measured) / work
        has_requests = all(cpus for _, _, cpus in measured)
        cpus = round(fsum(work * (cpus or 0) for work, _, cpus in measured) / work, 6) if has_requests else None
        has_io = any(io.values()) and any(job.mount_bytes is not None for job in ran[step])
        share, with_rclone = io[step] / fsum(io.values()) if has_io else None, None
        if share is not None and rclone_bytes is not None:
            with_rclone = share >= NOTABLE_IO_SHARE and min(io[step], share * rclone_bytes) >= NOTABLE_TRAFFIC_BYTES
        found.append(Activity(step, _state(cores, cpus), cores, cpus, share, with_rclone))
    return found


def _state(cores: float, cpus: float | None) -> Literal["busy", "partly_busy", "waiting"]:
    if cores >= BUSY_SHARE * (cpus or 1):
        return "busy"
    return "waiting" if cores < WAITING_CORES else "partly_busy"
