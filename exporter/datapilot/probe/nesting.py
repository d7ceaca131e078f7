"""A job inside another job of its run. Each second and each byte belongs to the innermost one.

The kernel adds the inner job to the outer one's totals, so the inner wrapper writes down what to take
out again. It does so in a file that the outer wrapper holds in memory, and finds that among its
parents, since a job's environment is left alone. A job on another node has no such parent, and
neither is it in the totals.
"""

import marshal
import os
import resource
import time

from datapilot import settings
from datapilot.probe import child, procfs
from datapilot.probe.context import DELIVERY_KEYS, Context
from datapilot.wire.processes import PARENT_FIELD, read_proc

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

FILE_NAME = "datapilot-inner-jobs"
LENGTH_BYTES = 4
LONGEST_START_SECONDS = 1
"""CPU time beyond this is not a wrapper's start, but the work of a program that became the wrapper by `exec`."""

Counters = dict[str, float]


def _append(descriptor: int, note: "tuple[Any, ...]") -> None:
    body = marshal.dumps(note)
    os.write(descriptor, len(body).to_bytes(LENGTH_BYTES, "big") + body)


def _note_at(descriptor: int, offset: int) -> bytes:
    """Empty until the note is whole."""
    length = int.from_bytes(os.pread(descriptor, LENGTH_BYTES, offset), "big")
    body = os.pread(descriptor, length, offset + LENGTH_BYTES) if length else b""
    return body if len(body) == length else b""


def _variables() -> dict[str, str | None]:
    return {key: os.environ.get(settings.variable_name(key)) for key in DELIVERY_KEYS}


class InnerJobs:
    """The outer wrapper's side."""

    def __init__(self, context: Context) -> None:
        child.take_name()
        values = {key: context.values[key] for key in DELIVERY_KEYS if key in context.values}
        values |= {key: os.path.abspath(values[key]) for key in settings.PATH_KEYS if key in values}
        self._file: int | None = None
        try:
            self._file = os.memfd_create(f"{FILE_NAME}-{os.getpid()}")
            _append(self._file, (context.run_id, context.labels, values, context.spool_dir, _variables()))
            self._offset = os.lseek(self._file, 0, os.SEEK_CUR)
        except OSError:
            # The job can still be measured. An inner one that finds the file empty is not.
            self._offset = 0
        self.wrappers: dict[int, Counters] = {}
        """Those that still exist, with what they used once they have ended."""
        self.used: Counters = {}
        """By those that are gone, and so are in their reapers' counters."""
        self.largest_process_bytes = 0.0
        self._open: dict[int, float] = {}
        self._spans: list[tuple[float, float]] = []

    def catch_up(self) -> None:
        self._read_notes()
        if gone := [pid for pid in self.wrappers if not os.path.exists(f"/proc/{pid}")]:
            # Each has had its last word only now.
            self._read_notes()
            for pid in gone:
                self._retire(pid)

    def _read_notes(self) -> None:
        while self._file is not None and (body := _note_at(self._file, self._offset)):
            self._offset += LENGTH_BYTES + len(body)
            pid, moment, used = marshal.loads(body)
            if used is None:
                self._retire(pid)
                self._open[pid] = moment
            else:
                self._close(pid, moment)
                self.largest_process_bytes = max(self.largest_process_bytes, used.pop("largest"))
            self.wrappers[pid] = used or {}

    def _close(self, pid: int, moment: float) -> None:
        if pid in self._open:
            self._spans.append((self._open.pop(pid), moment))

    def _retire(self, pid: int) -> None:
        self._close(pid, time.monotonic())
        for column, value in self.wrappers.pop(pid, {}).items():
            self.used[column] = self.used.get(column, 0) + value

    def seconds(self, since: float, until: float) -> float:
        """For how long at least one inner job was running."""
        total = 0.0
        for start, end in sorted((*self._spans, *((start, until) for start in self._open.values()))):
            if (end := min(end, until)) > (start := max(start, since)):
                total, since = total + end - start, end
        return total


