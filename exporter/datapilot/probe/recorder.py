"""The companion of `datapilot job`: turns the wrapper's figures into records and delivers them."""

from __future__ import annotations

import os
import time

from datapilot.model.labels import MAX_LABEL_LENGTH, UNKNOWN, tidy_name
from datapilot.probe import child, memory_kills, procfs
from datapilot.probe.delivery import Delivery
from datapilot.probe.timeline import Timeline
from datapilot.wire import spool
from datapilot.wire.processes import process_identity, read_proc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NotRequired, TypedDict

    from datapilot.probe.companion import Link
    from datapilot.probe.containers.watch import ContainerWatch
    from datapilot.probe.context import Context
    from datapilot.probe.gpu import GpuWatch
    from datapilot.probe.rclone.readings import Readings

    class Described(TypedDict):
        """What a workflow engine knows of a job."""

        facts: dict[str, float]
        details: dict[str, object]
        statuses: dict[int, str]
        """For exit codes that do not mean the usual."""
        keys: NotRequired[dict[str, str]]
        """Fields of the record by which another source's word of this job is matched with it."""


MEASURED = 4
"""records.Quality.MEASURED, whose module a job's start cannot afford."""
FIRST_RECORD_SECONDS = 0.1
"""A job that ends sooner needs only its last record."""
CATCH_UP_SECONDS = 1
KILLED = 137
"""The exit code of a job, or of its shell, after SIGKILL."""
SPOOLED = 2
"""Tells the wrapper that its last record is safe, although not yet pushed."""
CONTAINER_CLIENTS = ("docker", "podman", "podman-remote", "nerdctl")
NVIDIA_DEVICE = "/dev/nvidiactl"
USAGE_UNKNOWN = {"usage": "unknown"}
"""The details of a job whose work was done where it could not be seen."""
UNSEEN_CONTAINER = (
    "the job's container could not be measured, so only its time is recorded; it must be on this host,"
    " last a moment, and be started by the job's own command, as in `datapilot job -- docker run ...`"
)

Figures = dict[str, float]
Times = tuple[float, float, float | None, float]
"""When the job began, and the seconds since; of those, the ones that its setup command and its inner jobs took."""
Progress = tuple[str, Times, Figures | None, int | None, dict[int, Figures]]
"""What the wrapper sends: status, times, measures, exit code, and the daemons that the job started.

The measures are None where they leave out a container.
"""


def has_rclone_mounts() -> bool:
    try:
        return procfs.may_hold_rclone(read_proc("/proc/self/mountinfo"))
    except OSError:
        return False


def name_new_run(context: Context, stem: str) -> None:
    """Give a run of its own to something that is in none."""
    context.run_id = os.urandom(12).hex()
    stamp = time.strftime("%Y%m%d-%H%M%S")
    context.labels.setdefault("run", f"{stem[: MAX_LABEL_LENGTH - len(stamp) - 1]}-{stamp}")


