"""Run trials on this machine or through Slurm."""

import contextlib
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO, NamedTuple

from datapilot.errors import DatapilotError
from datapilot.sweep import killed
from datapilot.sweep.definition import Definition
from datapilot.sweep.state import State
from datapilot.sweep.trials import Trial

POLL_SECONDS = (0.5, 15)
OUTCOME_PATIENCE_SECONDS = 5
"""How long a job's outcome may take to show on a shared file system."""
SLURM_TIMEOUT_SECONDS = 120
SQUEUE_FAILURES_BORNE = 8


def _environment() -> dict[str, str]:
    """A trial takes neither the variables of a sweep around it nor those of a run around it."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("SWEEP_", "DATAPILOT_RUN"))}


def usable_cpus() -> list[int]:
    return sorted(os.sched_getaffinity(0))


def _run_here(trial: Trial, script: str, state: State, lock: IO[bytes]) -> None:
    cpus = usable_cpus()
    # A child starts with this thread's CPUs.
    os.sched_setaffinity(0, cpus[: trial.point.cpus])
    try:
        with state.log(trial).open("wb") as log:
            process = subprocess.Popen(
                ["/bin/sh", "-c", script], stdin=lock, stdout=log, stderr=log, env=_environment(), process_group=0
            )
    finally:
        os.sched_setaffinity(0, cpus)
    try:
        process.wait()
    except KeyboardInterrupt:
        _end(process)
        raise


def _end(process: subprocess.Popen[bytes]) -> None:
    """Let the trial record its end. A second interruption does not wait for that."""
    with contextlib.suppress(ProcessLookupError):
        try:
            os.killpg(process.pid, signal.SIGTERM)
            process.wait()
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)


class Slurm:
    """Jobs are known by their names, so a sweep that is started again finds those it left in the queue."""

    def __init__(self, sweep: Definition, state: State, flags: Mapping[str, str]) -> None:
        self._sweep, self._state, self._flags = sweep, state, flags
        self._job_ids: dict[str, str] = {}
        self._pause = POLL_SECONDS[0]
        self.active: dict[Trial, float | None] = {}
        """Each with the time at which it was first missed from the queue."""

    def _call(self, *command: str, script: str = "") -> str:
        # SQUEUE_* variables would hide jobs, and an outer allocation's request would leak into the trial's.
        environment = {
            name: value
            for name, value in _environment().items()
            if not name.startswith(("SQUEUE_", "SLURM_MEM_", "SLURM_CPUS_"))
        }
        try:
            result = subprocess.run(
                command,
                input=os.fsencode(script),
                capture_output=True,
                env=environment,
                timeout=SLURM_TIMEOUT_SECONDS,
                check=False,
            )
        except FileNotFoundError:
            raise DatapilotError(f"{command[0]} is not on PATH. Start the sweep on a Slurm login node.") from None
        except subprocess.TimeoutExpired:
            raise DatapilotError(f"{command[0]} gave no answer in {SLURM_TIMEOUT_SECONDS} s") from None
        if result.returncode:
            raise DatapilotError(f"{command[0]} failed: {result.stderr.decode(errors='replace').strip()}")
        return result.stdout.decode(errors="replace")

    def _queued(self) -> set[str]:
        listing = self._call("squeue", "--noheader", "--all", f"--user={os.getuid()}", "--format=%i %j")
        rows = (line.strip().partition(" sweep-") for line in listing.splitlines())
        queued = {key: job for job, _, key in rows if key}
        self._job_ids |= queued
        return set(queued)

    def _queued_patiently(self) -> set[str]:
        # A controller that does not answer says nothing about the jobs.
        for failures in range(SQUEUE_FAILURES_BORNE):
            with contextlib.suppress(DatapilotError):
                return self._queued()
            time.sleep(min(2**failures, POLL_SECONDS[1]))
        return self._queued()

    def _sbatch(self, trial: Trial, script: str, *flags: str) -> str:
        point = trial.point
        requests = {"cpus-per-task": point.cpus, "mem": point.memory_mebibytes and f"{point.memory_mebibytes}M"}
        return self._call(
            *("sbatch", *flags, "--nodes=1", "--ntasks=1", *self._sweep.sbatch, *(trial.compute.sbatch or ())),
            *(f"--{name}={value}" for name, value in requests.items() if value),
            *(f"--job-name=sweep-{trial.key}", f"--chdir={self._sweep.path.parent}", "--open-mode=truncate"),
            f"--output={str(self._state.log(trial)).replace('%', '%%')}",
            script=script,
        )

    def try_options(self, trial: Trial) -> None:
        """Raise what Slurm would have against the trial. Nothing is submitted."""
        self._sbatch(trial, "#!/bin/sh\ntrue\n", "--test-only")

    def submit(self, trial: Trial, script: str) -> None:
        self._job_ids[trial.key] = self._sbatch(trial, script, "--parsable").strip().partition(";")[0]
        self.active[trial], self._pause = None, POLL_SECONDS[0]

    def take_over(self, trials: Sequence[Trial]) -> None:
        """Those of the trials that an earlier start left in the queue."""
        if submitted := [trial for trial in trials if trial.compute.sbatch is not None]:
            queued = self._queued()
            self.active |= dict.fromkeys(trial for trial in submitted if trial.key in queued)

    def ended(self) -> Iterator[Trial]:
        """Wait a little, and give the trials that have ended by then."""
        time.sleep(self._pause)
        self._pause = min(self._pause * 1.25, POLL_SECONDS[1])
        queued, now = self._queued_patiently(), time.monotonic()
        self._state.refresh()
        for trial in [trial for trial in self.active if trial.key not in queued]:
            gone_since = self.active[trial] = self.active[trial] or now
            if self._state.exit_status(trial) is not None or now - gone_since > OUTCOME_PATIENCE_SECONDS:
                del self.active[trial]
                if self._state.exit_status(trial) != 0 and trial.key in self._job_ids:
                    killed.record_end(trial, self._job_ids[trial.key], self._state, self._flags)
                yield trial


class Executor(NamedTuple):
    """Starts trials in their order. Local ones run one at a time, as trials that share a machine slow each other."""

    state: State
    lock: IO[bytes]
    slurm: Slurm
    script_of: Callable[[Trial], str]
    at_once: int
    flags: Mapping[str, str]

    def run(self, trials: Sequence[Trial], may_start: Callable[[], bool]) -> Iterator[Trial]:
        self.slurm.take_over(trials)
        for trial in [trial for trial in trials if trial not in self.slurm.active]:
            while len(self.slurm.active) >= self.at_once:
                yield from self.slurm.ended()
            # A job of the last start may have ended since the trials were listed.
            if self.state.exit_status(trial) == 0:
                yield trial
            elif may_start():
                self.state.begin(trial)
                if trial.compute.sbatch is None:
                    try:
                        _run_here(trial, self.script_of(trial), self.state, self.lock)
                    except KeyboardInterrupt:
                        killed.record_interruption(trial, self.state, self.flags)
                        raise
                    yield trial
                else:
                    self.slurm.submit(trial, self.script_of(trial))
        while self.slurm.active:
            yield from self.slurm.ended()
