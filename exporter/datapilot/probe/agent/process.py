"""One process, read from /proc every second. This is most of the agent's work, so it reads as little as it can."""

import os
import resource

from datapilot.probe import procfs
from datapilot.probe.usage import CPU_TICK_FIELDS, ProcessTree
from datapilot.wire.processes import PARENT_FIELD, START_TICK_FIELD, STATE_FIELD, read_proc

MINOR_FAULTS_FIELD, THREADS_FIELD, VIRTUAL_FIELD, RESIDENT_FIELD = 7, 17, 20, 21
COUNTERS = ("cpu_seconds", *procfs.IO_COLUMNS.values())
KIB = 1024
PAGE_BYTES = resource.getpagesize()
FAULTS_WORTH_A_LOOK = 256
"""A peak cannot rise without page faults, and `status`, which holds it, is the dearest file."""
READINGS_BETWEEN_LOOKS = 10
"""A few faults can bring huge pages, and a still process can adopt orphans. So both are looked for now and then."""
SPARE_DESCRIPTORS = 200
_TREE = ProcessTree()

Counts = tuple[int, ...]
"""In the order of COUNTERS, with CPU time in clock ticks."""


def allow_many_open_files() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


class Process:
    """As it was last read."""

    start = parent = 0
    resident = virtual = peak_resident = peak_virtual = 0
    shared: int | None = None
    has_io = is_mount = False
    counts: Counts = (0,) * len(COUNTERS)

    _stat = _io = b""
    _threads = _readings = _faults = _faults_at_look = 0
    _has_stirred = True

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._open: dict[str, int] = {}

    def __del__(self) -> None:
        for descriptor in self._open.values():
            os.close(descriptor)

    def _file(self, name: str) -> bytes:
        """Opening costs more than reading, so files stay open while descriptors are plenty."""
        if (descriptor := self._open.get(name)) is None:
            descriptor = os.open(f"/proc/{self.pid}/{name}", os.O_RDONLY)
            if descriptor > resource.getrlimit(resource.RLIMIT_NOFILE)[0] - SPARE_DESCRIPTORS:
                os.close(descriptor)
                return read_proc(f"/proc/{self.pid}/{name}")
            self._open[name] = descriptor
        content = os.pread(descriptor, 4096, 0)
        return content if len(content) < 4000 else read_proc(f"/proc/{self.pid}/{name}")

    def read(self) -> bool:
        """False once it is gone."""
        self._readings += 1
        try:
            if (stat := self._file("stat")) != self._stat and not self._take_stat(stat):
                return False
            if (io := self._file("io")) != self._io:
                self._io, self.has_io, self._has_stirred = io, True, True
                # The kernel has kept the order of these lines since it began to write them.
                self.counts = (self.counts[0], *map(int, io.split()[1:12:2]))
            faults = self._faults - self._faults_at_look
            if faults >= FAULTS_WORTH_A_LOOK or (faults and not self._readings % READINGS_BETWEEN_LOOKS):
                self._read_peaks()
        except PermissionError:
            # A zombie or a setuid program. Its IO shows once its parent has reaped it.
            return bool(self._stat)
        except OSError:
            # Some kernels keep no IO counters.
            return not self.has_io and bool(self._stat) and os.path.exists(f"/proc/{self.pid}")
        return True

    def _take_stat(self, stat: bytes) -> bool:
        name, _, rest = stat.rpartition(b")")
        fields = rest.split(None, RESIDENT_FIELD + 1)
        start = int(fields[START_TICK_FIELD])
        if fields[STATE_FIELD] == b"X" or (self._stat and start != self.start):
            return False
        self._stat, self.start, self._has_stirred = stat, start, True
        self.parent, self._threads = int(fields[PARENT_FIELD]), int(fields[THREADS_FIELD])
        self.counts = (sum(map(int, fields[CPU_TICK_FIELDS])), *self.counts[1:])
        if b"(rclone" in name and not self.is_mount:
            self.is_mount = procfs.serves_a_mount(self.pid)
        # Until its `exec`, a task is a copy of slurmstepd, whose memory is not the job's.
        if not name.endswith(b"(slurmstepd"):
            self.resident, self.virtual = int(fields[RESIDENT_FIELD]) * PAGE_BYTES, int(fields[VIRTUAL_FIELD])
            self._faults = int(fields[MINOR_FAULTS_FIELD])
        return True

    def _read_peaks(self) -> None:
        self._faults_at_look, status = self._faults, self._file("status")
        self.peak_resident = procfs.field(status, b"\nVmHWM:") * KIB
        self.peak_virtual = procfs.field(status, b"\nVmPeak:") * KIB

    def children(self) -> list[int]:
        """Empty where it cannot have new ones. On a kernel without these files, Slurm's list has to do."""
        if not self._has_stirred and self._readings % READINGS_BETWEEN_LOOKS:
            return []
        self._has_stirred = False
        try:
            if self._threads == 1:
                return list(map(int, self._file(f"task/{self.pid}/children").split()))
        except OSError:
            return []
        return _TREE.children(self.pid, self._threads)