class Recorder:
    """Built in the wrapper, where warnings can be shown. `work` then runs in the companion."""

    def __init__(
        self, context: Context, flags: dict[str, str], command: list[str], described: Described | None = None
    ) -> None:
        self.command = command
        """What the wrapper is to run."""
        self._context, self._mark = context, flags.get("setup_mark")
        self._wrapper_pid = os.getpid()
        self._wrapper = process_identity(self._wrapper_pid)
        self._gpus: GpuWatch | None = None
        self._readings: Readings | None = None
        # Only the program's name is kept: its arguments can hold secrets.
        step = tidy_name(flags.get("step", "")) or tidy_name(os.path.basename(command[0])) or UNKNOWN
        name = tidy_name(flags.get("name", ""))
        self._name = name or step
        self._job: dict[str, object] = {
            "id": os.urandom(12).hex(),
            "name": self._name,
            "step": step,
            # Only a name that the user chose can show that a job retries another.
            "attempt": _attempt(flags.get("attempt")) or (None if name else 1),
            "node": context.node,
            "quality": MEASURED,
            **(described.get("keys", {}) if described else {}),
        }
        self._submitted_at = _moment(flags.get("submitted_at"))
        self._on_node_at: float | None = None
        self._facts: Figures = dict(described["facts"]) if described else {}
        self._details: dict[str, object] = dict(described["details"]) if described else {}
        self._details = _log() | self._details
        self._memory_kills: int | None = None
        self._statuses = described["statuses"] if described else {}
        self._timeline = Timeline()
        self._container: ContainerWatch | None = None
        self._is_client = os.path.basename(command[0]) in CONTAINER_CLIENTS
        if self._is_client:
            self._expect_container()
        if "run" not in context.labels:
            if slurm_job := os.environ.get("SLURM_ARRAY_JOB_ID") or os.environ.get("SLURM_JOB_ID"):
                context.labels["run"] = tidy_name(f"slurm-{slurm_job}")[:MAX_LABEL_LENGTH]
            else:
                name_new_run(context, step)

    def _expect_container(self) -> None:
        from datapilot.probe import host
        from datapilot.probe.containers import client, watch

        if (launch := client.launching(self.command)) is not None:
            self.command, self._container = launch.command, watch.ContainerWatch(launch)
            self._details = {"image": launch.image} | host.details() | self._details

    def work(self, wrapper: Link) -> None:
        if self._container:
            self._container.start()
        self._memory_kills = memory_kills.count()
        delivery = Delivery(self._context)
        self._read_daemons({})
        wrapper.send(True)
        if self._context.run_id:
            spool.discard(spool.no_jobs_mark(self._context.spool_dir, self._context.run_id))
        self.ask_slurm()
        sequence, latest = 0, None
        while True:
            arrived = _newest(wrapper, patience=FIRST_RECORD_SECONDS if latest is None else 0)
            if (latest := arrived or latest) is None:
                return
            status, times, measures, exit_code, daemons = latest
            if arrived is None:
                status = "lost"
            sequence += 1
            if self._is_client:
                if self._container and status != "running":
                    self._container.finish()
                # The client only waits, so nothing of what the wrapper saw is the job's.
                measures = (self._container.figures if self._container else None) or None
            if measures is not None and self._gpus:
                measures = measures | (self._gpus.so_far() if status == "running" else self._gpus.finish())
            record = self.record(status, times, measures, exit_code) | {"sequence": sequence}
            content = self._context.line("job", record, self._wrapper) + self._read_daemons(daemons)
            if status == "running":
                self._watch_gpus()
                delivery.deliver(content, heartbeat=True)
            else:
                delivery.deliver(content, last=True, on_spooled=lambda: wrapper.send(SPOOLED))
            delivery.catch_up(CATCH_UP_SECONDS)
            if status != "running":
                is_missed = measures is None and status == "completed"
                wrapper.send(delivery.problem or (UNSEEN_CONTAINER if is_missed else ""))
                return

    def _watch_gpus(self) -> None:
        if self._gpus is None and os.path.exists(NVIDIA_DEVICE):
            from datapilot.probe.gpu import GpuWatch

            def contained() -> frozenset[int]:
                return self._container.members if self._container else frozenset()

            self._gpus = GpuWatch(self._wrapper_pid, contained, has_asked_for_gpus="gpus" in self._facts)

    def ask_slurm(self) -> None:
        if "SLURM_JOB_ID" in os.environ:
            from datapilot.probe import slurm_job

            self._facts = slurm_job.requested(os.environ) | self._facts
            self._details |= slurm_job.details(os.environ)
            self._job |= slurm_job.keys(os.environ)
            if self._submitted_at is None:
                self._submitted_at, self._on_node_at = slurm_job.claim_wait(os.environ)

    def _read_daemons(self, started_by_job: dict[int, Figures]) -> bytes:
        if self._readings is None and not has_rclone_mounts():
            return b""
        try:
            from datapilot.probe.rclone.readings import Readings

            self._readings = self._readings or Readings(self._context, self._name, self.command)
            return self._readings.take(started_by_job)
        except Exception:  # noqa: BLE001 - the job's own record matters more
            return self._readings.content() if self._readings else b""

    def record(self, status: str, times: Times, measures: Figures | None, exit_code: int | None) -> dict[str, object]:
        began_at, elapsed, setup, inside = times
        ended = status in ("completed", "failed")
        if ended and (marked := self._marked_after(began_at, elapsed)) is not None:
            setup = marked
        if self._container and self._container.seconds is not None:
            setup = max(elapsed - self._container.seconds, setup or 0)
        inside = max(0, min(inside, elapsed - (setup or 0)))
        spans = {"work_seconds": elapsed - (setup or 0) - inside}
        started_at = self._on_node_at or began_at
        submitted_at = began_at if self._submitted_at == 0 else self._submitted_at
        if ended and (setup is not None or self._on_node_at is not None):
            spans["setup_seconds"] = began_at - started_at + (setup or 0)
        if submitted_at is not None:
            spans["pending_seconds"] = started_at - submitted_at
        if ended and len(spans) > 1:
            spans["execution_seconds"] = began_at + elapsed - inside - started_at
        if ended and submitted_at is not None:
            spans["full_seconds"] = began_at + elapsed - inside - submitted_at
        figures = {column: round(value, 6) for column, value in spans.items()}
        if measures is not None:
            self._timeline.add(elapsed, measures)
            figures |= measures | self._timeline.figures()
        return self._job | {
            "status": status if exit_code is None else self._statuses.get(exit_code, status),
            "exit_code": exit_code,
            "failure_reason": "out_of_memory" if exit_code == KILLED and self._saw_memory_kill() else None,
            "submitted_at": submitted_at,
            "started_at": started_at,
            "ended_at": began_at + elapsed if ended else None,
            "measures": figures | self._facts,
            "details": (self._details | USAGE_UNKNOWN if measures is None and ended else self._details) or None,
            "timeline": None if measures is None else self._timeline.points() or None,
        }

    def _saw_memory_kill(self) -> bool:
        """Others can share the cgroup, so this is evidence only against a job that was itself killed."""
        return self._memory_kills is not None and (memory_kills.count() or 0) > self._memory_kills

    def _marked_after(self, began_at: float, elapsed: float) -> float | None:
        try:
            seconds = os.stat(self._mark).st_mtime - began_at if self._mark else None
        except OSError:
            return None
        # File times lag by up to a clock tick. An older mark is left over from another job.
        return max(seconds, 0) if seconds is not None and -0.02 <= seconds <= elapsed else None


