"""`datapilot run`: run a whole pipeline, and record it with its daemons and files."""

import os
import signal
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NoReturn

from datapilot import settings
from datapilot.errors import DatapilotError
from datapilot.model.labels import RUN_LABELS, tidy_name
from datapilot.model.records import FileSet
from datapilot.model.units import readable
from datapilot.probe import child, trial, unmeasured
from datapilot.probe.companion import Companion, release_inherited_files
from datapilot.probe.context import RUN_ID_VARIABLE, RUN_PROCESS_VARIABLE, Context
from datapilot.probe.nextflow.command_line import program_of, recognise
from datapilot.probe.nextflow.tasks import Tasks, in_foreground
from datapilot.probe.rclone.discovery import MountDaemon
from datapilot.probe.recorder import name_new_run
from datapilot.probe.run_recorder import RunRecorder
from datapilot.probe.run_sizes import Sizing
from datapilot.probe.run_storage import Storage
from datapilot.wire import codec
from datapilot.wire.processes import process_identity

READY_SECONDS = 5
LAST_RECORD_SECONDS = 15
PATIENCE_SECONDS = (5, 60)
"""How long a silent file system is waited for: as long as uploads are, within these bounds."""
STOPPED_WAITING = "stopped waiting; mounts stay until their uploads are done"


class RunRequest(NamedTuple):
    """What `datapilot run` was asked, beyond labels and delivery."""

    command: list[str]
    files: Mapping[str, Sequence[str]]
    """Paths or patterns, by role."""
    traces: Sequence[str]
    drain_timeout: float
    remotes: dict[str, str]
    """What to mount, by folder."""
    is_driven: bool = False
    """The command is an engine that measures its own jobs."""


def measure(flags: dict[str, str], request: RunRequest) -> NoReturn:
    request = request._replace(command=in_foreground(request.command))
    signals, environment = child.Signals(), child.original_environment()
    try:
        run = _Run(flags, request)
        environment |= {os.fsencode(name): os.fsencode(value) for name, value in run.variables.items()}
    except Exception as error:  # noqa: BLE001 - measuring never fails a run
        _go_on_unmeasured(error, request)
        child.become(request.command, environment, signals)

    run.begin()
    try:
        pid = child.start(run.tasks.command, environment, signals)
    except OSError as error:
        run.recorder.dismiss()
        _go_on_unmeasured(error, request)
        child.become(request.command, child.original_environment(), signals)
    run.storage.share_with(pid)
    # Its own files show which uploads cannot finish before it does.
    release_inherited_files(only_pipes=True)
    status = child.wait_for_end(pid, run.recorder)
    try:
        run.end(status)
    except Exception as error:  # noqa: BLE001 - the exit status must be the command's
        child.warn(f"could not finish measuring: {error}")
    finally:
        child.end_like(run.storage.outcome(status))


def _go_on_unmeasured(cause: Exception, request: RunRequest) -> None:
    """Not without its mounts: the command would write beside the remote, and succeed."""
    if request.remotes:
        raise cause if isinstance(cause, DatapilotError) else DatapilotError(f"cannot start the run: {cause}")
    unmeasured.warn(cause)


def _inherited_variables(context: Context) -> dict[str, str]:
    """Paths are made absolute, because jobs run in folders of their own."""
    values = {"data_dir": context.data_dir} | context.values
    values = {key: value for key, value in values.items() if key not in RUN_LABELS} | context.labels
    values |= {key: os.path.abspath(values[key]) for key in settings.PATH_KEYS if key in values}
    if "mounts" in values:
        values["mounts"] = os.pathsep.join(context.chosen_mounts)
    variables = {settings.variable_name(key): value for key, value in values.items()}
    return variables | {RUN_ID_VARIABLE: context.run_key, RUN_PROCESS_VARIABLE: process_identity(os.getpid())}


def _new_run(flags: dict[str, str], command: list[str]) -> Context:
    context = Context(flags)
    if context.run_id is not None and "run" not in flags:
        # A run inside a run is another run.
        context.labels.pop("run", None)
    name_new_run(context, context.labels.get("pipeline") or tidy_name(program_of(command)))
    return context


