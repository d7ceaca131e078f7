"""datapilot rclone"""

import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import click

from datapilot import settings
from datapilot.cli import measuring
from datapilot.errors import DatapilotError
from datapilot.model.units import counted
from datapilot.probe import enclosing
from datapilot.probe.child import warn
from datapilot.probe.companion import bounded
from datapilot.probe.context import Context
from datapilot.probe.delivery import Delivery
from datapilot.probe.rclone import mounting
from datapilot.probe.rclone.discovery import MountDaemon, daemon_at, mount_point_for, mounts
from datapilot.probe.rclone.draining import DEFAULT_TIMEOUT_SECONDS, drain, stranded
from datapilot.probe.rclone.holders import Holders, known_caches
from datapilot.probe.rclone.readings import NO_JOB, Readings, serving

SNAPSHOT_SECONDS = 10


@click.group("rclone")
def command() -> None:
    """Mount, measure and flush Rclone for a run."""


def _context(flags: dict[str, str]) -> Context:
    wrapper = enclosing.job_wrapper()
    return Context((wrapper.flags if wrapper else {}) | flags)


def _record(context: Context, daemons: Callable[[], Sequence[MountDaemon]], job: str = NO_JOB) -> None:
    """Take one reading of each, where there is a run to record it for. Neither fails nor hangs."""

    def read_and_deliver() -> str:
        readings, delivery = Readings(context, job), Delivery(context)
        for daemon in daemons():
            readings.add(daemon)
        if content := readings.content():
            delivery.deliver(content, last=True)
            delivery.catch_up(1)
        return delivery.problem or ""

    if "run" in context.labels and (problem := bounded(read_and_deliver, SNAPSHOT_SECONDS)) != "":
        warn(problem or "the reading is not stored: the spool or the exporter does not answer")


@command.command("mount")
@click.argument("remote")
@click.argument("mount_point", metavar="DIR")
@click.argument("rclone_flags", metavar="[-- RCLONE FLAGS...]", nargs=-1)
@click.option(
    "--cache-dir",
    envvar="DATAPILOT_CACHE_DIR",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where each run gets a write cache of its own.  [default: ~/.cache/datapilot]",
)
@click.option("--until-exit", type=click.IntRange(1), metavar="PID", help="Hold the mount until this process ends.")
@measuring.flags(*measuring.OF_A_RUN)
def mount(
    remote: str,
    mount_point: str,
    rclone_flags: tuple[str, ...],
    cache_dir: Path | None,
    until_exit: int | None,
    flags: dict[str, str],
) -> None:
    """Mount REMOTE on DIR with a fresh write cache, or join the daemon that already serves it.

    Inside `datapilot run` or `datapilot job` the mount ends with the last run or job that asked for
    it, once its uploads are done. Otherwise it stays until `datapilot rclone unmount`.
    """
    context = _context(flags)
    cache_home = Path(settings.user_folder("XDG_CACHE_HOME", ".cache") or settings.expanded("~/.cache"))
    cache_root = (cache_dir or cache_home / "datapilot").absolute()
    request = mounting.MountRequest(remote, mount_point_for(mount_point), rclone_flags, cache_root, until_exit)
    daemon, is_new = mounting.mount(context, request)
    if not is_new:
        # A daemon that was there before counts from this reading on.
        _record(context, lambda: [daemon])
    warn(f"{'mounted' if is_new else 'already mounted:'} {daemon.mount_point} (Rclone's PID is {daemon.pid})")


@command.command("snapshot")
@click.option("--name", default=NO_JOB, help="The job that the daemons serve.")
@measuring.flags()
def snapshot(name: str, flags: dict[str, str]) -> None:
    """Record the counters of this node's daemons for the run. Always succeeds, so it is safe in a hook.

    A daemon that is older than the run needs one snapshot before the work and one after.
    """
    context = _context(flags)
    if "run" not in context.labels:
        warn("there is no run to record this for; give --run, or use `datapilot run`")
    _record(context, lambda: serving(context), name.strip() or NO_JOB)


@command.command("drain")
@click.argument("paths", metavar="[DIR]...", nargs=-1)
@measuring.upload_timeout("--timeout", DEFAULT_TIMEOUT_SECONDS)
@measuring.flags()
def drain_command(paths: tuple[str, ...], timeout: float, flags: dict[str, str]) -> None:
    """Wait until this node's daemons have uploaded everything. Exits 1 after the timeout."""
    context = _context(flags | ({"mounts": os.pathsep.join(paths)} if paths else {}))
    daemons = serving(context)
    chosen = [os.path.join(mount_point_for(path), "") for path in context.chosen_mounts] or [os.sep]
    in_reach = [p for p in known_caches() if any(f"{p}/".startswith(c) or c.startswith(f"{p}/") for c in chosen)]
    lost = stranded(in_reach)
    if paths and not (daemons or lost):
        raise DatapilotError(f"no Rclone daemon of this user serves {', '.join(paths)}")
    unsent = drain(daemons, timeout)
    _record(context, lambda: daemons)
    if unsent:
        warn(f"{counted(unsent, 'file')} not uploaded after {timeout:g} s")
    sys.exit(1 if unsent or lost else 0)


@command.command("unmount")
@click.argument("mount_point", metavar="DIR")
@measuring.upload_timeout("--timeout", DEFAULT_TIMEOUT_SECONDS)
@measuring.flags(*measuring.OF_A_RUN)
def unmount(mount_point: str, timeout: float, flags: dict[str, str]) -> None:
    """Wait for uploads, unmount DIR and remove its cache. With uploads unfinished, all stays as it is."""
    context, point = _context(flags), mount_point_for(mount_point)
    if (daemon := daemon_at(point)) is None:
        if point not in mounts():
            raise DatapilotError(f"no Rclone daemon of this user serves {point}")
        mounting.clear_dead_mount(point)
        sys.exit(1 if stranded([point]) else 0)
    unsent = drain([daemon], timeout)
    _record(context, lambda: [daemon])
    if unsent:
        raise DatapilotError(f"{point} stays mounted: {counted(unsent, 'file')} not uploaded after {timeout:g} s")
    holders = Holders(point)
    with holders.locked():
        if any(holder.process and holder.run_key != context.run_key for holder in holders.living()):
            raise DatapilotError(f"{point} stays mounted: another run or job still holds it")
        if not mounting.end(daemon, remove_cache=True).unmounted:
            raise DatapilotError(f"{point} stays mounted: it is in use")
        holders.release(holders.living())