def _newest(wrapper: Link, *, patience: float) -> Progress | None:
    """Wait for the wrapper's figures, skipping any that newer ones replace. None means that it is gone."""
    newest = None
    while True:
        message = wrapper.receive(3600 if newest is None else patience)
        if message is None and (newest is not None or wrapper.closed):
            return newest
        if message is not None and message[0] == "forget":
            child.forget_signal(message[1]["signal"])
        elif message is not None:
            newest, patience = message, patience if message[0] == "running" and newest is None else 0


def _log() -> dict[str, object]:
    """The file that takes the job's standard error, if a file does. Its link is read without touching it."""
    try:
        path = os.readlink("/proc/self/fd/2")
    except OSError:
        return {}
    is_file = path.startswith("/") and not path.startswith(("/dev/", "/memfd:")) and not path.endswith(" (deleted)")
    return {"log": path} if is_file and path.isprintable() else {}


def _attempt(text: str | None) -> int | None:
    if text and not (text.isdecimal() and len(text) < 7 and int(text) > 0):
        child.warn("--attempt must be a number from 1 on; it is ignored")
        return None
    return int(text) if text else None


def _moment(text: str | None) -> float | None:
    """Unix seconds, or an ISO 8601 time."""
    if not text:
        return None
    try:
        if text.replace(".", "", 1).isdecimal():
            seconds = float(text)
        else:
            from datetime import datetime

            seconds = datetime.fromisoformat(text).timestamp()
    except (ValueError, OverflowError):
        seconds = 0
    # This also catches milliseconds, which would put the submission thousands of years ahead.
    if not -24 * 3600 < time.time() - seconds < 366 * 24 * 3600:
        child.warn("--submitted-at must be within the last year, in Unix seconds or ISO 8601; it is ignored")
        return None
    return seconds
