"""What a job's processes use, read by a process that is not their parent.

A process's counters include the children that it has reaped. So a job's total is the sum over its
living processes, plus the last reading of each that ended and that no living one took over.
"""

import os
import time
from collections.abc import Iterable
from operator import add, sub

from datapilot.probe import procfs
from datapilot.probe.agent.process import COUNTERS, KIB, Counts, Process
from datapilot.wire.processes import read_proc

LARGE_PROCESS_BYTES = 32 * 2**20
SHARING_CHECK_SHARE = 0.002
"""The share of a core that all jobs together may spend on reading page tables."""
READ_AGAIN = 3
"""How often a sample begins anew because a process ended during it."""
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_NOTHING: Counts = (0,) * len(COUNTERS)
_PEAK_RESIDENT, _PEAK_VIRTUAL = "peak_resident_memory_bytes", "peak_virtual_memory_bytes"


class SharedPages:
    """Forked workers share pages, which each one's RSS counts in full. Finding out is dear, so all jobs take turns."""

    def __init__(self) -> None:
        self._next_at = 0.0
        self._waiting: dict[int, Process] = {}

    def ask(self, processes: Iterable[Process]) -> None:
        self._waiting |= {process.pid: process for process in processes}

    def read_some(self) -> None:
        began, spent = time.monotonic(), time.thread_time()
        # What was not used in the last second is not saved up.
        while self._waiting and self._next_at <= began:
            process = self._waiting.pop(next(iter(self._waiting)))
            try:
                rollup = read_proc(f"/proc/{process.pid}/smaps_rollup")
            except OSError:
                continue
            process.shared = (procfs.field(rollup, b"\nRss:") - procfs.field(rollup, b"\nPss:")) * KIB
            self._next_at = began - 1 + (time.thread_time() - spent) / SHARING_CHECK_SHARE


class JobSampler:
    """One job's processes on this node."""

    def __init__(self, shared_pages: SharedPages) -> None:
        self._shared_pages = shared_pages
        self._living: dict[int, Process] = {}
        """Parents first."""
        self._listed: set[int] = set()
        self._apart: Counts = _NOTHING
        """What ended processes add to the sum over the living, less what ended Rclone mounts did."""
        self._totals: Counts = _NOTHING
        self._has_io = False
        self.measures: dict[str, float] = {}

    def add(self, pids: set[int]) -> None:
        """Processes that Slurm counts as the job's. Their children are found without it."""
        self._listed |= set(filter(_is_ours, pids - self._living.keys()))

    def sample(self) -> bool:
        """Bring `measures` up to date, and say whether the job has any process."""
        living = self._living
        before = {pid: process.counts for pid, process in living.items()}
        ended: dict[int, Process] = {}
        for _ in range(READ_AGAIN):
            if not (gone := [pid for pid, process in living.items() if not process.read()]):
                break
            # A child that was reaped between its parent's reading and its own is in neither.
            for pid in gone:
                ended[pid] = living.pop(pid)
        if ended:
            self._retire(ended, before)
        self._discover()
        if self._living or ended:
            self._total()
        return bool(self._living)

    def _retire(self, ended: dict[int, Process], before: dict[int, Counts]) -> None:
        due: dict[int, Counts] = {}
        for process in ended.values():
            heir = process.parent
            for _ in ended:
                if heir not in ended:
                    break
                heir = ended[heir].parent
            due[heir] = tuple(map(add, due[heir], process.counts)) if heir in due else process.counts
            if process.is_mount:
                self._apart = tuple(map(sub, self._apart, process.counts))
        for heir, owed in due.items():
            # A parent outside the job takes nothing over for it, nor does one that ignores SIGCHLD.
            gained = map(sub, self._living[heir].counts, before[heir]) if heir in self._living else _NOTHING
            if max(short := tuple(map(sub, owed, gained))) > 0:
                self._apart = tuple(map(add, self._apart, map(max, short, _NOTHING)))

    def _discover(self) -> None:
        living, listed = self._living, self._listed
        waiting = [pid for process in living.values() for pid in process.children() if pid not in living]
        waiting += listed
        for pid in waiting:
            if pid not in living and (process := Process(pid)).read():
                living[pid] = process
                waiting += process.children()
        if listed:
            self._listed = set()
            self._living = dict(sorted(living.items(), key=lambda item: (item[1].start, item[0])))

    def _total(self) -> None:
        totals, measures = self._apart, self.measures
        resident = virtual = peak_resident = peak_virtual = 0
        for process in self._living.values():
            # Rclone's figures are a daemon's, as with `datapilot job`.
            if not process.is_mount:
                totals = tuple(map(add, totals, process.counts))
                resident += process.resident
                virtual += process.virtual
                if process.peak_resident > peak_resident:
                    peak_resident = process.peak_resident
                if process.peak_virtual > peak_virtual:
                    peak_virtual = process.peak_virtual
                self._has_io |= process.has_io
        self._totals = totals = tuple(map(max, totals, self._totals))
        if self._has_io:
            measures.update(zip(COUNTERS, totals, strict=True))
        measures["cpu_seconds"] = totals[0] / TICKS_PER_SECOND
        if not resident:
            return
        if resident > 2 * LARGE_PROCESS_BYTES:
            resident -= self._counted_twice([process for process in self._living.values() if not process.is_mount])
        measures["resident_memory_bytes"], measures["virtual_memory_bytes"] = resident, virtual
        measures[_PEAK_RESIDENT] = max(resident, peak_resident, measures.get(_PEAK_RESIDENT, 0))
        measures[_PEAK_VIRTUAL] = max(virtual, peak_virtual, measures.get(_PEAK_VIRTUAL, 0))

    def _counted_twice(self, processes: list[Process]) -> int:
        large = [process for process in processes if process.resident > LARGE_PROCESS_BYTES]
        if len(large) < 2:
            return 0
        self._shared_pages.ask(large)
        all_but_largest = sum(process.resident for process in large) - max(process.resident for process in large)
        # One that waits for its turn counts as sharing, or the peak would keep a figure that never was.
        return min(sum(p.resident if p.shared is None else p.shared for p in large), all_but_largest)


def _is_ours(pid: int) -> bool:
    """Others' counters cannot be read. The extern step, for one, holds a process of root's."""
    try:
        return not os.geteuid() or procfs.field(read_proc(f"/proc/{pid}/status"), b"\nUid:") == os.geteuid()
    except OSError:
        return False
