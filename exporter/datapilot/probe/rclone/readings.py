"""Readings of the daemons that serve a run, as records."""

import contextlib
import os
import re
import time
from collections.abc import Mapping, Sequence

from datapilot.errors import DatapilotError
from datapilot.probe import procfs
from datapilot.probe.context import Context
from datapilot.probe.rclone.discovery import MountDaemon, find_daemons, mount_point_for, mounts
from datapilot.probe.rclone.holders import Holders

NO_JOB = "(run)"
LONGEST_ARGUMENT = 10_000
GLANCE_SECONDS = 0.25
CLOCK_TICK_SECONDS = 0.02
ACTIVITY_BYTES = 64 * 1024
"""Far more than a reading itself makes a daemon move."""


def serving(context: Context, mentioned: Sequence[str] = ()) -> list[MountDaemon]:
    """The user's mounts but those made for other runs. --mounts names mounts, or folders to look under."""
    chosen = [os.path.join(mount_point_for(path), "") for path in context.chosen_mounts]

    def serves(daemon: MountDaemon) -> bool:
        point = os.path.join(daemon.mount_point, "")
        if any(path.startswith(point) for path in chosen):
            return True
        in_reach = not chosen or any(point.startswith(path) for path in chosen)
        return in_reach and (not daemon.owner or context.is_run(daemon.owner) or _is_used(daemon, context, mentioned))

    return list(filter(serves, find_daemons()))


def _is_used(daemon: MountDaemon, context: Context, mentioned: Sequence[str]) -> bool:
    with contextlib.suppress(OSError):
        words = (word for text in mentioned for word in re.split(r"[\s=<>'\"]+", text[:LONGEST_ARGUMENT]))
        mentioned = [os.getcwd(), *mentioned, *map(os.path.abspath, words)]
    if any(f"{daemon.mount_point}/" in f"{text}/" for text in mentioned):
        return True
    try:
        return any(context.is_run(holder.run_key) for holder in Holders(daemon.mount_point).living())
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

    def take(self, started_by_job: Mapping[int, Mapping[str, float]] | None = None) -> bytes:
        """`started_by_job` has the counters of daemons that a job's wrapper saw, perhaps to their end."""
        # Looking through all processes is dear, so it is done only while some mount is unaccounted for.
        if mounts().keys() - {daemon.mount_point for daemon in self._daemons.values() if daemon.is_running()}:
            self._daemons = {d.identity: d for d in serving(self._context, self._mentioned)} | self._daemons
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
                measures["pending_uploads"] = daemon.unsent_files()
            if not seen_by_wrapper and (len(lines) > slot or not measures.get("pending_uploads")):
                return
        if measures:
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
            lines[slot:] = [self._context.line("daemon", record)]

    def content(self) -> bytes:
        return b"".join(line for lines in self._lines.values() for line in lines)
