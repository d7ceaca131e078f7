"""Lines of shell that give the run's mounts to a script that some other program writes, and what they call.

A shell cannot move itself to another mount namespace. So a hook replaces the shell by `datapilot rclone hook`,
which mounts and then starts the script again. A variable tells the second pass from the first.
"""

import os
import re
import shlex
import sys
from collections.abc import Mapping
from typing import NamedTuple, NoReturn

from datapilot import settings
from datapilot.errors import DatapilotError
from datapilot.probe import child, context
from datapilot.probe.companion import Companion, Link, release_inherited_files
from datapilot.probe.rclone import allocations, mounting, namespaces, run_mounts
from datapilot.probe.rclone.run_mounts import RunMounts

PASS_VARIABLE = "DATAPILOT_MOUNTED_BY"
"""The PID of the `datapilot rclone hook` that started this script."""
CARRIED = (
    *map(settings.variable_name, context.KEYS),
    *(context.RUN_ID_VARIABLE, allocations.RUN_ALLOCATION_VARIABLE, namespaces.VARIABLE),
    *(run_mounts.VARIABLE, run_mounts.TIMEOUT_VARIABLE, mounting.CACHE_VARIABLE),
)
"""Written into a hook, since `--export=NONE` leaves a job without them."""


class MountHooks(NamedTuple):
    """For the script of one task."""

    folders: list[str]
    before: str
    """Starts the script again, with the same PID and with the mounts. It must not be in a subshell."""
    after: str
    """Waits for the task's uploads, and fails with the cause if they do."""


def program() -> list[str]:
    """The installed command, where we were started by it: it also finds packages that are only on PYTHONPATH."""
    if os.path.basename(sys.argv[0]) == "datapilot" and os.access(sys.argv[0], os.X_OK):
        return [os.path.abspath(sys.argv[0])]
    return [sys.executable, "-E", "-P", "-m", "datapilot"]


def calling(stage: str, variables: Mapping[str, str]) -> list[str]:
    carried = {name: variables[name] for name in CARRIED if name in variables}
    # A hook is one line and ends up in files. A remote with settings of its own may hold a secret.
    lines = carried.pop(run_mounts.VARIABLE, "").splitlines()
    is_plain = not any(re.search(r"[=,@]", line.rpartition("=")[0]) for line in lines)
    mounts = [f"--mount={line}" for line in lines if is_plain]
    words = ["env", *(f"{name}={value}" for name, value in carried.items()), *program()]
    return [*words, "rclone", "hook", *mounts, stage, "--"]


def for_tasks(folders: list[str], variables: Mapping[str, str]) -> MountHooks:
    # Where `exec` fails, the shell ends without running its traps.
    check = f"test -x {shlex.quote(program()[0])} || {{ echo 'datapilot: not installed on this node' >&2; exit 1; }}"
    start_again = f'{check}; exec {shlex.join(calling("before", variables))} "$BASH" "$0"'
    before = f"case ${{{PASS_VARIABLE}:-}} in $$) ;; $$:failed) exit 1;; *) {start_again};; esac"
    return MountHooks(folders, before, f"{shlex.join(calling('after', variables))} $$")


def for_script(variables: Mapping[str, str]) -> str:
    """Does the work of both hooks, as the first line of a script in any Bourne shell."""
    return f'[ "${{{PASS_VARIABLE}:-}}" = "$PPID" ] || exec {shlex.join(calling("around", variables))} "$0" "$@"'


def before(script: list[str]) -> NoReturn:
    """The script is started even without its mounts, since only it can tell its engine that it failed."""
    signals, environment, outcome = child.Signals(), child.original_environment(), f"{os.getpid()}"
    try:
        RunMounts.inherited().attach()
    except Exception as error:  # noqa: BLE001 - whatever it is, the script must hear of it
        child.warn(str(error))
        outcome += ":failed"
    child.become(script, environment | {PASS_VARIABLE.encode(): outcome.encode()}, signals)


def after(arguments: list[str]) -> NoReturn:
    if len(arguments) != 1 or not arguments[0].isdecimal():
        raise DatapilotError("this hook takes the PID of its script")
    child.end_like(RunMounts.inherited(pid=int(arguments[0])).finish())


def around(command: list[str]) -> NoReturn:
    signals, environment, mounts = child.Signals(), child.original_environment(), RunMounts.inherited()
    mounts.attach()
    witness = Companion(_witness)
    pid = child.start(command, environment | {PASS_VARIABLE.encode(): b"%d" % os.getpid()}, signals)
    release_inherited_files(only_pipes=True)
    child.end_like(mounts.finish(child.wait_for_end(pid, witness)))


def _witness(wrapper: Link) -> None:
    """See `child.wait_for_signal`."""
    while not wrapper.closed:
        if (message := wrapper.receive(3600)) is not None:
            child.forget_signal(message[1]["signal"])
