"""The mounts of `datapilot run --mount`, as the run and each of its jobs hold them."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from datapilot import settings
from datapilot.errors import DatapilotError
from datapilot.probe.child import warn
from datapilot.probe.context import Context
from datapilot.probe.rclone import allocations, mounting, namespaces, unmounting
from datapilot.probe.rclone.discovery import MountDaemon, daemon_at, mount_point_for, mounts
from datapilot.probe.rclone.draining import DEFAULT_TIMEOUT_SECONDS, stranded, wait_for_results
from datapilot.probe.rclone.holders import Holder, Holders
from datapilot.probe.rclone.keeper import MountRequest
from datapilot.probe.rclone.readings import NO_JOB, record
from datapilot.wire.processes import process_identity

VARIABLE = "DATAPILOT_MOUNT"
"""REMOTE=DIR, one a line."""
TIMEOUT_VARIABLE = "DATAPILOT_DRAIN_TIMEOUT"
FAILED = 1 << 8
"""The wait status of a command that exited with 1."""


def parse(texts: Iterable[str]) -> dict[str, str]:
    """Remotes, by absolute folder. A remote can hold secrets, so no message quotes one."""
    remotes: dict[str, str] = {}
    for text in filter(str.strip, itertools.chain.from_iterable(map(str.splitlines, texts))):
        remote, _, folder = text.rpartition("=")
        if not remote or not folder or ":" in folder:
            raise DatapilotError("--mount takes REMOTE=DIR, as in az:box=/data; DIR can hold no '=' or ':'")
        remote = remote if ":" in remote else os.path.abspath(remote)
        if remotes.setdefault(point := mount_point_for(settings.expanded(folder)), remote) != remote:
            raise DatapilotError(f"--mount puts two remotes on {point}")
    for inner, outer in itertools.permutations(remotes, 2):
        if Path(inner).is_relative_to(outer):
            raise DatapilotError(f"--mount cannot put {inner} inside {outer}")
    return remotes


class RunMounts:
    """Held by one process, which is this one unless `pid` names another."""

    def __init__(self, context: Context, remotes: dict[str, str], pid: int | None = None, job: str = NO_JOB) -> None:
        self._context, self._remotes, self._job = context, remotes, job
        self._holder = Holder(context.run_key, process_identity(pid or os.getpid()))
        self.attach_seconds = 0.0

    @classmethod
    def inherited(cls, flags: dict[str, str] | None = None, pid: int | None = None) -> "RunMounts":
        if not (remotes := parse([os.environ.get(VARIABLE, "")])):
            raise DatapilotError(f"{VARIABLE} did not reach this job, so it cannot have the run's mounts")
        flags = flags or {}
        return cls(Context(flags), remotes, pid, flags.get("name") or flags.get("step") or NO_JOB)

    def attach(self) -> None:
        """Give this process the mounts, and with it whatever it starts from now on."""
        began = time.monotonic()
        try:
            working_folder, flags = os.getcwd(), []
            if self._needs_its_own():
                for folder in self._remotes.keys() - mounts().keys():
                    os.makedirs(folder, exist_ok=True)
                if namespaces.make_private(list(self._remotes)):
                    # Rclone takes the cover of a private folder for someone's mount.
                    flags = ["--allow-non-empty"]
            for folder, remote in self._remotes.items():
                request = MountRequest(remote, folder, flags, mounting.cache_root())
                mounting.mount(self._context, request, [str(self._holder.process)])
            if any(map(Path(working_folder).is_relative_to, self._remotes)):
                os.chdir(working_folder)
        except OSError as error:
            raise DatapilotError(
                f"cannot mount {error.filename or ', '.join(self._remotes)}: {error.strerror}"
            ) from None
        self.attach_seconds = time.monotonic() - began

    def _needs_its_own(self) -> bool:
        """The tasks of one MPI step end together, and user namespaces would keep them out of each other's memory."""
        ours = allocations.allocation_of()
        if not ours or allocations.has_several_tasks_on_a_node():
            return False
        return not any(daemon.allocation == ours for daemon in self.daemons())

    def share_with(self, pid: int) -> None:
        for daemon in self.daemons():
            with contextlib.suppress(OSError, DatapilotError):
                Holders(daemon.mount_point, daemon.namespace).add(self._holder._replace(process=process_identity(pid)))

    def is_holder(self, holder: Holder) -> bool:
        return holder == self._holder

    def daemons(self) -> list[MountDaemon]:
        return list(filter(None, map(daemon_at, self._remotes)))

    def upload(self, patience: float | None = None, on_wait: Callable[[], None] = lambda: None) -> bool:
        """Wait until what has been written is on the remotes. If it is not, say why and return False."""
        arrived = True
        for folder in self._remotes:
            if (daemon := daemon_at(folder)) is None:
                arrived = False
                if not stranded([folder]):
                    warn(f"the mount on {folder} ended early, so what was meant for it may not be on the remote")
            elif problem := wait_for_results(daemon, _patience() if patience is None else patience, on_wait):
                arrived = False
                warn(problem)
        return arrived

    def finish(self, wait_status: int = 0, on_wait: Callable[[], None] = lambda: None) -> int:
        """Upload, take the last readings and let go. Return the job's wait status, which a failed upload spoils."""
        try:
            arrived = self.upload(on_wait=on_wait)
        except Exception as error:  # noqa: BLE001 - unknown is never good news
            warn(f"cannot tell whether the job's files were uploaded: {error}")
            arrived = False
        with contextlib.suppress(Exception):
            record(self._context, self.daemons, self._job)
            for folder in self._remotes:
                unmounting.let_go(folder, self.is_holder)
        return wait_status or (0 if arrived else FAILED)


def for_job(flags: dict[str, str]) -> RunMounts | None:
    """Attach the run's mounts to `datapilot job`. None, after saying why, where that fails."""
    try:
        held = RunMounts.inherited(flags)
        held.attach()
    except DatapilotError as error:
        warn(str(error))
        return None
    return held


def _patience() -> float:
    try:
        return float(os.environ[TIMEOUT_VARIABLE])
    except (KeyError, ValueError):
        return DEFAULT_TIMEOUT_SECONDS
