"""Ask Slurm: `scontrol listpids` for the node's processes, and `squeue` for its jobs."""

import logging
import os
import re
import subprocess
import time
from collections.abc import Collection

from datapilot.errors import DatapilotError
from datapilot.probe.agent.answers import QUEUE_FIELDS, Queue, parse_pids, parse_queue

TIMEOUT_SECONDS = 20
REMINDER_SECONDS = 3600
SETTLED_SECONDS = 5
"""A step that is younger may not answer yet."""
_STEP_SOCKET = re.compile(r".+_(\d+)\.\d+(?:\.\d+)?")

log = logging.getLogger(__name__)


class Warnings:
    """Says each problem at once, and again each hour while it lasts."""

    def __init__(self) -> None:
        self._said_at: dict[str, float] = {}

    def say(self, problem: object) -> None:
        now = time.monotonic()
        self._said_at = {text: at for text, at in self._said_at.items() if now < at + REMINDER_SECONDS}
        if str(problem) not in self._said_at:
            self._said_at[str(problem)] = now
            log.warning("%s; the agent carries on", problem)


def _ask(*command: str) -> subprocess.CompletedProcess[str]:
    # SQUEUE_* and SLURM_CLUSTERS would change what is listed.
    plain = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCONTROL_", "SLURM_CLUSTERS"))}
    try:
        return subprocess.run(
            command,
            env=plain | {"SLURM_TIME_FORMAT": "%s"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=TIMEOUT_SECONDS,
            check=False,
            # Ctrl-C is for the agent, which still wants this answer.
            start_new_session=True,
        )
    except OSError as error:
        raise DatapilotError(f"cannot run {command[0]}: {error.strerror}; the agent needs Slurm's commands") from None
    except subprocess.TimeoutExpired:
        raise DatapilotError(f"{command[0]} did not answer in {TIMEOUT_SECONDS} s") from None


def _complaint(result: subprocess.CompletedProcess[str]) -> str:
    return " ".join((result.stderr or result.stdout).split())[:300]


def _answer(*command: str) -> str:
    if (result := _ask(*command)).returncode:
        raise DatapilotError(f"{command[0]} failed: {_complaint(result)}")
    return result.stdout


class Scheduler:
    """Slurm as one node sees it. Methods raise DatapilotError where it does not answer."""

    def __init__(self, warnings: Warnings) -> None:
        self._warnings = warnings
        self.node = os.environ.get("SLURMD_NODENAME") or next(iter(_answer("scontrol", "show", "aliases").split()), "")
        if not self.node:
            raise DatapilotError("Slurm does not know this host as a node; start the agent on a compute node")
        folder = re.search(r"^SlurmdSpoolDir\s*= (.*)$", _answer("scontrol", "show", "config"), re.MULTILINE)
        host = os.uname().nodename.partition(".")[0]
        self._spool = folder[1].replace("%n", self.node).replace("%h", host) if folder else ""
        try:
            os.listdir(self._spool)
        except OSError as error:
            cause = f"cannot read slurmd's folder {self._spool}: {error.strerror}"
            raise DatapilotError(
                f"{cause}; `scontrol listpids` needs it, so start the agent on a compute node"
            ) from None

    def steps(self) -> dict[str, str]:
        """The job of each running step, by its socket. This shows for free when `listpids` is worth its cost."""
        try:
            return {name: found[1] for name in os.listdir(self._spool) if (found := _STEP_SOCKET.fullmatch(name))}
        except OSError as error:
            raise DatapilotError(f"cannot read slurmd's folder {self._spool}: {error.strerror}") from None

    def pids(self, job: str | None = None) -> dict[str, set[int]]:
        """One step that does not answer, such as a dead one that left its socket, makes `listpids` fail.

        Old releases still list the others. Current ones list nothing, so each job is asked for, and then each step.
        """
        result = _ask("scontrol", "listpids", *([job] if job else []))
        if (found := parse_pids(result.stdout)) or not result.returncode:
            return found
        steps = self.steps()
        if job is None:
            return {one: pids for one in set(steps.values()) if (pids := self.pids(one).get(one))}
        of_steps = [self._pids_of_step(socket, job) for socket, its_job in steps.items() if its_job == job]
        return {job: set().union(*of_steps)} if any(of_steps) else {}

    def _pids_of_step(self, socket: str, job: str) -> set[int]:
        # The third number is the component of a heterogeneous step.
        step = "+".join(socket.rpartition("_")[2].split(".")[1:])
        result = _ask("scontrol", "listpids", f"{job}.{step}")
        if result.returncode and self._has_settled(socket):
            self._warnings.say(f"scontrol listpids fails for a step of job {job}: {_complaint(result)}")
        return parse_pids(result.stdout).get(job, set())

    def _has_settled(self, socket: str) -> bool:
        try:
            return time.time() - os.stat(os.path.join(self._spool, socket)).st_mtime > SETTLED_SECONDS
        except OSError:
            return False

    def all_jobs(self, watched: Collection[str]) -> Queue:
        """The node's jobs, with those that ended in the last minutes, and any watched one that has left it.

        The controller sends every job of the user, or for root of the cluster, and `squeue` picks the node's.
        """
        queue = self._queue(f"--nodelist={self.node}")
        for job in watched:
            self._add(queue, job, is_here=False)
        return queue

    def some_jobs(self, jobs: Collection[str]) -> Queue:
        """One by one, since only then does the controller send no others."""
        queue = Queue()
        for job in jobs:
            self._add(queue, job, is_here=True)
            self._add(queue, job, is_here=False)
        return queue

    def _add(self, queue: Queue, job: str, *, is_here: bool) -> None:
        """A job that is not here, as after a requeue, is given no nodes."""
        if job in queue:
            return
        try:
            # The number of an array's last task is also the array's, and lists all of its tasks.
            found = self._queue(f"--jobs={job}", *([f"--nodelist={self.node}"] if is_here else []))
        except DatapilotError as error:
            # This is all that tells a forgotten job from a controller that is down.
            if "Invalid job id" in str(error):
                return
            raise
        if allocation := found.jobs.get(job):
            queue.jobs[job] = allocation if is_here else allocation._replace(nodes=None)
        queue.unreadable |= found.unreadable & {job}
        queue.faults |= found.faults

    def _queue(self, *selection: str) -> Queue:
        mark = f"|{os.urandom(6).hex()}|"
        layout = ",".join(f"{field}:{mark}" for field in QUEUE_FIELDS)
        whose = [f"--user={os.geteuid()}"] if os.geteuid() else []
        listing = _answer("squeue", "--noheader", "--all", "--states=all", *whose, *selection, f"--Format={layout}")
        return parse_queue(listing, mark)
