"""Start a daemon for a mount point, or join the one that is there if it can be relied on."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

from datapilot import settings
from datapilot.errors import DatapilotError
from datapilot.probe import enclosing
from datapilot.probe.child import warn
from datapilot.probe.context import RUN_PROCESS_VARIABLE, Context
from datapilot.probe.rclone import allocations, keeper, leftovers
from datapilot.probe.rclone.discovery import MountDaemon, daemon_at
from datapilot.probe.rclone.draining import is_interrupted
from datapilot.probe.rclone.holders import Holder, Holders
from datapilot.probe.rclone.keeper import MountRequest
from datapilot.probe.rclone.readings import record
from datapilot.probe.rclone.unmounting import clear_dead_mount, wait_until_gone
from datapilot.wire.processes import is_alive, process_identity

CACHE_VARIABLE = "DATAPILOT_CACHE_DIR"
OURS_TO_SET = ("--daemon", "--rc", "--rc-addr", "--rc-user", "--rc-pass", "--rc-no-auth", "--cache-dir")
TURN_POLL_SECONDS = 0.5


def cache_root(chosen: str | None = None) -> Path:
    if chosen := chosen or os.environ.get(CACHE_VARIABLE):
        return Path(settings.expanded(chosen)).absolute()
    return Path(settings.user_folder("XDG_CACHE_HOME", ".cache") or settings.expanded("~/.cache"), "datapilot")


def mount(context: Context, request: MountRequest, processes: Sequence[str]) -> tuple[MountDaemon, bool]:
    """Hold the mount while one of the processes lives, or with none until it is unmounted. Say whether it is new."""
    if taken := {flag.partition("=")[0] for flag in request.rclone_flags}.intersection(OURS_TO_SET):
        raise DatapilotError(f"leave out {', '.join(sorted(taken))}: Datapilot sets these itself")
    wanted = [Holder(context.run_key, process) for process in processes] or [Holder(context.run_key, None)]
    while (mounted := _start_or_join(context, request, wanted)) is None:
        _wait_for_turn(request.mount_point)
    daemon, is_new = mounted
    if not is_new:
        daemon.forget_listings()
        # A daemon that was there before counts from this reading on.
        record(context, lambda: [daemon])
    elif leftovers.send_through(daemon):
        record(context, lambda: [daemon], shared=True)
    return mounted


def _start_or_join(context: Context, request: MountRequest, wanted: list[Holder]) -> tuple[MountDaemon, bool] | None:
    point = request.mount_point
    daemon = daemon_at(point)
    holders = Holders(point, daemon.namespace if daemon else None)
    with holders.locked():
        if (daemon := daemon_at(point)) is None:
            clear_dead_mount(point)
            holders.release(holders.living())
        elif not allocations.outlasts_ours(daemon.allocation):
            return None
        elif not daemon.serves(request.remote):
            raise DatapilotError(f"another remote is already mounted on {point}")
        elif not daemon.has_flags(request.rclone_flags):
            raise DatapilotError(f"{point} is already mounted, with other Rclone flags than these")
        for holder in wanted:
            holders.add(holder)
        try:
            return (daemon, False) if daemon else (keeper.start(context, request), True)
        except DatapilotError:
            holders.release(wanted)
            raise


def _wait_for_turn(point: str) -> None:
    """The scheduler kills a job's daemon with the job, whoever else is using it by then."""
    if (daemon := daemon_at(point)) is None:
        return
    warn(f"{point} is mounted by job {daemon.allocation}, and would end with it; waiting until it is free")
    while daemon.is_running() and daemon.is_mounted():
        if is_interrupted():
            raise DatapilotError(f"stopped waiting for {point}")
        time.sleep(TURN_POLL_SECONDS)
    # Rclone unmounts its folder once more as it ends, which must not meet our mount.
    wait_until_gone(daemon)


def callers(until_exit: int | None) -> list[str]:
    """The processes that hold the mount of a `datapilot rclone mount`."""
    try:
        if until_exit is not None:
            processes = [process_identity(until_exit)]
        else:
            processes = [process_identity(wrapper.pid)] if (wrapper := enclosing.job_wrapper()) else []
    except OSError:
        raise DatapilotError(f"there is no process {until_exit} to wait for") from None
    if is_alive(run := os.environ.get(RUN_PROCESS_VARIABLE, "")) and allocations.is_with_the_run():
        # The caller holds it too, so that a killed `datapilot run` takes no mount from a pipeline.
        return [*processes, run, process_identity(os.getppid())]
    # Some clusters let a daemon outlive its job, and the next job would wait for it in vain.
    return processes or allocations.first_process()
