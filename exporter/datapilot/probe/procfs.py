"""The /proc files of proc(5). Each parser takes a file's bytes."""

import os

IO_COLUMNS = {
    b"rchar:": "read_bytes",
    b"wchar:": "written_bytes",
    b"syscr:": "read_syscalls",
    b"syscw:": "write_syscalls",
    b"read_bytes:": "disk_read_bytes",
    b"write_bytes:": "disk_written_bytes",
}
RCLONE_FILE_SYSTEM = b" - fuse.rclone "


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


def fuse_descriptor(pid: int) -> str | None:
    """The number under which a process serves a mount. psutil would stat each file, and hang on a hung mount."""
    try:
        descriptors = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return None
    for descriptor in descriptors:
        try:
            if os.readlink(f"/proc/{pid}/fd/{descriptor}") == "/dev/fuse":
                return descriptor
        except OSError:
            continue
    return None


class Mount:
    """A line of mountinfo."""

    def __init__(self, connection: int, source: str) -> None:
        self.connection = connection
        """The minor device number, which identifies the FUSE connection."""
        self.source = source
        """The remote. Rclone leaves its options out of it."""


def rclone_mounts(mountinfo: bytes) -> dict[str, Mount]:
    mounts = {}
    for line in mountinfo.split(b"\n"):
        place, is_rclone, rest = line.partition(RCLONE_FILE_SYSTEM)
        if is_rclone:
            _, _, device, _, point, *_ = place.split(b" ")
            mounts[_unescaped(point)] = Mount(int(device.partition(b":")[2]), _unescaped(rest.partition(b" ")[0]))
    return mounts


def _unescaped(path: bytes) -> str:
    for escape, character in ((rb"\040", b" "), (rb"\011", b"\t"), (rb"\012", b"\n"), (rb"\134", b"\\")):
        path = path.replace(escape, character)
    return path.decode(errors="surrogateescape")
