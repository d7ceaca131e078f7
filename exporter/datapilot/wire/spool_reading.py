"""Read a spool file. Other users may write in the spool, so links are not followed nor pipes waited on."""

import os
import stat
from pathlib import Path

from datapilot.errors import InputError

MAX_FILE_BYTES = 32 * 2**20


def read_file(path: Path) -> tuple[bytes, float]:
    """The content, and when it was written by the file server's clock. Raises OSError or InputError."""
    if not stat.S_ISREG(path.lstat().st_mode):
        raise InputError(path, "is not a plain file")
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        facts = os.fstat(file.fileno())
        if not stat.S_ISREG(facts.st_mode) or facts.st_size > MAX_FILE_BYTES:
            raise InputError(path, f"is not a plain file of at most {MAX_FILE_BYTES:,} bytes")
        content = file.read(facts.st_size)
    if not content.endswith(b"\n"):
        raise InputError(path, "is cut short", content.count(b"\n") + 1)
    return content, facts.st_mtime
