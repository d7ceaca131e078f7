"""Run trials on this machine or through Slurm. Each yields a trial once it has ended."""

import contextlib
import os
import signal
import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import IO

from datapilot.errors import DatapilotError
from datapilot.sweep import killed
from datapilot.sweep.definition import Definition
from datapilot.sweep.state import State
from datapilot.sweep.trials import Trial

ScriptOf = Callable[[Trial], str]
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


def run_locally(trials: Sequence[Trial], script_of: ScriptOf, state: State, lock: IO[bytes]) -> Iterator[Trial]:
    """One at a time, as trials that share a machine would slow each other."""
    cpus = usable_cpus()
    for trial in trials:
        state.forget([trial])
        # A child starts with this thread's CPUs.
        os.sched_setaffinity(0, cpus[: trial.cpus])
        try:
            with state.log(trial).open("wb") as log:
                command = ["/bin/sh", "-c", script_of(trial)]
                process = subprocess.Popen(
                    command, stdin=lock, stdout=log, stderr=log, env=_environment(), process_group=0
                )
        finally:
            os.sched_setaffinity(0, cpus)
        try:
            process.wait()
        except KeyboardInterrupt:
            _end(process)
            raise
        yield trial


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

    def _submit(self, trial: Trial, script: str) -> None:
        self._state.forget([trial])
        requests = {"cpus-per-task": trial.cpus, "mem": trial.memory_mebibytes and f"{trial.memory_mebibytes}M"}
        answer = self._call(
            *("sbatch", "--parsable", "--nodes=1", "--ntasks=1", *self._sweep.sbatch),
            *(f"--{name}={value}" for name, value in requests.items() if value),
            *(f"--job-name=sweep-{trial.key}", f"--chdir={self._sweep.path.parent}", "--open-mode=truncate"),
            f"--output={str(self._state.log(trial)).replace('%', '%%')}",
            script=script,
        )
        self._job_ids[trial.key] = answer.strip().partition(";")[0]

    def run(self, trials: Sequence[Trial], script_of: ScriptOf, at_once: int) -> Iterator[Trial]:
        queued = self._queued()
        # Each with the time at which it was first missed from the queue.
        active: dict[Trial, float | None] = dict.fromkeys(trial for trial in trials if trial.key in queued)
        waiting = deque(trial for trial in trials if trial not in active)
        pause = POLL_SECONDS[0]
        while waiting or active:
            while waiting and len(active) < at_once:
                # A job of the last start may have ended since the trials were listed.
                if self._state.exit_status(trial := waiting.popleft()) != 0:
                    self._submit(trial, script_of(trial))
                active[trial] = None
            time.sleep(pause)
            pause = min(pause * 1.25, POLL_SECONDS[1])
            queued, now = self._queued_patiently(), time.monotonic()
            self._state.refresh()
            for trial in [trial for trial in active if trial.key not in queued]:
                gone_since = active[trial] = active[trial] or now
                if self._state.exit_status(trial) is not None or now - gone_since > OUTCOME_PATIENCE_SECONDS:
                    del active[trial]
                    if self._state.exit_status(trial) != 0 and trial.key in self._job_ids:
                        killed.record_end(trial, self._job_ids[trial.key], self._state, self._flags)
                    pause = POLL_SECONDS[0]
                    yield trial
