"""`datapilot job`: run one command and measure it.

This starts once per job, so it keeps to a few modules of the standard library. The wrapper only
starts, samples and reaps; its companion, the recorder, does everything that touches the outside.
"""

from __future__ import annotations

import os
import time

from datapilot.probe import child, context, nesting, unmeasured
from datapilot.probe.companion import Companion, release_inherited_files
from datapilot.probe.recorder import SPOOLED, Recorder, has_rclone_mounts
from datapilot.probe.usage import Usage, adopt_orphans, has_started

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from datapilot.probe.rclone.run_mounts import RunMounts
    from datapilot.probe.recorder import Described

KEYS = {*context.KEYS, "step", "name", "attempt", "submitted_at", "setup", "setup_mark"}
ENGINE_VARIABLE = "DATAPILOT_RUN_ENGINE"
"""Set for the jobs of an engine that Datapilot drives, each of which is measured as a whole already."""

# Samples and heartbeats begin close together, for brief jobs, and then spread out.
SAMPLE_SECONDS = (0.005, 1.0)
DAEMON_SAMPLE_SECONDS = 0.02
HEARTBEAT_SECONDS = (1.0, 10.0)
FIRST_READING_SECONDS = 3
"""How long the job's start may wait for the reading of Rclone daemons that were there before it."""
LAST_RECORD_SECONDS = 5
"""How long the job's exit may wait for its record. The recorder carries on by itself after that."""
PUSH_SECONDS = 1.5
"""The same for its push, once the record is safe in the spool. Slurm kills the recorder when the job ends."""


def measure(
    flags: dict[str, str],
    command: list[str],
    described: Described | None = None,
    environment: dict[bytes, bytes] | None = None,
) -> NoReturn:
    """An engine's driver adds what it knows of the job, and the environment that the engine meant it to have."""
    signals = child.Signals()
    environment = child.original_environment() if environment is None else environment
    setup = flags.get("setup")
    # Inside a Nextflow task whose trace is being followed, the task is the job already.
    is_traced = context.TRACED_VARIABLE in os.environ and "NXF_TASK_WORKDIR" in os.environ
    if is_traced or (described is None and ENGINE_VARIABLE in os.environ):
        unmeasured.run(command, environment, signals, setup)

    recorder = usage = mounts = None
    if unmeasured.asks_for_mounts(flags):
        from datapilot.probe.rclone import hooks, run_mounts

        # Without its mounts the command must not start.
        setup = setup if (mounts := run_mounts.for_job(flags)) else "exit 1"
    try:
        settings = context.Context(flags)
        settings.warn_of_overruled_labels()
        # A driver's run has told the outer job of all its jobs at once.
        outer = None if ENGINE_VARIABLE in os.environ else nesting.outer_job(settings, flags)
        recording = Recorder(settings, flags, command, described)
        recorder = Companion(recording.work)
        usage = Usage(recorder.pid, nesting.InnerJobs(settings))
        watch = _Watch(recorder, usage, mounts)
        watch.begin_inside(outer)
        if setup:
            pid = child.start(["/bin/sh", "-c", setup], environment, signals)
            setup = None
            watch.follow_setup(pid)
        pid = child.start(recording.command, environment, signals)
    except Exception as error:  # noqa: BLE001 - measuring never fails a job
        unmeasured.warn(error)
        if recorder is not None:
            recorder.dismiss()
        if usage is not None:
            adopt_orphans(False)
        command = [*hooks.calling("around", os.environ), *command] if mounts else command
        unmeasured.run(command, environment, signals, setup)
    release_inherited_files()
    watch.finish(watch.until_ended(pid))


def _paced(elapsed: float, bounds: tuple[float, float]) -> float:
    return min(max(elapsed / 4, bounds[0]), bounds[1])


