"""What would make trials fail, or mean something else than the file says, found before any of them runs."""

import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from datapilot.errors import DatapilotError, InputError
from datapilot.sweep.definition import Definition
from datapilot.sweep.executors import Slurm, usable_cpus
from datapilot.sweep.places import Storage
from datapilot.sweep.trials import Trial

RCLONE_TIMEOUT_SECONDS = 60


def check(sweep: Definition, trials: Sequence[Trial], slurm: Slurm, *, is_dry_run: bool) -> list[str]:
    """Raise, or return warnings. `trials` has one of each point. Only nodes can tell what folders they have."""
    local = [trial for trial in trials if trial.compute.sbatch is None]
    if (most := max((trial.point.cpus or 0 for trial in local), default=0)) > (usable := len(usable_cpus())):
        advice = "Use `leave_out` for those." if sweep.points[0].compute else "See --sbatch."
        raise DatapilotError(f"the grid asks for {most} CPUs, and only {usable} can be used here. {advice}")
    for storage in dict.fromkeys(filter(None, (trial.point.storage for trial in local))):
        if storage.path and not _is_writable(storage.path):
            cause = f"storage {storage.label}: {storage.path} is not a folder that you can write to"
            raise InputError(sweep.path, cause, storage.line)
    if local and sweep.work and not _is_writable(sweep.work):
        raise InputError(sweep.path, f"work: {sweep.work} is not a folder that you can write to")
    for storage in dict.fromkeys(trial.storage for trial in trials if trial.storage.remote):
        if problem := _against_remote(sweep, storage, is_used_here=any(trial.storage == storage for trial in local)):
            raise InputError(sweep.path, f"storage {storage.label}: {problem}", storage.line)
    requests = {(t.compute, t.point.cpus, t.point.memory_mebibytes): t for t in trials if t.point.compute}
    for trial in requests.values() if shutil.which("sbatch") or not is_dry_run else ():
        try:
            if trial.compute.sbatch is not None:
                slurm.try_options(trial)
        except DatapilotError as error:
            raise InputError(sweep.path, f"compute {trial.labels.compute}: {error}", trial.compute.line) from None
    if len({trial.point.memory_mebibytes for trial in local}) > 1:
        return ["Outside Slurm, memory is not limited. The command is only told it, in SWEEP_MEMORY_MB."]
    return []


def _is_writable(folder: Path) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.W_OK)


def _against_remote(sweep: Definition, storage: Storage, *, is_used_here: bool) -> str | None:
    if not {":", "="}.isdisjoint(str(sweep.path)):
        return "a remote is mounted beside this file, so the file's path can hold no ':' or '='"
    if shutil.which("rclone") is None:
        return "rclone is not on PATH" if is_used_here else None
    name = (storage.remote or "").partition(":")[0]
    if f"{name.lower()}:" not in _rclone("listremotes").stdout.lower().splitlines():
        return f"Rclone knows no remote called {name}; see `rclone listremotes`"
    # As a variable, a misspelt flag would be ignored, and the sweep would compare a setting with itself.
    for flag, value in storage.flags:
        if _rclone("mount", f"{flag}={value}", "--help").returncode:
            return f"`rclone mount` does not take {flag}, or not with that value"
    return None


def _rclone(*arguments: str) -> "subprocess.CompletedProcess[str]":
    try:
        return subprocess.run(
            ["rclone", *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=RCLONE_TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        raise DatapilotError(f"rclone gave no answer in {RCLONE_TIMEOUT_SECONDS} s") from None
