"""A spool belongs to one ledger. Any other that took its records in would steal them."""

import os
import shlex
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from datapilot.errors import DatapilotError
from datapilot.store.ledger import FILE_NAME
from datapilot.wire.spool_reading import read_file

OWNER_FILE = ".owner"
"""In a spool outside the data directory: that directory's path, then its token and inode."""
TOKEN_FILE = "spool-token"


class ForeignSpoolError(DatapilotError):
    """The spool is another ledger's, and was left as it is."""


def require_own(spool_dir: Path, data_dir: Path, likely_owners: Sequence[Path] = ()) -> None:
    """A spool that names no owner becomes this ledger's, unless it lies beside another or has a likelier one."""
    spool_dir, data_dir = spool_dir.resolve(), data_dir.resolve()
    try:
        path, *marks = os.fsdecode(read_file(spool_dir / OWNER_FILE)[0]).splitlines()
    except (OSError, DatapilotError):
        ledgers = (folder for folder in (spool_dir.parent, *likely_owners) if os.path.exists(folder / FILE_NAME))
        path, marks = str(next(ledgers, data_dir)), []
    is_same_path = os.path.realpath(path) == str(data_dir)
    if is_same_path and not marks and spool_dir.parent == data_dir:
        return
    # Two hosts can have the same path. A container has another path for the same folder, and a copy another inode.
    token, inode = _token(data_dir), str(data_dir.stat().st_ino)
    if not ((is_same_path and marks[:1] in ([], [token])) or marks == [token, inode]):
        handing_over = f"echo {shlex.quote(str(data_dir))} > {shlex.quote(str(spool_dir / OWNER_FILE))}"
        raise ForeignSpoolError(
            f"the spool {spool_dir} belongs to another ledger, in {path}, so its records are left there."
            f" To hand it over to this ledger, run: {handing_over}"
        )
    if not marks:
        # A spool that is missing or read-only cannot lose a record to anyone.
        with suppress(OSError):
            draft = spool_dir / f"{uuid.uuid4().hex}.tmp"
            draft.write_bytes(os.fsencode(f"{data_dir}\n{token}\n{inode}\n"))
            draft.chmod(draft.stat().st_mode | 0o644)
            draft.rename(spool_dir / OWNER_FILE)


def _token(data_dir: Path) -> str:
    """Beside the ledger and not in it, so that a backup that is opened elsewhere is not the owner."""
    path = data_dir / TOKEN_FILE
    # A link comes into being whole, so two commands cannot each make their own.
    with suppress(OSError):
        path.symlink_to(uuid.uuid4().hex)
    return os.readlink(path) if path.is_symlink() else ""