class _Run:
    def __init__(self, flags: dict[str, str], request: RunRequest) -> None:
        self._patience = min(max(request.drain_timeout, PATIENCE_SECONDS[0]), PATIENCE_SECONDS[1])
        self._step = None
        if trial.is_inside():
            context, request = trial.joined(flags, request.files), request._replace(files={})
            self._step = trial.Step(context, runs_an_engine=request.is_driven or bool(recognise(request.command)))
        else:
            context = _new_run(flags, request.command)
        self._request, self._context = request, context
        mentioned = [*request.command, *(os.path.abspath(p) for paths in request.files.values() for p in paths)]
        inherited = _inherited_variables(context)
        # First, so that every companion is in the mount namespace that this may make.
        self.storage = Storage(context, request.remotes, request.drain_timeout, mentioned)
        self.tasks = Tasks(context, inherited, request.command, request.traces, mounts=self.storage.hooks(inherited))
        self.variables = inherited | self.storage.variables | self.tasks.variables

        self.recorder = Companion(RunRecorder(context, mentioned, is_the_run=self._step is None).work)
        self.recorder.receive(READY_SECONDS)
        # A pipeline may stage its inputs, or delete them, so they are measured at both ends.
        self._early_inputs = Sizing(request.files, ["input"])
        self._started_at = self._began = 0.0

    def begin(self) -> None:
        self._started_at, self._began = time.time(), time.monotonic()
        self.recorder.send(("run", {"status": "running", "started_at": self._started_at}))

    def end(self, wait_status: int) -> None:
        wall = time.monotonic() - self._began
        sizes = {r: FileSet(r, time.time(), complete=False) for r, paths in self._request.files.items() if paths}
        try:
            _allow_interruption()
            self.storage.wait_for_uploads()
        except KeyboardInterrupt:
            child.warn(STOPPED_WAITING)
        except Exception as error:  # noqa: BLE001 - the run's end must still be recorded
            child.warn(f"cannot tell whether the run's files were uploaded: {error}")
        exit_code = child.exit_code(self.storage.outcome(wait_status))
        wall, status = wall + (self.storage.upload_seconds or 0), "failed" if exit_code else "succeeded"
        ending = {"status": status, "ended_at": self._started_at + wall, "exit_code": exit_code}
        if self.storage.upload_seconds is not None:
            ending["upload_seconds"] = round(self.storage.upload_seconds, 6)
        try:
            try:
                self.tasks.finish(self._patience)
            finally:
                self.recorder.send(("run", ending))
            if not any(self._request.files.values()):
                self._request = self._request._replace(files=self.tasks.files)
            if self.storage.has_waited:
                # Listing the files is not the run's traffic.
                self.recorder.send(("last reading", {}))
                self.recorder.receive(READY_SECONDS)
                sizes = self._measure_files(self.storage.daemons, uploaded=self.storage.is_uploaded)
                self.storage.let_go(keep_cache=bool(exit_code))
        except KeyboardInterrupt:
            child.warn(STOPPED_WAITING)
        finally:
            self._early_inputs.abandon()
            self._deliver(sizes, f"run {self._context.labels['run']} {status} after {readable(wall, 'seconds')}")
            trial.note_wall_time(wall)
            if self._step:
                self._step.end(has_tasks=bool(self.tasks.count), has_jobs=not self.tasks.is_empty)

    def _measure_files(self, daemons: list[MountDaemon], *, uploaded: bool) -> dict[str, FileSet]:
        if any(self._request.files.values()):
            for daemon in daemons:
                daemon.forget_listings()
        sizing = Sizing(self._request.files)
        sizes = sizing.results(self._patience)
        early = self._early_inputs.results(0).get("input")
        if early and early.complete and (early.size_bytes or 0) > (sizes["input"].size_bytes or 0):
            sizes["input"] = early
        if not all(file_set.complete for file_set in sizes.values()):
            for problem in sizing.problems:
                child.warn(f"sizes are incomplete: {problem}")
        return {role: f if uploaded or role == "input" else f._replace(complete=False) for role, f in sizes.items()}

    def _deliver(self, sizes: dict[str, FileSet], summary: str) -> None:
        for file_set in sizes.values():
            self.recorder.send(("files", codec.fields_of(file_set)))
        self.recorder.send(("finish", {}))
        while (problem := self.recorder.receive(LAST_RECORD_SECONDS)) is True:
            pass
        child.warn(summary)
        if problem != "":
            child.warn(problem or "the run's record is not stored yet: the spool or the exporter does not answer")


def _allow_interruption() -> None:
    """Once the command is over, Ctrl-C or SIGTERM ends the waiting. Those that ended the command do not."""
    while signal.sigtimedwait(child.PASSED_ON, 0):
        pass
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGINT, signal.SIGTERM))
