"""Follow one container, from a thread of the recorder. Its cgroup vanishes when it ends, so this polls."""

import contextlib
import os
import re
import select
import threading
import time

from datapilot.probe import procfs
from datapilot.probe.containers import cgroups
from datapilot.probe.containers.client import Launching
from datapilot.probe.containers.network import Interfaces
from datapilot.wire.processes import START_TICK_FIELD, read_proc, stat_fields

POLL_SECONDS = (0.01, 0.25)
POLLED_SHARE = 0.01
"""Of the time so far. It bounds what is lost where the engine removes the cgroup before the last reading."""
SEARCH_SECONDS = 0.25
LAST_READING_SECONDS = 1
RUNTIMES = (b"Name:\trunc", b"Name:\tcrun", b"Name:\t3\n", b"Name:\t6\n", b"Name:\texe\n")
"""What a container's first process is called until it becomes the container's command."""
KIB = 1024
_CONTAINER_ID = re.compile(rb"[0-9a-f]{64}")


class ContainerWatch:
    """Must be made before the client starts. `figures` is empty for as long as no container has been seen."""

    def __init__(self, launch: Launching) -> None:
        self.figures: dict[str, float] = {}
        self.seconds: float | None = None
        """How long the container's command has run."""
        self.members: frozenset[int] = frozenset()
        self._launch = launch
        self._stale_id = self._container_id()
        self._client_ended = threading.Event()
        self._thread = threading.Thread(target=self._follow, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def finish(self) -> None:
        self._client_ended.set()
        self._thread.join(LAST_READING_SECONDS)
        if self._launch.owns_id_file and self._launch.id_file:
            with contextlib.suppress(OSError):
                os.unlink(self._launch.id_file)

    def _container_id(self) -> str | None:
        try:
            found = _CONTAINER_ID.fullmatch(read_proc(self._launch.id_file or "").strip())
        except OSError:
            return None
        return found[0].decode() if found else None

    def _follow(self) -> None:
        try:
            if (cgroup := self._await_cgroup()) and (started := self._await_command(cgroup)):
                self._sample_until_ended(cgroup, *started)
        except (OSError, ValueError, LookupError):
            # Figures that stop halfway would pass for the whole job's.
            self.figures, self.seconds = {}, None

    def _await_cgroup(self) -> cgroups.Cgroup | None:
        mounts = cgroups.hierarchies(read_proc("/proc/self/mountinfo"))
        container, next_search, pause = None, 0.0, SEARCH_SECONDS
        while not self._client_ended.wait(POLL_SECONDS[0]):
            if container is None:
                container = None if (found := self._container_id()) == self._stale_id else found
                next_search = time.monotonic() + pause
                continue
            search = time.monotonic() >= next_search
            if cgroup := cgroups.locate(mounts, container, search=search):
                return cgroup
            if search:
                # The engine may be on another host, and then there is nothing to find.
                pause *= 1.5
                next_search = time.monotonic() + pause
        return None

    def _await_command(self, cgroup: cgroups.Cgroup) -> tuple[int, float, cgroups.Figures] | None:
        """The container's first process, when it began, and what the runtime had used to set it up."""
        setting_up = None
        while True:
            counters = cgroup.counters()
            if ages := {pid: _age(pid) for pid in _statuses(cgroup)}:
                first = max(ages, key=ages.__getitem__)
                return first, time.monotonic() - (ages[first] if setting_up is None else 0), setting_up or {}
            setting_up = counters
            if self._client_ended.wait(POLL_SECONDS[0] / 2):
                return None

    def _sample_until_ended(self, cgroup: cgroups.Cgroup, first: int, began: float, before: cgroups.Figures) -> None:
        with contextlib.ExitStack() as stack:
            interfaces = None
            if self._launch.has_own_network:
                with contextlib.suppress(OSError):
                    interfaces = stack.enter_context(contextlib.closing(Interfaces(first)))
            # The first process's end wakes us, usually before the engine has cleared up.
            exits = select.poll()
            with contextlib.suppress(OSError, AttributeError):
                exits.register(descriptor := os.pidfd_open(first), select.POLLIN)
                stack.callback(os.close, descriptor)
            while True:
                is_last = self._client_ended.is_set()
                self.seconds = time.monotonic() - began
                statuses = _statuses(cgroup)
                self.members = frozenset(statuses)
                figures = {c: round(max(v - before.get(c, 0), 0), 6) for c, v in cgroup.counters().items()}
                figures |= interfaces.counters() if interfaces else {}
                self.figures = self.figures | figures | self._memory(cgroup, statuses)
                # Until the command has been seen at work, the runtime may still be setting it up.
                has_worked = "peak_resident_memory_bytes" in self.figures
                if is_last or not (statuses or (not has_worked and cgroup.members())):
                    return
                pause = min(max(self.seconds * POLLED_SHARE, POLL_SECONDS[0]), POLL_SECONDS[1])
                for ended, _ in exits.poll(1000 * pause):
                    exits.unregister(ended)

    def _memory(self, cgroup: cgroups.Cgroup, statuses: dict[int, bytes]) -> dict[str, float]:
        def of_each(key: bytes) -> list[int]:
            return [procfs.field(status, key) * KIB for status in statuses.values()]

        resident = cgroup.resident_bytes() or sum(of_each(b"\nVmRSS:"))
        if not statuses or not resident:
            return {}
        # Each process remembers its own peak, even one between two samples.
        peak = max(resident, *of_each(b"\nVmHWM:"), self.figures.get("peak_resident_memory_bytes", 0))
        return {"resident_memory_bytes": resident, "peak_resident_memory_bytes": peak}


def _age(pid: int) -> float:
    try:
        started = int(stat_fields(pid)[START_TICK_FIELD]) / os.sysconf("SC_CLK_TCK")
    except (OSError, IndexError):
        return 0
    return time.clock_gettime(time.CLOCK_BOOTTIME) - started


def _statuses(cgroup: cgroups.Cgroup) -> dict[int, bytes]:
    """The container's own processes. One that /proc hides from this user has an empty status."""
    found = {}
    for pid in cgroup.members():
        try:
            found[pid] = read_proc(f"/proc/{pid}/status")
        except OSError:
            found[pid] = b""
    if not all(found.values()):
        # So has one of the runtime's that has just ended. Taken for the command, it would end the watch at its start.
        found = {pid: found[pid] for pid in cgroup.members() if pid in found}
    return {pid: status for pid, status in found.items() if not status.startswith(RUNTIMES)}
