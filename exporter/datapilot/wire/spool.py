"""Write records to the spool: a folder of whole files, which may be on NFS or GPFS.

`datapilot job` imports this, so it keeps to modules that Python has already loaded.
"""

import os
import time

FORMAT = 2
SUFFIX = ".jsonl"
TEMPORARY_SUFFIX = ".tmp"
REFUSED_SUFFIX = ".refused"
UNSENT_MARK = ".unsent"
"""Comes before the suffix of a file that is still to be pushed to an exporter."""


def write_file(folder: str, content: bytes, *, durable: bool = True, unsent: bool = False) -> str:
    """Store lines of records under a new name, which readers see only once the file is whole.

    A heartbeat need not be durable: the next one replaces it.
    """
    os.makedirs(folder, exist_ok=True)
    path = os.path.join(folder, f"{time.time_ns()}-{os.urandom(8).hex()}{UNSENT_MARK if unsent else ''}")
    temporary = path + TEMPORARY_SUFFIX
    try:
        with open(temporary, "xb") as file:
            # The exporter may run as another user. The folder's own mode decides who gets in.
            os.fchmod(file.fileno(), 0o644)
            file.write(content)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        os.rename(temporary, path + SUFFIX)
    except OSError:
        discard(temporary)
        raise
    if durable:
        _sync_folder(folder)
    return path + SUFFIX


def discard(path: str) -> None:
    try:  # noqa: SIM105 - contextlib costs a job's start a millisecond
        os.unlink(path)
    except OSError:
        pass


def no_jobs_mark(folder: str, run_id: str) -> str:
    """A file that `datapilot run` makes and its jobs remove, since nodes cannot ask the ledger whether it had any."""
    return os.path.join(folder, f"{os.path.basename(run_id)}.no-jobs{TEMPORARY_SUFFIX}")


def _sync_folder(folder: str) -> None:
    try:
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError:
        # A drop-box folder cannot be opened, and some network file systems cannot sync one.
        pass


def encode(value: object) -> str:
    """Write JSON without importing `json`, whose regular expressions cost a job's start 3 ms."""
    from _json import encode_basestring_ascii

    if isinstance(value, str):
        return encode_basestring_ascii(value)
    if isinstance(value, dict):
        pairs = (f"{encode(key)}:{encode(item)}" for key, item in value.items() if item is not None)
        return "{" + ",".join(pairs) + "}"
    if isinstance(value, list | tuple):
        return "[" + ",".join(map(encode, value)) + "]"
    return "null" if value is None else str(value).lower()


def line(kind: str, envelope: dict[str, object], record: dict[str, object]) -> bytes:
    """One record as it is spooled or pushed. `codec` reads it."""
    return (encode({"format": FORMAT, "kind": kind, **envelope, "record": record}) + "\n").encode()
