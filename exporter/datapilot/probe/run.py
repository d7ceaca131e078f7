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
from datapilot.model.units import counted, readable
from datapilot.probe import child, unmeasured
from datapilot.probe.companion import Companion, bounded, release_inherited_files
from datapilot.probe.context import RUN_ID_VARIABLE, RUN_PROCESS_VARIABLE, Context
from datapilot.probe.nextflow.command_line import program_of
from datapilot.probe.nextflow.tasks import Tasks, in_foreground
from datapilot.probe.rclone import mounting
from datapilot.probe.rclone.discovery import MountDaemon, daemon_at
from datapilot.probe.rclone.draining import drain, stranded
from datapilot.probe.rclone.holders import Holder, Holders, known_caches
from datapilot.probe.rclone.readings import serving
from datapilot.probe.recorder import name_new_run
from datapilot.probe.run_recorder import RunRecorder
from datapilot.probe.run_sizes import Sizing
from datapilot.wire import codec
from datapilot.wire.processes import process_identity

READY_SECONDS = 5
LAST_RECORD_SECONDS = 15
PATIENCE_SECONDS = (5, 60)
"""How long a silent file system is waited for: as long as uploads are, within these bounds."""


class RunRequest(NamedTuple):
    """What `datapilot run` was asked, beyond labels and delivery."""

    command: list[str]
    files: Mapping[str, Sequence[str]]
    """Paths or patterns, by role."""
    traces: Sequence[str]
    drain_timeout: float


def measure(flags: dict[str, str], request: RunRequest) -> NoReturn:
    request = request._replace(command=in_foreground(request.command))
    signals, environment = child.Signals(), child.original_environment()
    try:
        run = _Run(flags, request)
        environment |= {os.fsencode(name): os.fsencode(value) for name, value in run.variables.items()}
    except Exception as error:  # noqa: BLE001 - measuring never fails a run
        unmeasured.warn(error)
        child.become(request.command, environment, signals)

    run.begin()
    try:
        pid = child.start(run.tasks.command, environment, signals)
    except OSError as error:
        unmeasured.warn(error)
        run.recorder.dismiss()
        child.become(request.command, child.original_environment(), signals)
    # Its own files show which uploads cannot finish before it does.
    release_inherited_files(only_pipes=True)
    status = child.wait_for_end(pid, run.recorder)
    try:
        run.end(child.exit_code(status))
    except Exception as error:  # noqa: BLE001 - the exit status must be the command's
        child.warn(f"could not finish measuring: {error}")
    finally:
        child.end_like(status)


def _inherited_variables(context: Context) -> dict[str, str]:
    """Paths are made absolute, because jobs run in folders of their own."""
    values = {"data_dir": context.data_dir} | context.values
    values = {key: value for key, value in values.items() if key not in RUN_LABELS} | context.labels
    values |= {key: os.path.abspath(values[key]) for key in settings.PATH_KEYS if key in values}
    if "mounts" in values:
        values["mounts"] = os.pathsep.join(context.chosen_mounts)
    variables = {settings.variable_name(key): value for key, value in values.items()}
    return variables | {RUN_ID_VARIABLE: context.run_key, RUN_PROCESS_VARIABLE: process_identity(os.getpid())}


