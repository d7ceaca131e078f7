"""Tell a live daemon's cache from a dead one's, and send what the dead one left.

A daemon holds a lock on its cache for as long as it lives. Unlike a process or a mount, that can be seen from every
namespace on the node. Only a node's own caches are looked at, since a network file system may keep locks to itself.
"""

import contextlib
import fcntl
import json
import os
import secrets
import shutil
from pathlib import Path
from typing import IO, Any

import psutil

from datapilot.model.units import counted
from datapilot.probe.child import warn
from datapilot.probe.context import Context
from datapilot.probe.rclone import cache
from datapilot.probe.rclone.discovery import MountDaemon

LOCK = "lock"
"""Names the daemon's run and node. Its time is when the daemon was last known to live."""
SUPERSEDED = "superseded"
SILENCE_SECONDS = 60
"""A daemon whose lock was last touched this long before something happened did not do it."""
CHUNK_BYTES = 8 * 2**20


def new_cache(root: Path, stem: str, context: Context) -> tuple[Path, IO[bytes]]:
    """An empty cache, and its lock for the daemon to inherit."""
    name = f"{stem}-{secrets.token_hex(4)}"
    # It gets its name once it is locked, so that it is never taken for a dead daemon's.
    (unnamed := root / f".{name}").mkdir(mode=0o700, parents=True)
    (unnamed / LOCK).write_text(json.dumps([context.run_key, context.node]))
    lock = (unnamed / LOCK).open("ab")
    # Where the file system has no locks, nobody else gets one either.
    with contextlib.suppress(OSError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    return unnamed.rename(root / name), lock


def unsent_by_run(root: Path, run_key: str) -> dict[str, tuple[str, int]]:
    """The node and the number of unsent files of each of a run's caches that can be seen from here."""
    found = {}
    for lock in root.glob(f"*/{LOCK}"):
        with contextlib.suppress(OSError, ValueError):
            its_run, node = json.loads(lock.read_text())
            if its_run == run_key and (unsent := cache.unsent_files(lock.parent)):
                found[str(lock.parent)] = (node, len(unsent))
    return found


def send_through(daemon: MountDaemon) -> int:
    """Write into a new mount what earlier daemons of the same remote and folder left unsent. Count the files."""
    own, sent = daemon.cache_dir, 0
    for cache_dir in sorted(set(own.parent.glob(f"{own.name.partition('-')[0]}-*")) - {own}):
        try:
            with (cache_dir / LOCK).open("ab") as lock:
                if not _is_abandoned(cache_dir, lock):
                    continue
                for note in sorted(cache.unsent_files(cache_dir)):
                    sent += _send(note, cache_dir, daemon)
                    note.unlink()
            shutil.rmtree(cache_dir, ignore_errors=True)
        except (OSError, ValueError, LookupError, TypeError) as error:
            if cache.unsent_files(cache_dir):
                warn(f"what an earlier Rclone left in {cache_dir} cannot be sent, and stays there: {error}")
    if sent:
        warn(f"sending {counted(sent, 'file')} that an earlier Rclone on {daemon.mount_point} did not upload")
    return sent


def _is_abandoned(cache_dir: Path, lock: IO[bytes]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    # A daemon that an earlier release started has no lock.
    named = (p for p in psutil.process_iter(["name"]) if str(p.info["name"]).startswith("rclone"))
    for process in named:
        with contextlib.suppress(psutil.Error):
            if str(cache_dir) in process.cmdline():
                return False
    return True


def _send(note: Path, cache_dir: Path, daemon: MountDaemon) -> bool:
    in_cache = note.relative_to(cache_dir / cache.NOTES)
    data = cache_dir / cache.DATA / in_cache
    if not data.exists():
        return False
    # A path in the cache begins with the remote's name and folder, which are as deep in the new cache as in the old.
    top = Path((daemon.ask("vfs/stats") or {})["diskCache"]["path"]).relative_to(daemon.cache_dir / cache.DATA)
    target = Path(daemon.mount_point, *in_cache.parts[len(top.parts) :])
    if _is_superseded(data, target, cache_dir):
        aside = cache_dir.parent / SUPERSEDED / cache_dir.name / target.relative_to(daemon.mount_point)
        os.renames(data, aside)
        warn(f"{target} is newer than the copy that an earlier Rclone did not upload, which is now {aside}")
        return False
    target.parent.mkdir(parents=True, exist_ok=True)
    _copy(data, target, _holes(note))
    return True


def _is_superseded(data: Path, target: Path, cache_dir: Path) -> bool:
    """A killed job's half-written file must not replace what its retry has uploaded from another node."""
    try:
        theirs, ours = target.stat(), data.stat()
    except FileNotFoundError:
        return False
    # Some servers keep the part of an upload that arrived, which is newer too, but smaller.
    after_its_death = theirs.st_mtime > (cache_dir / LOCK).stat().st_mtime + SILENCE_SECONDS
    return theirs.st_mtime > ours.st_ctime and (theirs.st_size >= ours.st_size or after_its_death)


def _holes(note: Path) -> list[tuple[int, int]]:
    """Of a file that was changed in place, the cache has only the parts that were read or written."""
    facts: dict[str, Any] = json.loads(note.read_bytes())
    if not facts["Fingerprint"]:
        return []
    held = sorted((part["Pos"], part["Pos"] + part["Size"]) for part in facts["Rs"] or ())
    gaps = zip([0, *(end for _, end in held)], [*(start for start, _ in held), facts["Size"]], strict=True)
    return [(start, end) for start, end in gaps if start < end]


def _copy(data: Path, target: Path, holes: list[tuple[int, int]]) -> None:
    size, position = data.stat().st_size, 0
    with data.open("rb") as source, target.open("r+b" if holes else "wb") as copy:
        for start, end in [*holes, (size, size)]:
            copy.seek(source.seek(position))
            while chunk := source.read(max(min(CHUNK_BYTES, start - source.tell()), 0)):
                copy.write(chunk)
            position = end
        copy.truncate(size)