class OuterJob:
    """The inner wrapper's side."""

    def __init__(self, descriptor: int) -> None:
        self._file = descriptor
        has_worked = time.process_time() > LONGEST_START_SECONDS
        self._began = time.monotonic() - (0 if has_worked else time.process_time())
        self._before = _totals()
        if not has_worked:
            for column, value in _totals(of_children=False).items():
                self._before[column] -= value
        self._has_entered = False

    def takes_in(self, context: Context, flags: dict[str, str]) -> bool:
        """Put a job into the outer one's run, unless it asks for other labels or another ledger."""
        run_id, labels, values, spool_dir, variables = marshal.loads(_note_at(self._file, 0))
        is_in_run = context.run_id == run_id if context.run_id else context.labels.items() <= labels.items()
        says_where = variables != _variables() or not flags.keys().isdisjoint(("data_dir", "spool_dir", "server"))
        is_elsewhere = (context.spool_dir, context.values.get("server")) != (spool_dir, values.get("server"))
        if not is_in_run or (says_where and is_elsewhere):
            return False
        context.run_id, context.labels, context.spool_dir = run_id, labels, spool_dir
        context.values = {key: value for key, value in context.values.items() if key not in DELIVERY_KEYS} | values
        return True

    def enter(self) -> None:
        """From now on, the outer job leaves this process and its descendants out."""
        if not self._has_entered:
            self._has_entered = self._tell(self._began, None)

    def leave(self, still_living: Counters) -> None:
        """`still_living` was counted here, and will be adopted there."""
        used = {c: value - self._before.get(c, 0) + still_living.get(c, 0) for c, value in _totals().items()}
        largest = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        self.enter()
        self._tell(time.monotonic(), used | {"largest": largest * 1024})

    def withdraw(self) -> None:
        """The outer job is to count this process after all."""
        if self._has_entered:
            self._tell(self._began, {"largest": 0})

    def _tell(self, moment: float, used: Counters | None) -> bool:
        try:
            _append(self._file, (os.getpid(), moment, used))
        except OSError:
            return False
        return True


def _totals(*, of_children: bool = True) -> Counters:
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)[: 1 + of_children]]
    totals: Counters = {
        "cpu_seconds": sum(usage.ru_utime + usage.ru_stime for usage in usages),
        "voluntary_context_switches": sum(usage.ru_nvcsw for usage in usages),
        "involuntary_context_switches": sum(usage.ru_nivcsw for usage in usages),
    }
    try:
        return totals | procfs.parse_io(read_proc("/proc/self/io" if of_children else "/proc/thread-self/io"))
    except OSError:
        return totals


def outer_job(context: Context, flags: dict[str, str]) -> OuterJob | None:
    """The nearest, if it takes this one in. Raises where one cannot be told, as from another user namespace."""
    pid = os.getppid()
    while pid > 0:
        try:
            name, _, rest = read_proc(f"/proc/{pid}/stat").rpartition(b")")
        except OSError:
            return None
        if name.partition(b"(")[2] == child.PROCESS_NAME and (descriptor := _open_file_of(pid)) is not None:
            return outer if (outer := OuterJob(descriptor)).takes_in(context, flags) else None
        pid = int(rest.split(None, PARENT_FIELD + 1)[PARENT_FIELD])
    return None


def _open_file_of(pid: int) -> int | None:
    try:
        for name in os.listdir(f"/proc/{pid}/fd"):
            try:
                if os.readlink(path := f"/proc/{pid}/fd/{name}").startswith(f"/memfd:{FILE_NAME}-{pid} "):
                    return os.open(path, os.O_RDWR | os.O_APPEND)
            except FileNotFoundError:
                continue
    except PermissionError:
        if {b"job", b"datapilot.sweep.step"} & set(read_proc(f"/proc/{pid}/cmdline").split(b"\0")[:5]):
            raise OSError("the job around this one cannot be reached, and counts it") from None
    return None
