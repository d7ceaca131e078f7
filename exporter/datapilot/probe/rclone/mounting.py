"""Start a node's daemon for a mount point, or join the one that is there, and end it safely.

A daemon runs under a keeper: a detached process that reads it now and then, and ends the mount once
every job that asked for it is gone. That is how a mount ends on a node where no `datapilot run` is.
"""

import contextlib
import errno
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, NamedTuple

from datapilot.errors import DatapilotError
from datapilot.probe import enclosing, usage
from datapilot.probe.companion import Companion, Link, bounded
from datapilot.probe.context import RUN_PROCESS_VARIABLE, Context
from datapilot.probe.delivery import Delivery
from datapilot.probe.rclone import cache
from datapilot.probe.rclone.discovery import OWNER_VARIABLE, MountDaemon, daemon_at, mounts
from datapilot.probe.rclone.draining import drain
from datapilot.probe.rclone.holders import Holder, Holders, digest
from datapilot.probe.rclone.readings import Readings
from datapilot.wire.processes import is_alive, process_identity

START_TIMEOUT_SECONDS = 60
STOP_TIMEOUT_SECONDS = 10
KEEPER_POLL_SECONDS = 0.5
KEEPER_READING_SECONDS = 10
OURS_TO_SET = ("--daemon", "--rc", "--rc-addr", "--rc-user", "--rc-pass", "--rc-no-auth", "--cache-dir")


class MountRequest(NamedTuple):
    """What to mount. The remote and the flags can hold secrets."""

    remote: str
    mount_point: str
    rclone_flags: Sequence[str]
    cache_root: Path
    until_exit: int | None

    def __repr__(self) -> str:
        return f"MountRequest({self.mount_point})"


def mount(context: Context, request: MountRequest) -> tuple[MountDaemon, bool]:
    """Return the daemon, and whether it is new."""
    if taken := {flag.partition("=")[0] for flag in request.rclone_flags}.intersection(OURS_TO_SET):
        raise DatapilotError(f"leave out {', '.join(sorted(taken))}: Datapilot sets these itself")
    point, holders, wanted = request.mount_point, Holders(request.mount_point), _holders_for(context, request)
    with holders.locked():
        daemon = daemon_at(point)
        if daemon is not None and not daemon.serves(request.remote):
            raise DatapilotError(f"another remote is already mounted on {point}")
        if daemon is not None and not daemon.has_flags(request.rclone_flags):
            raise DatapilotError(f"{point} is already mounted, with other Rclone flags than these")
        if is_new := daemon is None:
            clear_dead_mount(point)
            holders.release(holders.living())
        for holder in wanted:
            holders.add(holder)
        if daemon is None:
            keeper = Companion(lambda link: _keep(link, context, request))
            if (problem := keeper.receive(START_TIMEOUT_SECONDS + 10)) != "" or (daemon := daemon_at(point)) is None:
                holders.release(wanted)
                raise DatapilotError(f"cannot mount {point}: {problem or 'Rclone did not come up'}")
    return daemon, is_new


def _holders_for(context: Context, request: MountRequest) -> list[Holder]:
    run = os.environ.get(RUN_PROCESS_VARIABLE, "")
    try:
        if request.until_exit is not None:
            processes = [process_identity(request.until_exit)]
        else:
            processes = [process_identity(wrapper.pid)] if (wrapper := enclosing.job_wrapper()) else []
    except OSError:
        raise DatapilotError(f"there is no process {request.until_exit} to wait for") from None
    if is_alive(run):
        # The caller holds it too, so that a killed `datapilot run` takes no mount from a pipeline.
        processes += [run, process_identity(os.getppid())]
    return [Holder(context.run_key, process) for process in processes] or [Holder(context.run_key, None)]


def clear_dead_mount(point: str) -> None:
    def is_dead() -> bool:
        try:
            os.statvfs(point)
        except OSError as error:
            return error.errno == errno.ENOTCONN
        return False

    if point in mounts() and not (bounded(is_dead, 5) is True and _fusermount("-uz", point)):
        raise DatapilotError(f"{point} is a mount that this user's Rclone does not serve, or that hangs")


