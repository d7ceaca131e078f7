"""A container's cgroup, in v1, v2 or both. The files are those of the kernel's admin-guide/cgroup-v*."""

import glob
import os
from collections.abc import Iterator, Mapping

from datapilot.wire.processes import read_proc

V2 = ""
"""Stands for the unified hierarchy among the v1 controllers' names."""
V1_CONTROLLERS = ("cpuacct", "memory", "blkio")
USUAL_PARENTS = (
    *("docker", "system.slice", "libpod_parent", "machine.slice", "default"),
    "user.slice/user-{user}.slice/user@{user}.service/user.slice",
)
NAMES = ("{}", "docker-{}.scope", "libpod-{}", "libpod-{}.scope", "nerdctl-{}.scope")
MAX_SEARCHED_FOLDERS = 20_000
MAX_DEVICE_LAYERS = 8
BLOCK_DEVICES = "/sys/dev/block"

Figures = dict[str, float]


def hierarchies(mountinfo: bytes) -> dict[str, str]:
    """Mount points by controller."""
    found: dict[str, str] = {}
    for line in os.fsdecode(mountinfo).splitlines():
        place, _, rest = line.partition(" - ")
        kind, options = rest.partition(" ")[0], rest.rpartition(" ")[2].split(",")
        for name in [V2] if kind == "cgroup2" else V1_CONTROLLERS if kind == "cgroup" else ():
            if name == V2 or name in options:
                found.setdefault(name, place.split(" ")[4])
    return found


def locate(mounts: Mapping[str, str], container: str, *, search: bool = False) -> "Cgroup | None":
    """Look in the engines' usual places, or with `search` everywhere, as --cgroup-parent calls for."""
    root = mounts.get("cpuacct") or mounts.get(V2)
    if root is None:
        return None
    names = [name.format(container) for name in NAMES]
    usual = (os.path.join(root, parent.format(user=os.geteuid())) for parent in USUAL_PARENTS)
    everywhere = (parent for (parent, _, _), _ in zip(os.walk(root), range(MAX_SEARCHED_FOLDERS), strict=False))
    for parent in filter(os.path.isdir, everywhere if search else usual):
        for path in (os.path.join(parent, name) for name in names):
            if os.path.isdir(path):
                inside = os.path.relpath(path, root)
                return Cgroup({controller: os.path.join(mount, inside) for controller, mount in mounts.items()})
    return None


class Cgroup:
    """Whatever a missing controller would have told is left out, and so is all once the container is removed."""

    def __init__(self, folders: Mapping[str, str]) -> None:
        self._folders = folders

    def members(self) -> list[int]:
        # crun and systemd put the processes one level down.
        folder = self._folders.get("cpuacct") or self._folders[V2]
        lists = (_text(os.path.join(parent, "cgroup.procs")) for parent, _, _ in os.walk(folder))
        return [int(pid) for listed in lists for pid in (listed or "").split()]

    def counters(self) -> Figures:
        return self._cpu() | self._disk()

    def resident_bytes(self) -> int | None:
        """Anonymous and mapped memory. The cgroup's own usage and peak also count the page cache."""
        for controller, keys in (("memory", ("total_rss", "total_mapped_file")), (V2, ("anon", "file_mapped"))):
            stat = self._keyed(controller, "memory.stat")
            if all(key in stat for key in keys):
                return sum(stat[key] for key in keys)
        return None

    def _cpu(self) -> Figures:
        if nanoseconds := self._read("cpuacct", "cpuacct.usage"):
            return {"cpu_seconds": round(int(nanoseconds) / 1e9, 6)}
        microseconds = self._keyed(V2, "cpu.stat").get("usage_usec")
        return {} if microseconds is None else {"cpu_seconds": microseconds / 1e6}

    def _disk(self) -> Figures:
        if (stat := self._read(V2, "io.stat")) is not None:
            # A line can name several devices where the first ones have no figures.
            rows = [line.split() for line in stat.splitlines() if "rbytes=" in line]
            devices = {
                [word for word in row if "=" not in word][-1]: dict(word.split("=", 1) for word in row if "=" in word)
                for row in rows
            }
            counted = [devices[device] for device in _topmost(list(devices))]
            figures: Figures = {"disk_read_bytes": sum(int(device["rbytes"]) for device in counted)}
            # Without the memory controller, buffered writes are charged to nobody.
            if (waiting := self._keyed(V2, "memory.stat").get("file_dirty")) is not None:
                figures["disk_written_bytes"] = waiting + sum(int(device["wbytes"]) for device in counted)
            return figures
        # v1 never charges buffered writes, and lists no device at all where it is not counting.
        rows = [line.split() for line in (self._read("blkio", "blkio.throttle.io_service_bytes") or "").splitlines()]
        reads = {row[0]: int(row[2]) for row in rows if row[1:2] == ["Read"]}
        total = sum(reads[device] for device in _topmost(list(reads)))
        return {"disk_read_bytes": total} if total else {}

    def _read(self, controller: str, name: str) -> str | None:
        return _text(os.path.join(self._folders[controller], name)) if controller in self._folders else None

    def _keyed(self, controller: str, name: str) -> dict[str, int]:
        words = (self._read(controller, name) or "").split()
        return {key: int(value) for key, value in zip(words[::2], words[1::2], strict=False) if value.isdecimal()}


def _text(path: str) -> str | None:
    try:
        return read_proc(path).decode()
    except OSError:
        return None


def _topmost(devices: list[str]) -> list[str]:
    """IO through LVM or RAID is listed again for each disk below."""
    if len(devices) < 2:
        return devices
    paths = {device: os.path.realpath(os.path.join(BLOCK_DEVICES, device)) for device in devices}
    below = {lower for path in paths.values() for lower in _devices_below(path)}
    return [device for device, path in paths.items() if path not in below]


def _devices_below(path: str, layers: int = MAX_DEVICE_LAYERS) -> Iterator[str]:
    for lower in map(os.path.realpath, glob.glob(os.path.join(glob.escape(path), "slaves/*")) if layers else ()):
        # A partition's folder lies in its disk's.
        yield from (lower, os.path.dirname(lower))
        yield from _devices_below(lower, layers - 1)
