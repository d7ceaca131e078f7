"""What measuring needs of this host."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from datapilot.doctor.findings import Finding
from datapilot.probe import procfs
from datapilot.units import counted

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


def check_rclone() -> Iterator[Finding]:
    mounts = procfs.rclone_mounts(_content_of(Path("/proc/self/mountinfo")) or b"")
    if (program := shutil.which("rclone")) is None:
        if not mounts:
            yield Finding("rclone", "skipped", "Rclone is not on PATH. Only runs on object storage need it.")
    else:
        yield _check_mounting(program)
    if mounts:
        yield Finding("rclone", "ok", f"Found {counted(len(mounts), 'mount')}: {', '.join(mounts)}.")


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
