"""What a job's processes use. docs/internals/methods.md explains the method and its blind spots.

The kernel folds a reaped process into its reaper, so the totals at the end are exact: the wrapper
adopts the job's orphans, reaps everything, and subtracts its own thread. Only memory is sampled.
The wrapper must stay single-threaded, or its other threads would count as the job's.
"""

import os
import resource

from datapilot.probe import procfs
from datapilot.probe.companion import TITLE
from datapilot.probe.memory import KIB, Memory
from datapilot.probe.nesting import InnerJobs
from datapilot.wire.processes import PARENT_FIELD, read_proc, stat_fields

PR_SET_CHILD_SUBREAPER = 36
CPU_TICK_FIELDS = slice(11, 15)  # utime, stime, cutime, cstime
FLAGS_FIELD, FORKED_WITHOUT_EXEC = 6, 0x40
COMPANION_NAME = b"Name:\t" + TITLE
CONTAINER_CLIENTS = (b"Name:\tdocker\n", b"Name:\tdocker-compose\n", b"Name:\tnerdctl\n", b"Name:\tpodman-remote\n")
"""Programs that have a daemon do their work, outside the job's processes."""
CONTAINER_COMMANDS = ("run", "exec", "start", "up")

Counters = dict[str, float]


def _add(total: Counters, part: Counters, sign: int = 1) -> None:
    for column, value in part.items():
        total[column] = total.get(column, 0) + sign * value


def of_reaped_children() -> Counters:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    counters: Counters = {
        "cpu_seconds": children.ru_utime + children.ru_stime,
        "voluntary_context_switches": children.ru_nvcsw,
        "involuntary_context_switches": children.ru_nivcsw,
    }
    try:
        whole, own = read_proc("/proc/self/io"), read_proc("/proc/thread-self/io")
    except OSError:
        # Some kernels and sandboxes keep no IO counters.
        return counters
    _add(counters, procfs.parse_io(whole))
    _add(counters, procfs.parse_io(own), -1)
    # The first read is in the second figure and not in the first.
    _add(counters, {"read_bytes": len(whole), "read_syscalls": 1})
    return counters


def _of_living(pid: int, *, all_threads: bool) -> Counters:
    """A process with the children it has reaped. Whatever cannot be read is left out."""
    counters: Counters = {}
    try:
        counters["cpu_seconds"] = sum(map(int, stat_fields(pid)[CPU_TICK_FIELDS])) / os.sysconf("SC_CLK_TCK")
        for thread in os.listdir(f"/proc/{pid}/task") if all_threads else (pid,):
            status = read_proc(f"/proc/{pid}/task/{thread}/status")
            voluntary = procfs.field(status, b"\nvoluntary_ctxt_switches:")
            forced = procfs.field(status, b"\nnonvoluntary_ctxt_switches:")
            _add(counters, {"voluntary_context_switches": voluntary, "involuntary_context_switches": forced})
        counters |= procfs.parse_io(read_proc(f"/proc/{pid}/io"))
    except OSError:
        pass
    return counters


class ProcessTree:
    """Walks the descendants of a process, reading as little as it can."""

    def __init__(self) -> None:
        self._lists_children = os.path.exists("/proc/thread-self/children")
        self._by_parent: dict[int, list[int]] = {}

    def children(self, pid: int, threads: int = 1) -> list[int]:
        if not self._lists_children:
            return self._by_parent.get(pid, [])
        found: list[int] = []
        try:
            for thread in os.listdir(f"/proc/{pid}/task") if threads > 1 else (pid,):
                try:
                    found += map(int, read_proc(f"/proc/{pid}/task/{thread}/children").split())
                except FileNotFoundError:
                    continue
        except OSError:
            pass
        return found

    def statuses(self, root: int, leave_out: set[int]) -> dict[int, bytes]:
        """The `status` file of each descendant, parents first."""
        if not self._lists_children:
            self._scan_parents()
        found = {}
        waiting = self.children(root)[:]
        for pid in waiting:
            if pid in leave_out or pid in found:
                continue
            try:
                found[pid] = status = read_proc(f"/proc/{pid}/status")
            except OSError:
                continue
            if status.startswith(COMPANION_NAME):
                # Datapilot's own, such as the keeper of a mount that the job asked for.
                del found[pid]
                continue
            waiting += self.children(pid, procfs.field(status, b"\nThreads:"))
        return found

    def _scan_parents(self) -> None:
        self._by_parent = {}
        for name in filter(str.isdigit, os.listdir("/proc")):
            try:
                self._by_parent.setdefault(int(stat_fields(name)[PARENT_FIELD]), []).append(int(name))
            except (OSError, IndexError):
                continue


