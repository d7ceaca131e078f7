"""A mount namespace of a job's own, so that jobs on one node can each have their own mount on the same folder.

Without root this takes two user namespaces. The job runs in the outer one, under its own uid and with no
capabilities. The inner one owns the mounts, and Rclone runs there as its root. With a single namespace Rclone would
need a capability that the job lacks, and the kernel would then hide the daemon's /proc files from the job.
"""

import contextlib
import ctypes
import fcntl
import os
import re
from collections.abc import Sequence
from pathlib import Path

from datapilot.probe.companion import Companion, Link, bounded

VARIABLE = "DATAPILOT_PRIVATE_MOUNTS"
NEW_MOUNTS, NEW_USERS = 0x20000, 0x10000000  # CLONE_NEWNS, CLONE_NEWUSER
READ_ONLY, RECURSIVE, FOLLOWER = 0x1, 0x4000, 0x80000  # MS_RDONLY, MS_REC, MS_SLAVE
GET_OWNER = 0xB701  # NS_GET_USERNS
FIRST_KERNEL = (4, 18)
"""From here on FUSE can be mounted in a user namespace."""
PATIENCE_SECONDS = 30


def make_private(folders: Sequence[str]) -> bool:
    """Move this process to a namespace in which the folders are empty and read-only, if the node allows that."""
    if os.environ.get(VARIABLE, "").lower() in ("0", "no", "false", "off"):
        return False
    # There is no way back, and some systems let the first step through and refuse the next.
    return bounded(lambda: _enter(folders), PATIENCE_SECONDS) is True and _enter(folders)


def become_owner() -> None:
    """In a child that is about to mount or unmount: take the right to, where `make_private` has set it aside."""
    with contextlib.suppress(OSError), Path("/proc/self/ns/mnt").open("rb") as namespace:
        # Both calls are refused unless the owner lies inside our own user namespace.
        _call("setns", fcntl.ioctl(namespace, GET_OWNER), NEW_USERS)


def _enter(folders: Sequence[str]) -> bool:
    try:
        _call("unshare", NEW_MOUNTS)
    except PermissionError:
        if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < FIRST_KERNEL:
            return False
        _enter_without_root(folders)
    else:
        _cover(folders)
    return True


def _enter_without_root(folders: Sequence[str]) -> None:
    def make_inner(parent: Link) -> None:
        _new_users(0, 0, NEW_MOUNTS)
        _cover(folders)
        parent.send(True)
        parent.receive(PATIENCE_SECONDS)

    working_folder = os.getcwd()
    _new_users(os.geteuid(), os.getegid())
    inner = Companion(make_inner)
    try:
        if (answer := inner.receive(PATIENCE_SECONDS)) is not True:
            raise OSError(answer)
        with Path(f"/proc/{inner.pid}/ns/mnt").open("rb") as namespace:
            _call("setns", namespace.fileno(), NEW_MOUNTS)
    finally:
        inner.abandon()
        os.waitpid(inner.pid, 0)
    # `setns` has moved us to the root. A folder on one of the mounts cannot be entered yet.
    if not any(map(Path(working_folder).is_relative_to, folders)):
        os.chdir(working_folder)


def _new_users(uid: int, gid: int, also: int = 0) -> None:
    maps = {"setgroups": "deny", "uid_map": f"{uid} {os.geteuid()} 1", "gid_map": f"{gid} {os.getegid()} 1"}
    _call("unshare", NEW_USERS | also)
    for name, content in maps.items():
        Path("/proc/self", name).write_text(content)


def _cover(folders: Sequence[str]) -> None:
    """The cover hides another job's mount, and refuses what is written after ours has ended."""
    # Automounted folders still arrive from the node, and nothing of ours goes out to it.
    _call("mount", None, b"/", None, ctypes.c_ulong(RECURSIVE | FOLLOWER), None)
    # Twice, since Rclone unmounts its folder once more as it ends.
    for folder in 2 * list(folders):
        _call("mount", b"datapilot", os.fsencode(folder), b"tmpfs", ctypes.c_ulong(READ_ONLY), b"mode=0700")


def _call(name: str, *arguments: object) -> None:
    """Python 3.11 has none of these system calls."""
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), f"{name}: {os.strerror(ctypes.get_errno())}")
