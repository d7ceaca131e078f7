"""Lines of shell that give the run's mounts to a script that some other program writes."""

from typing import NamedTuple


class MountHooks(NamedTuple):
    """For the script of one task."""

    folders: list[str]
    before: str
    """Starts the script again, with the same PID and with the mounts. It must not be in a subshell."""
    after: str
    """Waits for the task's uploads, and fails with the cause if they do."""
