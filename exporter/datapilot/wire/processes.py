"""Name a process so that the name is never reused. `datapilot job` imports this: keep it light."""

import os

STATE_FIELD, PARENT_FIELD, START_TICK_FIELD = 0, 1, 19


def read_proc(path: str) -> bytes:
    """Read a small /proc file whole. Raises OSError where the process is gone or closed to us."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        content = os.read(descriptor, 4096)
        # Files of one line end in the first read; lists come in pieces of up to a page.
        while len(content) >= 4000 and (more := os.read(descriptor, 65536)):
            content += more
        return content
    finally:
        os.close(descriptor)


def stat_fields(pid: int | str) -> list[bytes]:
    """Fields of /proc/PID/stat from the third on. The name before them may hold spaces and brackets."""
    return read_proc(f"/proc/{pid}/stat").rpartition(b")")[2].split()


def host_identity() -> str:
    """The scope in which a PID means one process: this boot, and this PID namespace."""
    boot = read_proc("/proc/sys/kernel/random/boot_id").decode().strip()
    return f"{boot}.{os.stat('/proc/self/ns/pid').st_ino}"


def process_identity(pid: int) -> str:
    return f"{host_identity()}/{pid}/{int(stat_fields(pid)[START_TICK_FIELD])}"


def is_alive(identity: str) -> bool | None:
    """Whether the process still runs, or None where this host cannot tell."""
    host, _, rest = identity.partition("/")
    pid, _, start_tick = rest.partition("/")
    try:
        if host != host_identity() or not pid.isdecimal():
            return None
        # Signal 0 sends nothing. Unlike /proc, it sees other users' processes under hidepid.
        os.kill(int(pid), 0)
        fields = stat_fields(pid)
    except ProcessLookupError:
        return False
    except (OSError, OverflowError):
        return None
    return fields[START_TICK_FIELD].decode() == start_tick and fields[STATE_FIELD] != b"Z"
