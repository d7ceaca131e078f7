"""What a scheduler ends all at once: a batch job, or a step of one. A daemon dies with the one that started it."""

import os
from collections.abc import Mapping

from datapilot.wire.processes import process_identity

JOB_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID")
RUN_ALLOCATION_VARIABLE = "DATAPILOT_RUN_ALLOCATION"
"""Where `datapilot run` itself is."""


def allocation_of(environment: Mapping[str, str] = os.environ) -> str:
    """JOB or JOB.STEP, and empty outside a batch job."""
    job = next(filter(None, map(environment.get, JOB_VARIABLES)), "")
    return f"{job}.{step}" if job and (step := environment.get("SLURM_STEP_ID")) else job


def is_with_the_run() -> bool:
    return allocation_of() == os.environ.get(RUN_ALLOCATION_VARIABLE, "")


def outlasts_ours(allocation: str) -> bool:
    """Whether a daemon that was started there can be relied on from here."""
    ours = allocation_of()
    return allocation in ("", ours, ours.partition(".")[0], os.environ.get(RUN_ALLOCATION_VARIABLE))


def has_several_tasks_on_a_node() -> bool:
    """As an MPI step has."""
    tasks, nodes = (os.environ.get(f"SLURM_STEP_NUM_{name}") for name in ("TASKS", "NODES"))
    return tasks != nodes


def first_process() -> list[str]:
    """The script or task that Slurm started, where there is one."""
    try:
        return [process_identity(int(os.environ["SLURM_TASK_PID"]))]
    except (KeyError, ValueError, OSError):
        return []