class _Watch:
    """The wrapper's loop."""

    def __init__(self, recorder: Companion, usage: Usage, mounts: RunMounts | None) -> None:
        self._recorder, self._usage, self._mounts = recorder, usage, mounts
        if has_rclone_mounts():
            recorder.receive(FIRST_READING_SECONDS)
        self._has_figures = True
        self._outer: nesting.OuterJob | None = None
        self._setup_seconds = mounts.attach_seconds if mounts else None
        now, self._ended, spent = time.time(), time.monotonic(), self._setup_seconds or 0
        self._started_at, self._began, self._work_began = now - spent, self._ended - spent, self._ended
        self._report("running", {})

    def begin_inside(self, outer: nesting.OuterJob | None) -> None:
        self._outer = outer
        if outer:
            outer.enter()

    def follow_setup(self, pid: int) -> None:
        status = self.until_ended(pid)
        try:
            self._setup_seconds, self._work_began = self._ended - self._began, self._ended
            # What the setup used is not the job's, just as in a Nextflow trace.
            self._usage = Usage(self._recorder.pid, self._usage.inner)
        finally:
            if status:
                self.finish(status)

    def until_ended(self, pid: int) -> int:
        try:
            return self._sample_until_ended(pid)
        except Exception as error:  # noqa: BLE001 - the job must keep its parent, and its exit status
            child.warn(f"measuring stopped: {str(error) or type(error).__name__}")
            self._has_figures = False
            status = child.wait_for_end(pid, self._recorder)
            self._ended = time.monotonic()
            return status

    def _sample_until_ended(self, pid: int) -> int:
        began, started = time.monotonic(), False
        next_sample, next_heartbeat = began + SAMPLE_SECONDS[0], began + HEARTBEAT_SECONDS[0]
        while True:
            pause = next_sample - time.monotonic()
            if self._usage.follow_daemons():
                pause = min(pause, DAEMON_SAMPLE_SECONDS)
            child.wait_for_signal(pid, self._recorder, pause)
            self._ended = now = time.monotonic()
            if (status := self._usage.reap(pid)) is not None:
                return status
            if now < next_sample:
                continue
            next_sample = now + _paced(now - began, SAMPLE_SECONDS)
            try:
                if not (started := started or has_started(pid)):
                    continue
                known_daemons = len(self._usage.daemons)
                self._usage.sample()
                if now >= next_heartbeat or len(self._usage.daemons) > known_daemons:
                    next_heartbeat = now + _paced(now - began, HEARTBEAT_SECONDS)
                    self._report("running", self._usage.measures())
            except Exception:  # noqa: BLE001 - a failed sample must not leave the job without its parent
                continue

    def _report(self, status: str, measures: dict[str, float], exit_code: int | None = None) -> bool:
        inside = self._usage.inner.seconds(self._work_began, self._ended)
        times = (self._started_at, self._ended - self._began, self._setup_seconds, inside)
        # A message has room for a few daemons, which is all that a job starts.
        daemons = dict(list(self._usage.daemons.items())[-8:])
        own = measures if self._has_figures and not self._usage.misses_a_container else None
        return self._recorder.send((status, times, own, exit_code, daemons))

    def _upload(self, mounts: RunMounts, wait_status: int, measures: dict[str, float]) -> int:
        """The wait is Setup, as a Nextflow task's is."""

        def count_wait(pause: float = HEARTBEAT_SECONDS[1]) -> None:
            if (waited := time.monotonic() - self._ended) >= pause:
                self._ended, self._setup_seconds = self._ended + waited, (self._setup_seconds or 0) + waited
                self._report("running", measures)

        wait_status = mounts.finish(wait_status, count_wait)
        count_wait(0)
        return wait_status

    def finish(self, wait_status: int) -> NoReturn:
        try:
            try:
                measures = self._usage.measures(final=True)
            except Exception:  # noqa: BLE001 - the job's files must be uploaded all the same
                measures, self._has_figures = {}, False
            if self._mounts:
                wait_status = self._upload(self._mounts, wait_status, measures)
            code = child.exit_code(wait_status)
            self._report("failed" if code else "completed", measures, code)
            deadline, is_safe = time.monotonic() + LAST_RECORD_SECONDS, False
            while (answer := self._recorder.receive(deadline - time.monotonic())) in (True, SPOOLED):
                if answer == SPOOLED:
                    deadline, is_safe = time.monotonic() + PUSH_SECONDS, True
            if answer is None and not is_safe:
                child.warn("the job's record is not stored yet: the spool or the exporter does not answer")
            elif answer:
                child.warn(answer)
            # Reaping it leaves no orphan behind. It exits at once after its answer.
            if answer is not None and self._recorder.receive(0.1) is None and self._recorder.closed:
                os.waitpid(self._recorder.pid, 0)
        finally:
            try:
                if self._outer:
                    self._outer.leave(self._usage.of_living())
            finally:
                child.end_like(wait_status)
