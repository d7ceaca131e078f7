"""What a job's processes use, read by a process that is not their parent.

A process's counters include the children that it has reaped. So a job's total is the sum over its
living processes, plus the last reading of each that ended and that no living one took over.
"""

import os
import time
from collections.abc import Iterable

from datapilot.probe import procfs
from datapilot.probe.usage import CPU_TICK_FIELDS, KIB, LARGE_PROCESS_BYTES, SHARING_CHECK_SHARE, ProcessTree
from datapilot.processes import PARENT_FIELD, START_TICK_FIELD, STATE_FIELD, read_proc

THREADS_FIELD, VIRTUAL_FIELD, RESIDENT_FIELD = 17, 20, 21
MINOR_FAULTS_FIELD, MAJOR_FAULTS_FIELD = 7, 9
COUNTERS = ("cpu_seconds", *procfs.IO_COLUMNS.values())
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
READ_AGAIN = 3
"""How often a sample begins anew because a process ended during it."""

Counts = list[float]
"""In the order of COUNTERS."""


class SharedPages:
    """Forked workers share pages, which each one's RSS counts in full. Finding out is dear, so all jobs take turns."""

    def __init__(self) -> None:
        self._next_at = 0.0
        self._waiting: dict[int, Process] = {}

    def ask(self, processes: Iterable["Process"]) -> None:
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