def _fusermount(flags: str, point: str) -> bool:
    program = shutil.which("fusermount3") or shutil.which("fusermount")
    if program is not None:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen([program, flags, point], stdin=quiet, stdout=quiet, stderr=quiet)
        try:
            process.wait(STOP_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()
    return point not in mounts()


def _keep(link: Link, context: Context, request: MountRequest) -> None:
    os.setsid()
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    try:
        process, daemon = _start(context, request)
    except OSError as error:
        link.send(f"{error.strerror}: {error.filename}")
        return
    except DatapilotError as error:
        link.send(str(error))
        return
    link.send("")
    os.chdir("/")
    _Keeper(context, daemon).watch(process)


class _Keeper:
    def __init__(self, context: Context, daemon: MountDaemon) -> None:
        self._context, self._daemon = context, daemon
        self._holders, self._delivery, self._readings = (
            Holders(daemon.mount_point),
            Delivery(context),
            Readings(context),
        )
        self._joined_by_others = False
        self._next_reading = 0.0

    def watch(self, process: "subprocess.Popen[bytes]") -> None:
        while True:
            before = usage.of_reaped_children()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(KEEPER_POLL_SECONDS)
                break
            living = self._holders.living()
            reporting = self._is_for_its_run(living)
            if not living and not drain([self._daemon], 0):
                if reporting:
                    self._report(last=True)
                with self._holders.locked():
                    if process.poll() is not None:
                        # Its run has just ended it, and may have kept the cache on purpose.
                        return
                    if not self._holders.living() and end(self._daemon, remove_cache=True).unmounted:
                        return
            elif reporting and time.monotonic() > self._next_reading:
                self._report(last=False)
        if (living := self._holders.living()) and self._is_for_its_run(living):
            # It was unmounted by hand, or died. Reaping it gave us its counters to the very end.
            after = usage.of_reaped_children()
            self._report(last=True, final={column: after[column] - before[column] for column in after})

    def _is_for_its_run(self, living: list[Holder]) -> bool:
        """What the daemon does after its run has let go is another run's, unless there was no other."""
        ours = [holder for holder in living if holder.run_key == self._context.run_key]
        self._joined_by_others |= ours != living
        is_held = any(holder.process for holder in ours) or not (living or self._joined_by_others)
        return is_held and "run" in self._context.labels

    def _report(self, *, last: bool, final: dict[str, float] | None = None) -> None:
        self._next_reading = time.monotonic() + KEEPER_READING_SECONDS
        self._readings.add(self._daemon, final)
        if content := self._readings.content():
            self._delivery.deliver(content, heartbeat=not last, last=last)


def _start(context: Context, request: MountRequest) -> tuple["subprocess.Popen[bytes]", MountDaemon]:
    if (program := shutil.which("rclone")) is None:
        raise DatapilotError("rclone is not on PATH")
    point = request.mount_point
    os.makedirs(point, exist_ok=True)
    # The cache is fresh, unless a dead daemon of the same mount left data that this one must upload.
    stem = digest(context.node, point, request.remote)
    unfinished = filter(cache.unsent_files, sorted(request.cache_root.glob(f"{stem}-*")))
    cache_dir = next(unfinished, request.cache_root / f"{stem}-{secrets.token_hex(4)}")
    Holders(point).note_cache(cache_dir)
    cache_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    command = [program, "mount", request.remote, point, "--vfs-cache-mode", "writes", "--cache-dir", str(cache_dir)]
    command += ["--rc", "--rc-addr", "127.0.0.1:0", *request.rclone_flags]
    # Other users can read a command line, but not an environment.
    private = {"RCLONE_RC_USER": "datapilot", "RCLONE_RC_PASS": secrets.token_hex(24)}
    environment = os.environ | private | {OWNER_VARIABLE: context.run_key if "run" in context.labels else ""}
    # Rclone's messages can quote secrets, so they go to a file that has no name.
    with tempfile.TemporaryFile() as messages:
        process = subprocess.Popen(command, env=environment, stdout=messages, stderr=messages)
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            if point in mounts() and (daemon := daemon_at(point)):
                return process, daemon
            time.sleep(0.03)
        process.kill()
        cache.remove_if_sent(cache_dir)
        raise DatapilotError(_last_message(messages, request) or f"no mount after {START_TIMEOUT_SECONDS} s")


def _last_message(messages: IO[bytes], request: MountRequest) -> str:
    messages.seek(0)
    lines = [line for line in messages.read().decode(errors="replace").splitlines() if line.strip()]
    text = next((line for line in reversed(lines) if "Fatal" in line or "Failed" in line), "".join(lines[-1:]))
    given = [request.remote, *request.remote.replace(",", "=").split("=")[1:]]
    given += [flag.partition("=")[2] if flag.startswith("-") else flag for flag in request.rclone_flags]
    given += [value for name, value in os.environ.items() if name.startswith("RCLONE_")]
    pieces = {piece for value in given for piece in (value, value.strip("'\":"), value.partition(":")[0])}
    for secret in sorted((piece for piece in pieces if len(piece) > 3), key=len, reverse=True):
        text = text.replace(secret, "...")
    return text[:500]


class Ending(NamedTuple):
    """What became of a mount. `kept_cache` is None once the cache is gone, or was never Datapilot's."""

    unmounted: bool
    kept_cache: Path | None


def end(daemon: MountDaemon, *, remove_cache: bool) -> Ending:
    """Unmount a drained daemon, under its holders' lock. A mount that is in use stays."""
    cache_dir = daemon.cache_dir if daemon.owner is not None else None
    if daemon.is_running() and daemon.mount_point in mounts() and not _fusermount("-u", daemon.mount_point):
        return Ending(False, cache_dir)
    deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
    while daemon.is_running() and time.monotonic() < deadline:
        time.sleep(0.02)
    if cache_dir is not None and remove_cache and not daemon.is_running():
        with contextlib.suppress(OSError):
            if cache.remove_if_sent(cache_dir):
                return Ending(True, None)
    return Ending(True, cache_dir)
