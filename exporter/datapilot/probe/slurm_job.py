"""What Slurm knows of the job that this process runs in."""

import os
import subprocess
from collections.abc import Mapping

from datapilot.probe.node_state import private_folder

SQUEUE_TIMEOUT_SECONDS = 3
NO_WAIT = 0
"""Stands for "submitted when it began": the allocation's wait belongs to another wrapped command."""


def keys(environment: Mapping[str, str]) -> dict[str, str]:
    """The allocation's identity, by which the ledger counts it once."""
    if not (job := environment.get("SLURM_JOB_ID", "")).isdecimal():
        return {}
    identity = {"scheduler_job": job, "cluster": environment.get("SLURM_CLUSTER_NAME", "").strip()}
    array, task = environment.get("SLURM_ARRAY_JOB_ID", ""), environment.get("SLURM_ARRAY_TASK_ID", "")
    if array.isdecimal() and task.isdecimal():
        identity["array_task"] = f"{array}_{task}"
    return {name: value[:100] for name, value in identity.items() if value}


def details(environment: Mapping[str, str]) -> dict[str, object]:
    """The same, as an export shows it."""
    shown = {name.removeprefix("scheduler_"): value for name, value in keys(environment).items()}
    return {"slurm": shown} if shown else {}


def requested(environment: Mapping[str, str]) -> dict[str, float]:
    def number(*names: str) -> int:
        return next((int(v) for name in names if (v := environment.get(name, "")).isdecimal()), 0)

    cpus = number("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE")
    mebibytes = number("SLURM_MEM_PER_NODE") or number("SLURM_MEM_PER_CPU") * cpus
    granted = {"cpus": cpus, "memory_bytes": mebibytes * 2**20, "gpus": number("SLURM_GPUS_ON_NODE")}
    return {name: value for name, value in granted.items() if value}


def claim_wait(environment: Mapping[str, str]) -> tuple[float | None, float | None]:
    """When the job was submitted and got its node. Only the first wrapped command in it is told.

    An allocation waits once, however many commands it runs. This also spares the controller.
    """
    job = environment["SLURM_JOB_ID"]
    if not job.isdecimal():
        return None, None
    cluster = environment.get("SLURM_CLUSTER_NAME", "").replace("/", "_")
    restarts = environment.get("SLURM_RESTART_COUNT", "0").replace("/", "_")
    if environment.get("SLURM_PROCID", "0") != "0":
        return NO_WAIT, None
    try:
        claim = private_folder() / f"slurm-{cluster}-{job}-{restarts}"
        claim.touch(exist_ok=False)
    except FileExistsError:
        return NO_WAIT, None
    except OSError:
        return None, None
    return _times_of(job, environment)


def _times_of(job: str, environment: Mapping[str, str]) -> tuple[float | None, float | None]:
    # SQUEUE_* variables would change what is listed.
    plain = {name: value for name, value in environment.items() if not name.startswith("SQUEUE_")}
    try:
        listing = subprocess.run(
            ["squeue", "--noheader", f"--jobs={job}", "--format=%A %V %S %B"],
            env=plain | {"SLURM_TIME_FORMAT": "%s"},
            capture_output=True,
            timeout=SQUEUE_TIMEOUT_SECONDS,
            check=False,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None, None
    # The id of an array's last task is also the array's, and lists all of its tasks.
    for fields in map(str.split, os.fsdecode(listing).splitlines()):
        if len(fields) == 4 and fields[0] == job and fields[1].isdecimal() and fields[2].isdecimal():
            # Each node keeps its own claims, so only the allocation's first node may make one.
            if fields[3] not in (environment.get("SLURMD_NODENAME", fields[3]), "n/a"):
                return NO_WAIT, None
            return float(fields[1]), float(fields[2])
    return None, None
