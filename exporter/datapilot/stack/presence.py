"""Where a running `datapilot up` listens, for other commands on its data directory."""

import fcntl
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from datapilot.errors import DatapilotError
from datapilot.wire.processes import is_alive, process_identity

_NOTE = "running.json"


def folder_in(data_dir: Path) -> Path:
    return data_dir.absolute() / "stack"


@contextmanager
def only_stack_in(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            where = f" at {urls['exporter']}" if (urls := announced(folder)) else ""
            raise DatapilotError(f"`datapilot up` is already running on {folder.parent}{where}") from None
        try:
            yield
        finally:
            (folder / _NOTE).unlink(missing_ok=True)


def announce(folder: Path, urls: Mapping[str, str]) -> None:
    try:
        process = process_identity(os.getpid())
    except OSError:
        # Without /proc nobody could tell a note that is current from one left by a crash.
        return
    (folder / _NOTE).write_text(json.dumps({"process": process, "urls": urls}))


def announced(folder: Path) -> dict[str, str]:
    """Addresses by server. None outlives its process: the ports may be another's by then."""
    try:
        note = json.loads((folder / _NOTE).read_text())
        return dict(note["urls"]) if is_alive(note["process"]) else {}
    except (OSError, ValueError, KeyError, TypeError):
        return {}