class Usage:
    """Accounts for every process that this one starts or adopts from now on."""

    def __init__(self, companion: int, inner: InnerJobs) -> None:
        adopt_orphans(True)
        self.inner = inner
        inner.catch_up()
        inner.used = {}
        self._tree = ProcessTree()
        self._memory = Memory()
        self._strangers = {companion, *self._tree.statuses(os.getpid(), {companion})}
        """The companion, and children from before an `exec`."""
        self._living: list[int] = []
        self.daemons: dict[int, Counters] = {}
        """Rclone mounts that the job started, as last read. They are recorded as daemons, not as the job."""
        self._reaped_daemons: set[int] = set()
        self.misses_a_container = False
        """The job had a container run elsewhere, so its processes' figures are not the job's."""
        self._not_the_jobs = of_reaped_children()
        self._own_size = procfs.field(read_proc("/proc/self/status"), b"\nVmRSS:") * KIB

    def reap(self, awaited: int) -> int | None:
        """Reap whatever has ended, and return the wait status of `awaited` if it is among them."""
        result = None
        while pid := _ended_child():
            is_apart = pid in self._strangers or pid in self.daemons or (pid != awaited and _is_companion(pid))
            before = of_reaped_children() if is_apart else None
            _, status, used = os.wait4(pid, 0)
            self.inner.catch_up()
            if before is not None:
                self._set_apart(pid, before)
            elif used.ru_maxrss * KIB > max(self._own_size, self.inner.largest_process_bytes):
                # A child starts as our copy, so a peak below our own size says nothing about it.
                # Its peak is also that of any inner job which it has reaped.
                self._memory.raise_to("peak_resident_memory_bytes", used.ru_maxrss * KIB)
            if pid == awaited:
                result = status
        return result

    def _set_apart(self, pid: int, before: Counters) -> None:
        its_own = of_reaped_children()
        _add(its_own, before, -1)
        _add(self._not_the_jobs, its_own)
        self._strangers.discard(pid)
        if pid in self.daemons:
            self.daemons[pid] = its_own
            self._reaped_daemons.add(pid)

    def sample(self) -> None:
        self.inner.catch_up()
        statuses = self._tree.statuses(os.getpid(), {*self._strangers, *self.inner.wrappers})
        for pid, status in list(statuses.items()):
            if status.startswith(CONTAINER_CLIENTS) and _was_told(pid, CONTAINER_COMMANDS):
                self.misses_a_container = True
            is_mount = status.startswith(b"Name:\trclone") and procfs.serves_a_mount(pid)
            if is_mount or pid in self.daemons:
                self.daemons[pid] = self.daemons.get(pid, {}) | _of_living(pid, all_threads=True)
                del statuses[pid]
        self._living = list(statuses)
        self._memory.sample(statuses)

    def follow_daemons(self) -> bool:
        """Read the job's daemons again, and say whether any still runs.

        One that the job's own shell reaps can only be subtracted as it was last seen, so this is called often.
        """
        running = False
        for pid in self.daemons.keys() - self._reaped_daemons:
            try:
                self.daemons[pid] |= procfs.parse_io(read_proc(f"/proc/{pid}/io"))
                running = True
            except OSError:
                continue
        return running

    def of_living(self, *, all_threads: bool = True) -> Counters:
        total: Counters = {}
        for pid in self._living:
            _add(total, _of_living(pid, all_threads=all_threads))
        return total

    def measures(self, *, final: bool = False) -> Counters:
        """Totals so far. Call `sample` first, or for the final ones `reap`."""
        if final:
            # Processes that outlive the job count up to now, but are not its memory "at the end".
            at_end = dict(self._memory.figures)
            self.sample()
            self._memory.figures |= {c: v for c, v in at_end.items() if not c.startswith("peak")}
        total = of_reaped_children()
        known = set(total)
        _add(total, self._not_the_jobs, -1)
        _add(total, self.inner.used, -1)
        _add(total, self.of_living(all_threads=final))
        for pid, counters in self.daemons.items():
            if pid not in self._reaped_daemons and not os.path.exists(f"/proc/{pid}"):
                # The job's own shell reaped it, and so holds its counters.
                _add(total, counters, -1)
        return {column: max(0, round(total[column], 6)) for column in known} | self._memory.figures


def adopt_orphans(adopts: bool) -> None:
    try:
        # The C half of ctypes: its Python half would be a tenth of a job's start.
        bare = __import__("_ctypes")
        bare.call_function(bare.dlsym(bare.dlopen(None), "prctl"), (PR_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0))
    except (AttributeError, TypeError):
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, int(adopts), 0, 0, 0)


def _ended_child() -> int:
    try:
        ended = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return 0
    return ended.si_pid if ended else 0


def _is_companion(pid: int) -> bool:
    try:
        return read_proc(f"/proc/{pid}/comm").startswith(TITLE)
    except OSError:
        return False


def has_started(pid: int) -> bool:
    """Until its `exec`, a child is a copy of the wrapper, whose memory is not the job's."""
    return not int(stat_fields(pid)[FLAGS_FIELD]) & FORKED_WITHOUT_EXEC


def _was_told(pid: int, commands: tuple[str, ...]) -> bool:
    try:
        arguments = os.fsdecode(read_proc(f"/proc/{pid}/cmdline")).split("\0")
    except OSError:
        return False
    return any(command in arguments for command in commands)
