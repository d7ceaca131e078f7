"""All that `datapilot run` does about mounts: its own, and the user's, whose uploads it waits for too."""

import os
import time
from collections.abc import Mapping, Sequence

from datapilot.model.units import counted
from datapilot.probe.child import warn
from datapilot.probe.companion import bounded
from datapilot.probe.context import Context
from datapilot.probe.rclone import allocations, hooks, leftovers, mounting, run_mounts, submitting, unmounting
from datapilot.probe.rclone.discovery import MountDaemon
from datapilot.probe.rclone.draining import drain, stranded
from datapilot.probe.rclone.holders import Holder, Holders, known_caches
from datapilot.probe.rclone.readings import serving

LOOK_SECONDS = 5


class Storage:
    """Making one mounts `remotes`, or raises DatapilotError. The command gets `variables`."""

    def __init__(self, context: Context, remotes: dict[str, str], timeout: float, mentioned: Sequence[str]) -> None:
        self._context, self._remotes, self._timeout, self._mentioned = context, remotes, timeout, mentioned
        self._own = run_mounts.RunMounts(context, remotes)
        self._own_arrived = not remotes
        self.daemons: list[MountDaemon] = []
        self.has_waited = self.is_uploaded = False
        self.upload_seconds: float | None = None
        """Unknown where no daemon serves the run on this node."""
        allocation = allocations.allocation_of()
        self.variables = {allocations.RUN_ALLOCATION_VARIABLE: allocation} if allocation else {}
        if remotes:
            self._own.attach()
            self.variables |= submitting.variables(os.environ) | {
                run_mounts.VARIABLE: "\n".join(f"{remote}={folder}" for folder, remote in remotes.items()),
                run_mounts.TIMEOUT_VARIABLE: str(timeout),
            }
            if os.environ.get(mounting.CACHE_VARIABLE):
                self.variables[mounting.CACHE_VARIABLE] = str(mounting.cache_root())

    def hooks(self, inherited: Mapping[str, str]) -> hooks.MountHooks | None:
        return (
            hooks.for_tasks([*self._remotes], {**os.environ, **inherited, **self.variables}) if self._remotes else None
        )

    def share_with(self, command: int) -> None:
        """So that a killed `datapilot run` takes no mount from its pipeline."""
        self._own.share_with(command)

    def wait_for_uploads(self) -> None:
        began = time.monotonic()

        def note_wait() -> None:
            self.upload_seconds = time.monotonic() - began

        self.daemons = serving(self._context, self._mentioned)
        self.upload_seconds = 0 if self.daemons or self._remotes else None
        self._own_arrived = self._own.upload(self._timeout, note_wait)
        theirs = [daemon for daemon in self.daemons if daemon.mount_point not in self._remotes]
        if unsent := drain(theirs, self._timeout, note_wait):
            warn(f"{counted(unsent, 'file')} not uploaded in time, so the sizes are marked incomplete")
        unsent += stranded([point for point in self._held() if point not in self._remotes])
        if self._remotes:
            unsent += self._left_by_jobs()
        self.has_waited, self.is_uploaded = True, self._own_arrived and not unsent

    def _left_by_jobs(self) -> int:
        """Count, and warn of, the files that wait in the caches of the run's jobs. A job that is killed leaves them."""
        found = bounded(lambda: leftovers.unsent_by_run(mounting.cache_root(), self._context.run_key), LOOK_SECONDS)
        own, total = set(map(str, known_caches().values())), 0
        for cache_dir, (node, unsent) in found.items() if isinstance(found, dict) else ():
            if cache_dir not in own:
                total += unsent
                warn(
                    f"a job on {node} has not uploaded {counted(unsent, 'file')}. The data is in {cache_dir};"
                    " if the job has ended, the next such mount on that node will send it"
                )
        return total

    def outcome(self, wait_status: int) -> int:
        """A mount of `--mount` is ours to answer for, so a run whose files may not have arrived has failed."""
        return wait_status or (0 if self._own_arrived else run_mounts.FAILED)

    def let_go(self, *, keep_cache: bool) -> None:
        for point in self._held():
            # A job that outlives the run keeps its hold on the run's own mounts.
            is_ours = self._own.is_holder if point in self._remotes else self._is_of_the_run
            unmounting.let_go(point, is_ours, keep_cache=keep_cache)

    def _is_of_the_run(self, holder: Holder) -> bool:
        return holder.run_key == self._context.run_key

    def _held(self) -> list[str]:
        made_by_hand = (point for point in known_caches() if any(map(self._is_of_the_run, Holders(point).living())))
        return sorted({*self._remotes, *made_by_hand})
