"""The process that starts a daemon and stays with it.

It reads the daemon now and then, and ends the mount once every job that asked for it is gone. That is how a mount
ends on a node where no `datapilot run` is.
"""

import contextlib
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
from datapilot.probe import usage
from datapilot.probe.companion import Companion, Link
from datapilot.probe.context import Context
from datapilot.probe.delivery import Delivery
from datapilot.probe.rclone import cache, leftovers
from datapilot.probe.rclone.discovery import OWNER_VARIABLE, MountDaemon, daemon_at, mounts, without_secrets
from datapilot.probe.rclone.draining import drain
from datapilot.probe.rclone.holders import Holder, Holders, digest
from datapilot.probe.rclone.namespaces import become_owner
from datapilot.probe.rclone.readings import Readings
from datapilot.probe.rclone.unmounting import end

START_TIMEOUT_SECONDS = 60
KEEPER_POLL_SECONDS = 0.5
KEEPER_READING_SECONDS = 10
DEFAULTS = {
    # Rclone's own 5 minutes would hide for that long what another node has uploaded.
    "RCLONE_DIR_CACHE_TIME": "1s",
    # With an older Rclone, every job that writes waits this long at its end. Its own is 5 s.
    "RCLONE_VFS_WRITE_BACK": "1s",
}
"""As variables, so that the user's flags and variables both come first."""


class MountRequest(NamedTuple):
    """What to mount. The remote and the flags can hold secrets."""

    remote: str
    mount_point: str
    rclone_flags: Sequence[str]
    cache_root: Path

    def __repr__(self) -> str:
        return f"MountRequest({self.mount_point})"


def start(context: Context, request: MountRequest) -> MountDaemon:
    """Under the mount point's lock."""
    keeper = Companion(lambda link: _keep(link, context, request))
    os.waitpid(keeper.pid, 0)
    problem = keeper.receive(START_TIMEOUT_SECONDS + 10)
    if problem != "" or (daemon := daemon_at(request.mount_point)) is None:
        raise DatapilotError(f"cannot mount {request.mount_point}: {problem or 'Rclone did not come up'}")
    return daemon


def _keep(link: Link, context: Context, request: MountRequest) -> None:
    os.setsid()
    # The caller may go on to be the job, which must find no child that it did not make.
    if os.fork():
        return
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
        self._next_reading = self._next_sign_of_life = 0.0

    def watch(self, process: "subprocess.Popen[bytes]") -> None:
        while True:
            self._show_life()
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

    def _show_life(self) -> None:
        if time.monotonic() > self._next_sign_of_life:
            self._next_sign_of_life = time.monotonic() + KEEPER_READING_SECONDS
            with contextlib.suppress(OSError):
                os.utime(self._daemon.cache_dir / leftovers.LOCK)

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
    cache_dir, lock = leftovers.new_cache(request.cache_root, digest(context.node, point, request.remote), context)
    Holders(point).note_cache(cache_dir)
    mode = "full" if os.environ.get("RCLONE_VFS_CACHE_MODE") == "full" else "writes"
    command = [program, "mount", request.remote, point, "--vfs-cache-mode", mode, "--cache-dir", str(cache_dir)]
    command += ["--rc", "--rc-addr", "127.0.0.1:0", *request.rclone_flags]
    # Other users can read a command line, but not an environment.
    private = {"RCLONE_RC_USER": "datapilot", "RCLONE_RC_PASS": secrets.token_hex(24)}
    environment = DEFAULTS | os.environ | private | {OWNER_VARIABLE: context.run_key if "run" in context.labels else ""}
    # Rclone's messages can quote secrets, so they go to a file that has no name.
    with lock, tempfile.TemporaryFile() as messages:
        process = subprocess.Popen(
            command,
            env=environment,
            stdout=messages,
            stderr=messages,
            pass_fds=[lock.fileno()],
            preexec_fn=become_owner,  # noqa: PLW1509 - no threads
        )
        deadline = time.monotonic() + START_TIMEOUT_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            if point in mounts() and (daemon := daemon_at(point)):
                return process, daemon
            time.sleep(0.03)
        process.kill()
        cache.remove_if_sent(cache_dir)
        message = without_secrets(_last_message(messages), [request.remote, *request.rclone_flags], os.environ)
        raise DatapilotError(message or f"no mount after {START_TIMEOUT_SECONDS} s")


def _last_message(messages: IO[bytes]) -> str:
    messages.seek(0)
    lines = [line for line in messages.read().decode(errors="replace").splitlines() if line.strip()]
    return next((line for line in reversed(lines) if "Fatal" in line or "Failed" in line), "".join(lines[-1:]))
