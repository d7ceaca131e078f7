"""datapilot rclone"""

import itertools
import os
import sys
from collections.abc import Callable

import click

from datapilot.cli import measuring
from datapilot.errors import DatapilotError
from datapilot.model.units import counted
from datapilot.probe import enclosing
from datapilot.probe.child import warn
from datapilot.probe.context import Context
from datapilot.probe.rclone import hooks, mounting, run_mounts, submitting, unmounting
from datapilot.probe.rclone.discovery import daemon_at, mount_point_for, mounts
from datapilot.probe.rclone.draining import DEFAULT_TIMEOUT_SECONDS, drain, stranded
from datapilot.probe.rclone.holders import Holders, known_caches
from datapilot.probe.rclone.keeper import MountRequest
from datapilot.probe.rclone.readings import NO_JOB, record, serving

MOST_LINKS = 1000
HOOKS: dict[str, Callable[[list[str]], None]] = {
    "before": hooks.before,
    "after": hooks.after,
    "around": hooks.around,
    "sbatch": lambda arguments: submitting.stand_in("sbatch", arguments),
    "srun": lambda arguments: submitting.stand_in("srun", arguments),
}


@click.group("rclone")
def command() -> None:
    """Mount, measure and flush Rclone for a run."""


def _context(flags: dict[str, str]) -> Context:
    wrapper = enclosing.job_wrapper()
    return Context((wrapper.flags if wrapper else {}) | flags)


@command.command("mount")
@click.argument("remote")
@click.argument("mount_point", metavar="DIR")
@click.argument("rclone_flags", metavar="[-- RCLONE FLAGS...]", nargs=-1)
@click.option(
    "--cache-dir",
    envvar=mounting.CACHE_VARIABLE,
    metavar="DIR",
    help="Where each daemon gets a write cache of its own.  [default: ~/.cache/datapilot]",
)
@click.option("--until-exit", type=click.IntRange(1), metavar="PID", help="Hold the mount until this process ends.")
@measuring.flags(*measuring.OF_A_RUN)
def mount(
    remote: str,
    mount_point: str,
    rclone_flags: tuple[str, ...],
    cache_dir: str | None,
    until_exit: int | None,
    flags: dict[str, str],
) -> None:
    """Mount REMOTE on DIR with a fresh write cache, or join the daemon that already serves it.

    Inside `datapilot run` or `datapilot job` the mount ends with the last run or job that asked for
    it, once its uploads are done. Otherwise it stays until `datapilot rclone unmount`.
    A Slurm job never joins another job's daemon: it waits until DIR is free.
    """
    context = _context(flags)
    request = MountRequest(remote, mount_point_for(mount_point), rclone_flags, mounting.cache_root(cache_dir))
    daemon, is_new = mounting.mount(context, request, mounting.callers(until_exit))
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
    record(context, lambda: serving(context), name.strip() or NO_JOB, mentioned=_staged_inputs)


def _staged_inputs() -> list[str]:
    """Engines link a task's inputs into its folder, which shows the mounts that it uses."""
    try:
        with os.scandir() as entries:
            return [os.readlink(entry) for entry in itertools.islice(entries, MOST_LINKS) if entry.is_symlink()]
    except OSError:
        return []


@command.command("hook", hidden=True)
@click.option("--mount", "mount_texts", multiple=True)
@click.argument("stage", type=click.Choice(list(HOOKS)))
@click.argument("arguments", nargs=-1)
def hook(mount_texts: tuple[str, ...], stage: str, arguments: tuple[str, ...]) -> None:
    """What the lines that `datapilot run --mount` adds to a job's script call."""
    if mount_texts:
        os.environ[run_mounts.VARIABLE] = "\n".join(mount_texts)
    if stage == "around":
        # `--export=NONE` has taken them off the PATH.
        os.environ.update(submitting.variables(os.environ))
    HOOKS[stage](list(arguments))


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
    record(context, lambda: daemons)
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
        unmounting.clear_dead_mount(point)
        sys.exit(1 if stranded([point]) else 0)
    if len(daemon.mounts) > 1 or daemon.mounts[point].nfs_port:
        raise DatapilotError(
            f"{point} is a mount of `rclone rcd` or `rclone nfsmount`; drain it, and let Rclone end it"
        )
    unsent = drain([daemon], timeout)
    record(context, lambda: [daemon])
    if unsent:
        raise DatapilotError(f"{point} stays mounted: {counted(unsent, 'file')} not uploaded after {timeout:g} s")
    holders = Holders(point, daemon.namespace)
    with holders.locked():
        if any(holder.process and holder.run_key != context.run_key for holder in holders.living()):
            raise DatapilotError(f"{point} stays mounted: another run or job still holds it")
        if not unmounting.end(daemon, remove_cache=True).unmounted:
            raise DatapilotError(f"{point} stays mounted: it is in use")
        holders.release(holders.living())
