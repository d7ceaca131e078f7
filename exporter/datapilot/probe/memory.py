"""A job's memory, from samples of its processes."""

import resource
import time

from datapilot.probe import procfs
from datapilot.wire.processes import read_proc, stat_fields

KIB = 1024
LARGE_PROCESS_BYTES = 32 * 2**20
MINOR_FAULTS_FIELD = 7
STALE_SHARE = 0.02
SHARING_CHECK_SHARE = 0.002
"""The share of time that may go into reading page tables, which takes 10 ms for each GiB."""


class Memory:
    """The four memory figures, from samples of processes that were alive together."""

    def __init__(self) -> None:
        self.figures: dict[str, float] = {}
        self._shared: dict[int, int] = {}
        self._next_sharing_check = 0.0
        self._faults_at_check = 0
        self._seen: set[int] = set()

    def sample(self, statuses: dict[int, bytes]) -> None:
        fresh_copies = {pid for pid in statuses.keys() - self._seen if _is_copy_of_parent(statuses, pid)}
        self._seen = set(statuses)
        statuses = {pid: status for pid, status in statuses.items() if pid not in fresh_copies}
        resident = {pid: procfs.field(status, b"\nVmRSS:") * KIB for pid, status in statuses.items()}
        if not any(resident.values()):
            return
        real = sum(resident.values()) - self._counted_twice(resident)
        virtual = sum(procfs.field(status, b"\nVmSize:") for status in statuses.values()) * KIB
        self.figures["resident_memory_bytes"], self.figures["virtual_memory_bytes"] = real, virtual
        for column, key, together in (
            ("peak_resident_memory_bytes", b"\nVmHWM:", real),
            ("peak_virtual_memory_bytes", b"\nVmPeak:", virtual),
        ):
            self.raise_to(column, max(together, *(procfs.field(s, key) * KIB for s in statuses.values())))

    def raise_to(self, column: str, value: float) -> None:
        self.figures[column] = max(value, self.figures.get(column, 0))

    def _counted_twice(self, resident: dict[int, int]) -> int:
        """Forked workers share pages, which each one's RSS counts in full. PSS divides them."""
        large = [pid for pid, size in resident.items() if size > LARGE_PROCESS_BYTES]
        if len(large) < 2:
            return 0
        began, shared = time.monotonic(), sum(self._shared.values())
        # Writing to a shared page copies it. That shows as a fault, and leaves every RSS as it was.
        faults = sum(map(_minor_faults, large)) if shared > LARGE_PROCESS_BYTES else 0
        is_stale = (faults - self._faults_at_check) * resource.getpagesize() > shared * STALE_SHARE
        if is_stale or began >= self._next_sharing_check or self._shared.keys() != set(large):
            spent, self._faults_at_check = time.process_time(), sum(map(_minor_faults, large))
            self._shared = {pid: _shared_bytes(pid) for pid in large}
            self._next_sharing_check = began + (time.process_time() - spent) / SHARING_CHECK_SHARE
        return min(sum(self._shared.values()), sum(resident.values()) - max(resident.values()))


def _is_copy_of_parent(statuses: dict[int, bytes], pid: int) -> bool:
    """A large program that starts another shows twice for a moment, which PSS cannot tell from twice the memory."""
    size = procfs.field(statuses[pid], b"\nVmSize:")
    parent = statuses.get(procfs.field(statuses[pid], b"\nPPid:"), b"")
    is_large = procfs.field(statuses[pid], b"\nVmRSS:") * KIB > LARGE_PROCESS_BYTES
    return is_large and abs(procfs.field(parent, b"\nVmSize:") - size) < size * STALE_SHARE


def _minor_faults(pid: int) -> int:
    try:
        return int(stat_fields(pid)[MINOR_FAULTS_FIELD])
    except OSError:
        return 0


def _shared_bytes(pid: int) -> int:
    try:
        rollup = read_proc(f"/proc/{pid}/smaps_rollup")
    except OSError:
        return 0
    return (procfs.field(rollup, b"\nRss:") - procfs.field(rollup, b"\nPss:")) * KIB
