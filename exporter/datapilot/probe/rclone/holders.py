"""Who still needs a mount on this node. It is ended when its last holder is gone."""

import contextlib
import fcntl
import hashlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from datapilot.errors import DatapilotError
from datapilot.probe.node_state import private_folder
from datapilot.probe.rclone.discovery import mount_namespace
from datapilot.wire.processes import is_alive

LOCK_TIMEOUT_SECONDS = 120
CACHE_NOTE = "cache.json"


class Holder(NamedTuple):
    """A process of a run, or with no process a person who will unmount by hand."""

    run_key: str
    process: str | None


def digest(*parts: str | None) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def known_caches() -> dict[str, Path]:
    """The latest cache of each mount point that Datapilot has mounted in this mount namespace."""
    found = {}
    with contextlib.suppress(OSError):
        for note in private_folder().glob(f"mount-{digest(mount_namespace())}-*/{CACHE_NOTE}"):
            with contextlib.suppress(OSError, ValueError):
                mount_point, cache_dir = json.loads(note.read_text())
                found[mount_point] = Path(cache_dir)
    return found


class Holders:
    """One file per holder, so that reading needs no lock."""

    def __init__(self, mount_point: str, namespace: str | None = None) -> None:
        """`namespace` is the daemon's mount namespace, where that may not be ours."""
        self._mount_point = mount_point
        try:
            self._folder = private_folder() / f"mount-{digest(namespace or mount_namespace())}-{digest(mount_point)}"
            self._folder.mkdir(exist_ok=True)
        except OSError as error:
            raise DatapilotError(f"cannot keep track of mounts: {error.strerror}") from None

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Held while the mount is started or ended."""
        deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
        with (self._folder / "lock").open("w") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise DatapilotError(f"another command is still busy with {self._mount_point}") from None
                    time.sleep(0.05)
            yield

    def note_cache(self, cache_dir: Path) -> None:
        """So that unsent data is found even if its daemon dies."""
        (self._folder / CACHE_NOTE).write_text(json.dumps([self._mount_point, str(cache_dir)]))

    def add(self, holder: Holder) -> None:
        path = self._folder / digest(*holder)
        path.write_text(json.dumps(holder))
        path.rename(path.with_suffix(".holder"))

    def living(self) -> list[Holder]:
        found = []
        for path in self._folder.glob("*.holder"):
            with contextlib.suppress(OSError, ValueError):
                holder = Holder(*json.loads(path.read_text()))
                if holder.process is None or is_alive(holder.process):
                    found.append(holder)
                else:
                    path.unlink()
        return found

    def release(self, holders: list[Holder]) -> None:
        for holder in holders:
            (self._folder / f"{digest(*holder)}.holder").unlink(missing_ok=True)
