"""All that `datapilot run` does about Nextflow."""

import contextlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from datapilot.model.units import counted
from datapilot.probe import trial
from datapilot.probe.child import warn
from datapilot.probe.companion import Companion, Link
from datapilot.probe.context import TRACED_VARIABLE, Context
from datapilot.probe.nextflow import hook
from datapilot.probe.nextflow.background import in_foreground
from datapilot.probe.nextflow.command_line import NextflowCommand, recognise
from datapilot.probe.nextflow.log import NewLogs
from datapilot.probe.nextflow.trace_settings import with_trace
from datapilot.probe.nextflow.traces import Traces
from datapilot.probe.rclone.hooks import MountHooks
from datapilot.wire import spool

__all__ = ["Tasks", "in_foreground"]

TRACE_VARIABLE = "DATAPILOT_TRACE"
READY_SECONDS = 5
NEXTFLOW_PATIENCE_SECONDS = 60
NOTHING_MEASURED = "no job was measured, so the run stays out of the means unless its jobs arrive in another way"
HOW_TO_MEASURE = "put `datapilot job --` before each step, or `datapilot run --` directly before `nextflow run`"


class Tasks:
    """Records a run's Nextflow tasks, if it has any. The wrapper starts `command`, with `variables` added."""

    def __init__(
        self,
        context: Context,
        inherited: Mapping[str, str],
        command: list[str],
        traces: Sequence[str],
        *,
        mounts: MountHooks | None = None,
    ) -> None:
        file_name = re.sub(r"[^\w.-]+", "_", context.labels["run"], flags=re.ASCII)[:100]
        # The run around a sweep's trial follows a trace of its own, and a trial may launch several pipelines.
        mark = os.urandom(3).hex() if trial.is_inside() else context.run_key[:6]
        own_trace = os.path.abspath(f"trace-{file_name}-{mark}.txt")
        self._nextflow = nextflow = recognise(command)
        self.command = with_trace(nextflow, own_trace).words if nextflow else command
        self._traces = [*traces, *_traces_named_in(command, is_nextflow=nextflow is not None)]
        self._mount_folders = mounts.folders if mounts else []
        self._warned_of: set[str] = set()
        self.count, self.is_empty = 0, False
        """Once finished: the tasks, and whether the run had neither a task nor a `datapilot job`."""
        self.files: dict[str, list[str]] = {}
        """Once finished: the paths of the run's files by role, as far as Nextflow shows them."""

        self.variables = {TRACE_VARIABLE: own_trace, hook.HOOK_VARIABLE: hook.line(inherited, mounts)}
        if nextflow or self._traces:
            self.variables[TRACED_VARIABLE] = "1"
        if nextflow or mounts or self._traces or any("nextflow" in word.split() for word in command):
            self.variables |= hook.for_every_task()
        if nextflow:
            self._check_work_folder((nextflow.values("-w", "-work-dir") or [os.environ.get("NXF_WORK") or "work"])[-1])

        self._follower = Companion(lambda link: _follow(link, context, [*self._traces, own_trace], nextflow))
        self._follower.receive(READY_SECONDS)

    def finish(self, patience: float) -> None:
        self._follower.send("finish")
        seconds = NEXTFLOW_PATIENCE_SECONDS if self._nextflow or self._traces else patience
        while (answer := self._follower.receive(seconds)) is True:
            pass
        if not isinstance(answer, tuple):
            warn(f"the trace could not be read to its end ({answer or 'no answer'}); import it afterwards")
            return
        self.is_empty, self.count, unhooked, problems, work_folders, files = answer
        if self._traces and not self.count and not problems:
            warn(f"no tasks were written to {self._traces[0]}")
        for problem in problems:
            warn(problem)
        if self.is_empty and not trial.is_inside():
            warn(NOTHING_MEASURED if self._nextflow else f"{NOTHING_MEASURED}; {HOW_TO_MEASURE}")
        if unhooked and self._mount_folders:
            warn(f"{counted(unhooked, 'task')} ran without the mounts, since the scheduler did not pass BASH_ENV on")
        for folder in work_folders:
            self._check_work_folder(folder)
        if self._nextflow and self.count:
            self.files = _with_outputs(files, self._nextflow)

    def _check_work_folder(self, folder: str) -> None:
        folder = os.path.abspath(folder)
        for mount in self._mount_folders:
            if os.path.commonpath([folder, mount]) == mount and mount not in self._warned_of:
                self._warned_of.add(mount)
                warn(
                    f"Nextflow's work folder {folder} is on the mount {mount}. It needs symbolic links, and files that"
                    " every node sees at once, so tasks may fail or hang; choose a shared disk with -work-dir"
                )


def _follow(wrapper: Link, context: Context, patterns: list[str], nextflow: NextflowCommand | None) -> None:
    traces, new_logs = Traces(patterns), NewLogs(_log_of(nextflow))
    no_jobs = Path(spool.no_jobs_mark(context.spool_dir, context.run_key))
    with contextlib.suppress(OSError):
        no_jobs.parent.mkdir(parents=True, exist_ok=True)
        no_jobs.touch()
    wrapper.send(True)
    # The readers take long to load, and by now the command need not wait for them.
    from datapilot.probe.nextflow.follower import Follower

    found = Follower(context, traces, new_logs, is_nextflow=nextflow is not None).work(wrapper)
    is_empty = not found.tasks and os.path.exists(no_jobs)
    spool.discard(str(no_jobs))
    wrapper.send((is_empty, *found))


def _traces_named_in(command: Sequence[str], *, is_nextflow: bool) -> list[str]:
    """A script may hand its arguments on. For Nextflow itself, the log says what a bare `-with-trace` means."""
    if "-with-trace" not in command:
        return []
    following = command[command.index("-with-trace") + 1 :][:1]
    if following and not following[0].startswith("-"):
        return list(following)
    return [] if is_nextflow else ["trace-*.txt"]


def _with_outputs(files: dict[str, list[str]], nextflow: NextflowCommand) -> dict[str, list[str]]:
    """Nextflow does not say what it published, but the command may name the folder, as nf-core's always do."""
    named = nextflow.values("--outdir", "-output-dir", "-o")
    if not named or "://" in named[-1]:
        return files
    folder = os.path.abspath(named[-1])
    inputs = [path for path in files.get("input", ()) if os.path.commonpath([path, folder]) != folder]
    return files | {"input": inputs, "output": [folder]}


def _log_of(nextflow: NextflowCommand | None) -> str:
    named = nextflow.values("-log") if nextflow else []
    return named[-1] if named else os.environ.get("NXF_LOG_FILE") or ".nextflow.log"
