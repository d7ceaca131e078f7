"""How many processes the kernel has killed for memory in this process's cgroup. See its admin-guide/cgroup-v*."""

import os

from datapilot.wire.processes import read_proc

CGROUP_ROOT = "/sys/fs/cgroup"


def count(listing: str = "/proc/self/cgroup", root: str = CGROUP_ROOT) -> int | None:
    """None where no memory controller can be read."""
    try:
        groups = dict(line.split(":", 2)[1:] for line in os.fsdecode(read_proc(listing)).splitlines())
    except (OSError, ValueError):
        return None
    for path in _files(groups, root):
        try:
            words = read_proc(path).split()
            return int(words[words.index(b"oom_kill") + 1])
        except (OSError, ValueError, IndexError):
            continue
    return None


def _files(groups: dict[str, str], root: str) -> list[str]:
    if "memory" in groups:
        # A container is told its v1 cgroup's full path, and has that cgroup mounted at the top.
        return [f"{root}/memory{folder}/memory.oom_control" for folder in (groups["memory"], "")]
    # In v2 the controller can end above a leaf, as it may under Slurm. A parent counts its children's kills.
    parts = groups.get("", "").split("/")
    return [f"{root}{'/'.join(parts[:depth])}/memory.events" for depth in range(len(parts), 0, -1)]
