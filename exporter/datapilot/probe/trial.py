"""A `datapilot run` inside a sweep's trial. The trial is the run already, so this one only adds its jobs."""

import contextlib
import os
from collections.abc import Mapping, Sequence

from datapilot.probe import nesting
from datapilot.probe.child import warn
from datapilot.probe.context import RUN_ID_VARIABLE, TRIAL_VARIABLE, WALL_FILE_VARIABLE, Context


def is_inside() -> bool:
    return TRIAL_VARIABLE in os.environ and os.environ[TRIAL_VARIABLE] == os.environ.get(RUN_ID_VARIABLE)


def joined(flags: dict[str, str], files: Mapping[str, Sequence[str]]) -> Context:
    """The grid's labels and the sweep's ledger and files stand, whatever the command asks for."""
    if ignored := [*(key.replace("_", "-") for key in flags if key != "mounts"), *(f"{r}s" for r in files if files[r])]:
        warn(f"this run is a sweep's trial, so the sweep sets --{', --'.join(ignored)}")
    return Context({key: value for key, value in flags.items() if key == "mounts"})


def note_wall_time(seconds: float) -> None:
    """Only the trial's own run does this, and no run inside it."""
    if (path := os.environ.get(WALL_FILE_VARIABLE)) and TRIAL_VARIABLE not in os.environ:
        with contextlib.suppress(OSError), open(path, "w") as file:
            file.write(f"{seconds:.6f}\n")


class Step:
    """The job around the run. It leaves out an engine whose jobs are measured, as a run by itself does."""

    def __init__(self, context: Context, *, runs_an_engine: bool) -> None:
        self._runs_an_engine, self._job = runs_an_engine, None
        with contextlib.suppress(OSError, EOFError):
            self._job = nesting.outer_job(context, {})
        if self._job and runs_an_engine:
            self._job.enter()

    def end(self, *, has_tasks: bool, has_jobs: bool) -> None:
        """`has_tasks` says that a trace was followed. A `datapilot job` tells the step of itself."""
        if self._job and (has_tasks or (has_jobs and self._runs_an_engine)):
            self._job.leave({})
        elif self._job:
            self._job.withdraw()