class Process:
    """One process as it was last read. A file is parsed only if it has changed, and most have not."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.counts: Counts = [0] * len(COUNTERS)
        self.start = self.parent = self.threads = 0
        self.resident = self.virtual = self.peak_resident = self.peak_virtual = 0
        self.shared: int | None = None
        self.has_io = self.is_mount = False
        self._folder = f"/proc/{pid}/"
        self._stat = self._io = self._name = b""
        self._memory_signs: list[bytes] = []

    def read(self) -> bool:
        """False once it is gone."""
        try:
            if (stat := read_proc(self._folder + "stat")) != self._stat and not self._take_stat(stat):
                return False
            if (io := read_proc(self._folder + "io")) != self._io:
                self._io, self.has_io = io, True
                parsed = procfs.parse_io(io)
                self.counts[1:] = (parsed.get(column, 0) for column in COUNTERS[1:])
        except PermissionError:
            # A zombie or a setuid program. Its IO shows once its parent has reaped it.
            return bool(self._stat)
        except OSError:
            # Some kernels keep no IO counters.
            return not self.has_io and bool(self._stat) and os.path.exists(self._folder)
        return True

    def _take_stat(self, stat: bytes) -> bool:
        name, _, rest = stat.rpartition(b")")
        fields = rest.split()
        start = int(fields[START_TICK_FIELD])
        if fields[STATE_FIELD] == b"X" or (self._stat and start != self.start):
            return False
        self._stat, self.start = stat, start
        self.parent, self.threads = int(fields[PARENT_FIELD]), int(fields[THREADS_FIELD])
        self.counts[0] = sum(map(int, fields[CPU_TICK_FIELDS])) / TICKS_PER_SECOND
        if name != self._name:
            self._name = name
            if name.endswith(b"(rclone"):
                arguments = os.fsdecode(read_proc(self._folder + "cmdline")).split("\0")
                self.is_mount = any(command in arguments for command in procfs.RCLONE_MOUNT_COMMANDS)
        signs = [fields[at] for at in (VIRTUAL_FIELD, RESIDENT_FIELD, MINOR_FAULTS_FIELD, MAJOR_FAULTS_FIELD)]
        # Until its `exec`, a task is a copy of slurmstepd, whose memory is not the job's.
        if signs != self._memory_signs and not name.endswith(b"(slurmstepd"):
            self._memory_signs, status = signs, read_proc(self._folder + "status")
            self.resident, self.virtual, self.peak_resident, self.peak_virtual = (
                procfs.field(status, key) * KIB for key in (b"\nVmRSS:", b"\nVmSize:", b"\nVmHWM:", b"\nVmPeak:")
            )
        return True


class JobSampler:
    """One job's processes on this node."""

    def __init__(self, tree: ProcessTree, shared_pages: SharedPages) -> None:
        self._tree, self._shared_pages = tree, shared_pages
        self._living: dict[int, Process] = {}
        """Parents first."""
        self._listed: set[int] = set()
        self._apart: Counts = [0] * len(COUNTERS)
        """What ended processes add to the sum over the living, less what ended Rclone mounts did."""
        self._has_io = False
        self.measures: dict[str, float] = {}

    def add(self, pids: set[int]) -> None:
        self._listed |= pids - self._living.keys()

    def sample(self) -> bool:
        """Bring `measures` up to date, and say whether the job has any process."""
        before = {pid: process.counts[:] for pid, process in self._living.items()}
        # A child that is reaped between its parent's reading and its own would be in neither.
        ended: dict[int, Process] = {}
        for _ in range(READ_AGAIN):
            if not (gone := [pid for pid, process in self._living.items() if not process.read()]):
                break
            ended |= {pid: self._living.pop(pid) for pid in gone}
        if ended:
            self._retire(ended, before)
        self._discover()
        if self._living or ended:
            self._total()
        return bool(self._living)

    def _retire(self, ended: dict[int, Process], before: dict[int, Counts]) -> None:
        due: dict[int, list[Counts]] = {}
        for process in ended.values():
            heir, seen = process.parent, {process.pid}
            while heir in ended and heir not in seen:
                seen.add(heir)
                heir = ended[heir].parent
            due.setdefault(heir, []).append(process.counts)
            if process.is_mount:
                self._apart = [total - own for total, own in zip(self._apart, process.counts, strict=True)]
        for heir, counts in due.items():
            # A parent outside the job takes nothing over for it, nor does one that ignores SIGCHLD.
            now = self._living[heir].counts if heir in self._living else None
            for at, owed in enumerate(map(sum, zip(*counts, strict=True))):
                self._apart[at] += max(0, owed - (now[at] - before[heir][at] if now else 0))

    def _discover(self) -> None:
        waiting = sorted(self._listed)
        self._listed = set()
        for process in self._living.values():
            waiting += self._tree.children(process.pid, process.threads)
        count = len(self._living)
        for pid in waiting:
            if pid not in self._living and _is_ours(pid) and (process := Process(pid)).read():
                self._living[pid] = process
                waiting += self._tree.children(pid, process.threads)
        if len(self._living) > count:
            self._living = dict(sorted(self._living.items(), key=lambda item: (item[1].start, item[0])))

    def _total(self) -> None:
        # Rclone's figures are a daemon's, as with `datapilot job`.
        processes = [process for process in self._living.values() if not process.is_mount]
        measures = self.measures
        self._has_io = self._has_io or any(process.has_io for process in processes)
        totals = map(sum, zip(self._apart, *(process.counts for process in processes), strict=True))
        for column, total in zip(COUNTERS if self._has_io else COUNTERS[:1], totals, strict=False):
            if total > measures.get(column, -1):
                measures[column] = max(0, round(total, 2))

        resident = virtual = peak_resident = peak_virtual = 0
        for process in processes:
            resident, virtual = resident + process.resident, virtual + process.virtual
            peak_resident = max(peak_resident, process.peak_resident)
            peak_virtual = max(peak_virtual, process.peak_virtual)
        if not resident:
            return
        if resident > 2 * LARGE_PROCESS_BYTES:
            resident -= self._counted_twice(processes)
        measures["resident_memory_bytes"], measures["virtual_memory_bytes"] = resident, virtual
        for column, peak in (
            ("peak_resident_memory_bytes", max(resident, peak_resident)),
            ("peak_virtual_memory_bytes", max(virtual, peak_virtual)),
        ):
            measures[column] = max(peak, measures.get(column, 0))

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
