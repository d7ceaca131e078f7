"""A folder on the node that only this user can enter, for what the node's jobs must agree on."""

import errno
import os
import stat
from pathlib import Path

VARIABLE = "DATAPILOT_NODE_DIR"


def private_folder() -> Path:
    """Not under TMPDIR or XDG_RUNTIME_DIR: schedulers give each job its own, or none. Raises OSError."""
    folder = Path(os.environ.get(VARIABLE) or f"/tmp/datapilot-{os.geteuid()}")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    facts = folder.lstat()
    if not stat.S_ISDIR(facts.st_mode) or facts.st_uid != os.geteuid() or facts.st_mode & 0o077:
        raise OSError(errno.EACCES, f"{folder} is not private to this user; choose another with {VARIABLE}")
    # Several hosts may be given the same folder.
    own = folder / os.uname().nodename.replace("/", "_")
    own.mkdir(exist_ok=True)
    return own
