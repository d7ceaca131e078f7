"""The variables that bring task_hook.sh into each task's wrapper."""

import os
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

from datapilot.probe.context import RUN_PROCESS_VARIABLE, TRACED_VARIABLE
from datapilot.probe.rclone.hooks import MountHooks

HOOK_VARIABLE = "DATAPILOT_HOOK"
SCRIPT = Path(__file__).with_name("task_hook.sh")
BASH_ENV = Path(__file__).with_name("bash_env.sh")
SNAPSHOT_TIMEOUT_SECONDS = 20
NOT_INSTALLED = "datapilot: not installed on this node, so the task cannot have its mounts"


def line(inherited: Mapping[str, str], mounts: MountHooks | None) -> str:
    """One line of shell that needs nothing from its environment. Only mounts and uploads can make it fail."""
    settings = [f"{name}={value}" for name, value in inherited.items() if name != RUN_PROCESS_VARIABLE]
    snapshot = ["env", *settings, sys.executable, "-E", "-P", "-m", "datapilot", "rclone", "snapshot"]
    values = {
        "snapshot": shlex.join(["timeout", "-s", "KILL", str(SNAPSHOT_TIMEOUT_SECONDS), *snapshot]),
        "mount": mounts.before if mounts else "",
        "drain": mounts.after if mounts else "",
    }
    assignments = [f"datapilot_{name}={shlex.quote(value)}" for name, value in values.items()]
    assignments.append(f"datapilot_folders=({shlex.join(mounts.folders if mounts else [])})")
    script = shlex.quote(str(SCRIPT))
    in_bash = shlex.quote(f"{' '.join(assignments)}; . {script}")
    where_possible = f'[ -z "${{BASH-}}" ] || [ ! -r {script} ] || eval "$datapilot_hook"'
    if mounts:
        # Without its mounts the task would write beside the remote, and succeed.
        where_possible = f'[ -r {script} ] || {{ echo "{NOT_INSTALLED}" >&2; exit 1; }}; {where_possible}'
    return f"export {TRACED_VARIABLE}=1; datapilot_hook={in_bash}; {where_possible}"


def for_every_task() -> dict[str, str]:
    """Make bash run the hook in each wrapper, after any BASH_ENV of the user's."""
    theirs = os.environ.get("BASH_ENV", "")
    if theirs == str(BASH_ENV):
        theirs = os.environ.get("DATAPILOT_BASH_ENV", "")
    return {"BASH_ENV": str(BASH_ENV), "DATAPILOT_BASH_ENV": theirs}
