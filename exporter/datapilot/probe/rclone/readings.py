"""Readings of the daemons that serve a run, as records."""

import contextlib
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence

from datapilot.errors import DatapilotError
from datapilot.probe import procfs
from datapilot.probe.child import warn
from datapilot.probe.companion import bounded
from datapilot.probe.context import RUN_ID_VARIABLE, Context
from datapilot.probe.delivery import Delivery
from datapilot.probe.rclone.discovery import MountDaemon, find_daemons, mount_point_for, mounts
from datapilot.probe.rclone.holders import Holders
from datapilot.probe.rclone.open_files import users_of

NO_JOB = "(run)"
LONGEST_ARGUMENT = 10_000
GLANCE_SECONDS = 0.25
SNAPSHOT_SECONDS = 10
CLOCK_TICK_SECONDS = 0.02
LOOK_FOR_USERS_SECONDS = 1
ACTIVITY_BYTES = 64 * 1024
"""Far more than a reading itself makes a daemon move."""


def serving(context: Context, mentioned: Sequence[str] = ()) -> list[MountDaemon]:
    """The user's mounts but those made for other runs. --mounts names mounts, or folders to look under."""
    chosen = [os.path.join(mount_point_for(path), "") for path in context.chosen_mounts]

    def serves(daemon: MountDaemon) -> bool:
        points = tuple(os.path.join(point, "") for point in daemon.mounts)
        if any(path.startswith(points) for path in chosen):
            return True
        in_reach = not chosen or any(point.startswith(tuple(chosen)) for point in points)
        return in_reach and (not daemon.owner or _is_named(daemon, context, mentioned))

    return list(filter(serves, find_daemons()))


def _is_named(daemon: MountDaemon, context: Context, mentioned: Sequence[str]) -> bool:
    """Whether the run asked for the mount, works in it, or gives a path on it."""
    if context.is_run(daemon.owner):
        return True
    with contextlib.suppress(OSError):
        words = (word for text in mentioned for word in re.split(r"[\s=<>'\"]+", text[:LONGEST_ARGUMENT]))
        mentioned = [os.getcwd(), *context.chosen_mounts, *mentioned, *map(os.path.abspath, words)]
    if any(f"{point}/" in f"{text}/" for point in daemon.mounts for text in mentioned):
        return True
    try:
        return any(context.is_run(holder.run_key) for holder in Holders(daemon.mount_point, daemon.namespace).living())
    except DatapilotError:
        return False


class Readings:
    """Keeps each daemon's first and latest reading, which is all that the ledger needs."""

    def __init__(self, context: Context, job: str = NO_JOB, mentioned: Sequence[str] = ()) -> None:
        self._context, self._job, self._mentioned = context, job, mentioned
        self._daemons: dict[str, MountDaemon] = {}
        self._lines: dict[str, list[bytes]] = {}
        self._moved: dict[str, float] = {}
        # A process's start is known to a clock tick, and a script may mount in its first.
        self._since = time.time() - CLOCK_TICK_SECONDS
        self._mount_points: set[str] = set()
        self._used: set[str] = set()
        self._shared: set[str] = set()
        self._next_look: dict[str, float] = {}

    def take(self, started_by_job: Mapping[int, Mapping[str, float]] | None = None) -> bytes:
        """`started_by_job` has the counters of daemons that a job's wrapper saw, perhaps to their end."""
        # Looking through all processes is dear, so it is done only while some mount is unaccounted for.
        if mounts().keys() - {point for d in self._daemons.values() if d.is_running() for point in d.mounts}:
            self._daemons |= {d.identity: d for d in serving(self._context, self._mentioned)}
        for daemon in self._daemons.values():
            self.add(daemon, (started_by_job or {}).get(daemon.pid))
        return self.content()

    def glance(self) -> None:
        """Read busy daemons again. Called often, it leaves little unseen of one that is unmounted by hand."""
        if (points := set(mounts())) != self._mount_points:
            self._mount_points = points
            self.take()
        for identity, daemon in self._daemons.items():
            with contextlib.suppress(OSError):
                counters = daemon.io()
                moved = counters["read_bytes"] + counters["written_bytes"]
                if moved > self._moved.get(identity, 0) + ACTIVITY_BYTES:
                    self._moved[identity] = moved
                    self.add(daemon)

    def add(self, daemon: MountDaemon, seen_by_wrapper: Mapping[str, float] | None = None) -> None:
        lines = self._lines.setdefault(daemon.identity, [])
        try:
            measures, slot = daemon.measures(), 1
        except OSError:
            # The wrapper knows only the kernel's counters, so the last full reading stays too.
            measures, slot = {c: v for c, v in (seen_by_wrapper or {}).items() if c in procfs.IO_COLUMNS.values()}, 2
            if daemon.owner is not None:
                measures["pending_uploads"] = len(daemon.unsent_files())
            if not seen_by_wrapper and (len(lines) > slot or not measures.get("pending_uploads")):
                return
        if measures:
            self._look_for_users(daemon)
            record: dict[str, object] = {
                "id": daemon.identity,
                "node": self._context.node,
                "pid": daemon.pid,
                "started_at": daemon.started_at,
                "taken_at": time.time(),
                "job": self._job,
                "mount_point": daemon.mount_point,
                "measures": measures,
                "owned": daemon.owner == self._context.run_key or daemon.started_at > self._since,
            }
            # The usual values are left out, so that an older exporter still takes the record.
            if daemon.identity not in self._used:
                record["used"] = False
            if daemon.identity in self._shared:
                record["shared"] = True
            lines[slot:] = [self._context.line("daemon", record)]

    def note_other_work(self, daemon: MountDaemon) -> None:
        self._shared.add(daemon.identity)

    def _look_for_users(self, daemon: MountDaemon) -> None:
        key = daemon.identity
        if key in self._used and time.monotonic() < self._next_look.get(key, 0):
            return
        self._next_look[key] = time.monotonic() + LOOK_FOR_USERS_SECONDS
        if _is_named(daemon, self._context, self._mentioned):
            self._used.add(key)
        if self._context.is_run(daemon.owner):
            return
        users = users_of(daemon, self._context.run_id)
        if users.of_the_run:
            self._used.add(key)
        # Only `datapilot run` marks its processes. Without it, the others may well be the run's other jobs.
        if users.others and self._context.run_id and (self._job == NO_JOB or RUN_ID_VARIABLE in os.environ):
            self._shared.add(key)

    def content(self) -> bytes:
        return b"".join(line for lines in self._lines.values() for line in lines)


def record(
    context: Context,
    daemons: Callable[[], Sequence[MountDaemon]],
    job: str = NO_JOB,
    *,
    mentioned: Callable[[], Sequence[str]] = tuple,
    shared: bool = False,
) -> None:
    """Take one reading of each, where there is a run to record it for. Neither fails nor hangs."""

    def read_and_deliver() -> str:
        readings, delivery = Readings(context, job, mentioned()), Delivery(context)
        for daemon in daemons():
            if shared:
                readings.note_other_work(daemon)
            readings.add(daemon)
        if content := readings.content():
            delivery.deliver(content, last=True)
            delivery.catch_up(1)
        return delivery.problem or ""

    if "run" in context.labels and (problem := bounded(read_and_deliver, SNAPSHOT_SECONDS)) != "":
        warn(problem or "the reading is not stored: the spool or the exporter does not answer")
