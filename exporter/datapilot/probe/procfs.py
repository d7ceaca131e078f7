"""The /proc files of proc(5). Each parser takes a file's bytes."""

import os

from datapilot.wire.processes import read_proc

IO_COLUMNS = {
    b"rchar:": "read_bytes",
    b"wchar:": "written_bytes",
    b"syscr:": "read_syscalls",
    b"syscw:": "write_syscalls",
    b"read_bytes:": "disk_read_bytes",
    b"write_bytes:": "disk_written_bytes",
}
RCLONE_FILE_SYSTEM = b" - fuse.rclone "
LOCAL_NFS = b" - nfs localhost:"
"""What `rclone nfsmount` makes: the daemon is an NFS server on this host."""


def parse_io(content: bytes) -> dict[str, float]:
    words = content.split()
    return {
        IO_COLUMNS[key]: int(value) for key, value in zip(words[::2], words[1::2], strict=True) if key in IO_COLUMNS
    }


def field(content: bytes, key: bytes) -> int:
    """A number from `status` or `smaps_rollup`, by its key with the line break before it. 0 where absent."""
    start = content.find(key)
    if start < 0:
        return 0
    start += len(key)
    return int(content[start : start + 32].split(None, 1)[0])


def serves_a_mount(pid: int) -> bool:
    """For an Rclone process, which may as well be copying files."""
    try:
        return "/dev/fuse" in open_files(pid).values() or b"\0nfsmount\0" in read_proc(f"/proc/{pid}/cmdline")
    except OSError:
        return False


def open_files(pid: int) -> dict[str, str]:
    """Paths, by descriptor. psutil would stat each file, and hang on a hung mount."""
    try:
        descriptors = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return {}
    paths = {}
    for descriptor in descriptors:
        try:
            paths[descriptor] = os.readlink(f"/proc/{pid}/fd/{descriptor}")
        except OSError:
            continue
    return paths


class Mount:
    """A line of mountinfo."""

    def __init__(self, line: bytes) -> None:
        place, _, rest = line.partition(b" - ")
        self.id, self.parent, device, root, point, *_ = place.split(b" ")
        kind, source, options = rest.split(b" ", 2)
        self.point = _unescaped(point)
        self.root = _unescaped(root)
        """The folder of the file system that is mounted here, which is `/` unless it was bound."""
        self.connection = int(device.partition(b":")[2])
        """The minor device number, which identifies the FUSE connection in every mount namespace."""
        self.source = _unescaped(source)
        """The remote. Rclone leaves its options out of it."""
        self.nfs_port = int(options.partition(b",port=")[2].partition(b",")[0] or 0) if kind == b"nfs" else None


def may_hold_rclone(mountinfo: bytes) -> bool:
    return RCLONE_FILE_SYSTEM in mountinfo or LOCAL_NFS in mountinfo


def rclone_mounts(mountinfo: bytes) -> dict[str, Mount]:
    """Those that no other mount covers, by mount point."""
    lines = mountinfo.splitlines()
    found = [Mount(line) for line in lines if may_hold_rclone(line)]
    covered = {(words[1], _unescaped(words[4])) for words in map(bytes.split, lines)} if found else ()
    return {mount.point: mount for mount in found if (mount.id, mount.point) not in covered}


def _unescaped(path: bytes) -> str:
    for escape, character in ((rb"\040", b" "), (rb"\011", b"\t"), (rb"\012", b"\n"), (rb"\134", b"\\")):
        path = path.replace(escape, character)
    return path.decode(errors="surrogateescape")
