"""What measuring needs of this host."""

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from datapilot.doctor.findings import Finding
from datapilot.probe.rclone import discovery

RCLONE_TIMEOUT_SECONDS = 10


def check_proc(proc: Path = Path("/proc")) -> Iterator[Finding]:
    # File, a word that it holds, what is lost without it, and the kernel option that gives it.
    needs = (
        ("self/io", b"rchar", "IO is not measured", "CONFIG_TASK_IO_ACCOUNTING"),
        ("self/status", b"VmHWM", "memory is not measured", "CONFIG_PROC_FS"),
        (f"self/task/{os.getpid()}/children", b"", "child processes are harder to follow", "CONFIG_PROC_CHILDREN"),
    )
    lacking = [
        Finding(
            "proc",
            "problem" if word else "warning",
            f"{proc / name} is unreadable or incomplete, so {loss}.",
            f"Mount /proc, on a Linux kernel with {option}. Sandboxes such as gVisor lack parts of it.",
        )
        for name, word, loss, option in needs
        if (content := _content_of(proc / name)) is None or word not in content
    ]
    yield from lacking or [Finding("proc", "ok", "IO, memory and child processes can be read.")]


def _content_of(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None


def check_rclone(chosen: Sequence[str]) -> Iterator[Finding]:
    """Of the mounts, those at or under the chosen paths, or all."""
    try:
        mounts = [point for point in discovery.mounts() if any(map(Path(point).is_relative_to, chosen or ["/"]))]
    except OSError:
        mounts = []
    if (program := shutil.which("rclone")) is None:
        if not mounts:
            yield Finding("rclone", "skipped", "Rclone is not on PATH. Only runs on object storage need it.")
    else:
        yield _check_mounting(program)
    daemons = {point: daemon for daemon in discovery.find_daemons() for point in daemon.mounts} if mounts else {}
    for mount_point in mounts:
        yield _check_mount(mount_point, daemons.get(mount_point))


def _check_mount(mount_point: str, daemon: discovery.MountDaemon | None) -> Finding:
    if daemon is None:
        fix = "It is another user's, outside this container, or dead. Mount it with `datapilot rclone mount`."
        return Finding("rclone", "warning", f"The daemon of {mount_point} cannot be measured from here.", fix)
    if daemon.ask("core/stats") is None:
        detail = f"{mount_point} has no remote control that answers, so its transfers and errors are unknown."
        return Finding("rclone", "warning", detail, "Mount it with `datapilot rclone mount`, or with --rc.")
    return Finding("rclone", "ok", f"{mount_point} can be measured (PID {daemon.pid}).")


def _check_mounting(program: str) -> Finding:
    try:
        answer = subprocess.run([program, "version"], capture_output=True, timeout=RCLONE_TIMEOUT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return Finding("rclone", "warning", f"`{program} version` fails.", "Install Rclone again.")
    version = answer.stdout.decode(errors="replace").partition("\n")[0]
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        fix = "Load the fuse module, or give the container --device /dev/fuse."
        return Finding("rclone", "warning", f"{version} cannot mount: /dev/fuse cannot be opened.", fix)
    if not any(map(shutil.which, ("fusermount3", "fusermount"))):
        return Finding("rclone", "warning", f"{version} cannot mount: fusermount is not on PATH.", "Install fuse3.")
    return Finding("rclone", "ok", f"{version}, with FUSE.")