class _Run:
    def __init__(self, flags: dict[str, str], request: RunRequest) -> None:
        self._request = request
        self._patience = min(max(request.drain_timeout, PATIENCE_SECONDS[0]), PATIENCE_SECONDS[1])
        self._context = context = Context(flags)
        if context.run_id is not None and "run" not in flags:
            # A run inside a run is another run.
            context.labels.pop("run", None)
        name_new_run(context, context.labels.get("pipeline") or tidy_name(program_of(request.command)))
        self.variables = _inherited_variables(context)
        self.tasks = Tasks(context, self.variables, request.command, request.traces)
        self.variables |= self.tasks.variables

        self._mentioned = [*request.command, *(os.path.abspath(p) for paths in request.files.values() for p in paths)]
        self.recorder = Companion(RunRecorder(context, self._mentioned).work)
        self.recorder.receive(READY_SECONDS)
        # A pipeline may stage its inputs, or delete them, so they are measured at both ends.
        self._early_inputs = Sizing(request.files, ["input"])
        self._started_at = self._began = 0.0

    def begin(self) -> None:
        self._started_at, self._began = time.time(), time.monotonic()
        self.recorder.send(("run", {"status": "running", "started_at": self._started_at}))

    def end(self, exit_code: int) -> None:
        wall, status = time.monotonic() - self._began, "failed" if exit_code else "succeeded"
        self.tasks.finish(self._patience)
        self.recorder.send(("run", {"status": status, "ended_at": self._started_at + wall, "exit_code": exit_code}))
        sizes = {r: FileSet(r, time.time(), complete=False) for r, paths in self._request.files.items() if paths}
        try:
            _allow_interruption()
            daemons = serving(self._context, self._mentioned)
            unsent = drain(daemons, self._request.drain_timeout)
            if unsent:
                child.warn(f"{counted(unsent, 'file')} not uploaded in time, so the sizes are marked incomplete")
            held = [point for point in known_caches() if self._holders_of_ours(Holders(point).living())]
            unsent += stranded(held)
            # Listing the files is not the run's traffic.
            self.recorder.send(("last reading", {}))
            self.recorder.receive(READY_SECONDS)
            sizes = self._measure_files(daemons, uploaded=not unsent)
            self._release_mounts(held, succeeded=not exit_code)
        except KeyboardInterrupt:
            child.warn("stopped waiting; mounts stay until their uploads are done")
        finally:
            self._early_inputs.abandon()
            self._deliver(sizes, f"run {self._context.labels['run']} {status} after {readable(wall, 'seconds')}")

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

    def _holders_of_ours(self, holders: list[Holder]) -> list[Holder]:
        return [holder for holder in holders if holder.run_key == self._context.run_key]

    def _release_mounts(self, held: list[str], *, succeeded: bool) -> None:
        for point in held:
            try:
                holders = Holders(point)
                with holders.locked():
                    living = holders.living()
                    holders.release(ours := self._holders_of_ours(living))
                    if (daemon := daemon_at(point)) is None:
                        mounting.clear_dead_mount(point)
                    elif ours == living:
                        _end_mount(daemon, succeeded=succeeded)
            except DatapilotError as error:
                child.warn(str(error))

    def _deliver(self, sizes: dict[str, FileSet], summary: str) -> None:
        for file_set in sizes.values():
            self.recorder.send(("files", codec.fields_of(file_set)))
        self.recorder.send(("finish", {}))
        while (problem := self.recorder.receive(LAST_RECORD_SECONDS)) is True:
            pass
        child.warn(summary)
        if problem != "":
            child.warn(problem or "the run's record is not stored yet: the spool or the exporter does not answer")


def _end_mount(daemon: MountDaemon, *, succeeded: bool) -> None:
    point = daemon.mount_point
    if bounded(daemon.unsent_files, PATIENCE_SECONDS[0]) != 0:
        child.warn(f"{point} stays mounted until its uploads are done; they wait in {daemon.cache_dir}")
        return
    ending = mounting.end(daemon, remove_cache=succeeded)
    if not ending.unmounted:
        child.warn(f"{point} is still in use, and will be unmounted when it is free")
    elif ending.kept_cache is not None:
        child.warn(f"the Rclone cache of {point} is kept in {ending.kept_cache}")


def _allow_interruption() -> None:
    """Once the command is over, Ctrl-C or SIGTERM ends the waiting. Those that ended the command do not."""
    while signal.sigtimedwait(child.PASSED_ON, 0):
        pass
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, (signal.SIGINT, signal.SIGTERM))
