"""Run a command as it is, where measuring could harm it. This must work when little else can be loaded."""

import os
import resource

from datapilot.errors import DatapilotError
from datapilot.probe import child

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

SWITCHES = ("--weblog",)
"""The flags of `job` and `run` that take no value."""
FEWEST_PROCESSES = 16
"""Below this limit, the few processes that measure would be missed by the job."""
SPARE_MEMORY_BYTES = {"job": 24 * 2**20, "run": 128 * 2**20}
"""What each may yet have to load. Python can crash, not only raise, when memory runs out."""


def split(arguments: list[str]) -> "tuple[dict[str, str], list[str]] | None":
    """Flags, by their keys, and the command. None where the full command line should explain or help."""
    flags, position = {}, 0
    while position < len(arguments) and arguments[position].startswith("-"):
        flag, equals, value = arguments[position].partition("=")
        position += 1
        if flag == "--" and not equals:
            break
        if not flag.startswith("--") or flag == "--help" or "_" in flag:
            return None
        if not equals and flag not in SWITCHES:
            if arguments[position : position + 1] in ([], ["--"]):
                return None
            value = arguments[position]
            position += 1
        flags[flag[2:].replace("-", "_")] = value
    return (flags, arguments[position:]) if arguments[position:] else None


def asks_for_mounts(flags: dict[str, str]) -> bool:
    """Such a command must not run as it is: it would write beside its remote."""
    return "mount" in flags or bool(os.environ.get("DATAPILOT_MOUNT"))


def check_limits(wrapper: str) -> None:
    """Raise DatapilotError where the job's limits leave no room for the wrapper."""
    if 0 <= (processes := resource.getrlimit(resource.RLIMIT_NPROC)[0]) < FEWEST_PROCESSES:
        raise DatapilotError(f"`ulimit -u` is {processes}")
    for limit, flag in ((resource.RLIMIT_AS, "-v"), (resource.RLIMIT_DATA, "-d")):
        if resource.getrlimit(limit)[0] != resource.RLIM_INFINITY:
            try:
                bytes(SPARE_MEMORY_BYTES[wrapper])
            except MemoryError:
                raise DatapilotError(f"`ulimit {flag}` leaves too little memory") from None


def warn(cause: BaseException) -> None:
    child.warn(f"cannot measure here ({str(cause) or type(cause).__name__}); running the command unmeasured")


def run(
    command: list[str], environment: dict[bytes, bytes], signals: child.Signals, setup: str | None = None
) -> "NoReturn":
    if setup:
        try:
            status = child.wait_for_end(child.start(["/bin/sh", "-c", setup], environment, signals))
        except OSError as error:
            child.warn(f"cannot start the setup: {error.strerror}")
            os._exit(child.CANNOT_EXECUTE)
        if status:
            child.end_like(status)
    child.become(command, environment, signals)
