"""Push the records that wait in a node's spool because the exporter could not be reached."""

import contextlib
import fcntl
import math
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from datapilot.errors import DatapilotError
from datapilot.probe.push import RECORDS_TYPE, RefusedError, Server
from datapilot.wire import spool
from datapilot.wire.spool_reading import read_file

BATCH_BYTES = 2**20
TIMEOUT_SECONDS = 30

Batch = dict[Path, bytes]


class Resent(NamedTuple):
    """How many files went, how many still wait, and why."""

    sent: int
    waiting: int
    problems: list[str]


def unsent_files(folder: str) -> list[Path]:
    """Our own only: our token must not vouch for what others put in a shared spool."""
    found = []
    with contextlib.suppress(OSError):
        for entry in os.scandir(folder):
            with contextlib.suppress(OSError):
                is_unsent = entry.name.removesuffix(spool.SUFFIX).endswith(spool.UNSENT_MARK)
                if is_unsent and entry.stat(follow_symlinks=False).st_uid == os.geteuid():
                    found.append(Path(entry.path))
    return sorted(found)


def resend(server: Server, folder: str, *, seconds: float = math.inf) -> Resent:
    deadline, sent = time.monotonic() + seconds, 0
    problems: list[str] = []
    if not (paths := unsent_files(folder)):
        return Resent(0, 0, problems)
    with _turn(folder) as ours:
        try:
            for batch in _batches(paths, problems) if ours or seconds == math.inf else ():
                sent += _send(server, batch, problems)
                if time.monotonic() > deadline:
                    break
        except DatapilotError as error:
            problems.append(str(error))
    return Resent(sent, len(unsent_files(folder)), problems)


@contextlib.contextmanager
def _turn(folder: str) -> Iterator[bool]:
    """Whether no other job is resending. Where that cannot be known, sending twice does no harm."""
    with contextlib.ExitStack() as stack:
        ours = True
        try:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            ours = not isinstance(error, BlockingIOError)
        yield ours


def _batches(paths: list[Path], problems: list[str]) -> Iterator[Batch]:
    batch: Batch = {}
    size = 0
    for path in paths:
        try:
            content, _ = read_file(path)
        except OSError:
            continue
        except DatapilotError as error:
            _set_aside(path, str(error), problems)
            continue
        if batch and size + len(content) > BATCH_BYTES:
            yield batch
            batch, size = {}, 0
        batch[path] = content
        size += len(content)
    if batch:
        yield batch


def _send(server: Server, batch: Batch, problems: list[str]) -> int:
    try:
        server.post("records", b"".join(batch.values()), RECORDS_TYPE, timeout=TIMEOUT_SECONDS)
    except RefusedError as error:
        # One bad file must not hold up the others.
        if len(batch) > 1:
            return sum(_send(server, {path: content}, problems) for path, content in batch.items())
        (path,) = batch
        _set_aside(path, f"{path} was refused: {error}", problems)
        return 0
    for path in batch:
        spool.discard(str(path))
    return len(batch)


def _set_aside(path: Path, cause: str, problems: list[str]) -> None:
    problems.append(cause)
    with contextlib.suppress(OSError):
        path.rename(path.with_name(path.name.partition(".")[0] + spool.REFUSED_SUFFIX))
