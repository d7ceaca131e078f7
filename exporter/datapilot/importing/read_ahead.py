"""Parse a campaign's files on a second core while the first one stores them."""

import marshal
import os
import pickle
import queue
import threading
from collections import deque
from collections.abc import Sequence
from typing import Self

from datapilot import readers
from datapilot.errors import DatapilotError, InputError
from datapilot.importing.manifest import Entry
from datapilot.model.records import Job, Launch
from datapilot.probe.companion import Companion, Link
from datapilot.tables.source import ReadOptions, Source

FEWEST_FILES = 16
LARGEST_FILE_BYTES = 2**20
"""Larger files are read in place, so that what waits in the queue stays small."""
FILES_AHEAD = 64
PATIENCE_SECONDS = 120


def _read(entry: Entry, growing: bool) -> list[Launch]:
    return readers.read(Source(entry.path), ReadOptions(entry.timezone, growing))


def _is_small_file(entry: Entry) -> bool:
    # A pipe, or a path under /dev/fd, can be read only by this process.
    path = os.path.abspath(entry.path)
    return (
        os.path.isfile(path)
        and not path.startswith(("/dev/", "/proc/"))
        and os.path.getsize(path) <= LARGEST_FILE_BYTES
    )


class ReadAhead:
    """Call `read` for the entries in their order. After an unforeseen fault ahead, a file is read again here."""

    def __init__(self, entries: Sequence[Entry], *, growing: bool) -> None:
        self._growing = growing
        is_worthwhile = len(entries) >= FEWEST_FILES and os.path.exists("/proc/self/fd") and (os.cpu_count() or 1) > 1
        self._ahead = deque(filter(_is_small_file, entries) if is_worthwhile else ())
        self._companion = Companion(self._work) if self._ahead else None

    def read(self, entry: Entry) -> list[Launch]:
        if self._companion is not None and self._ahead and self._ahead[0] is entry:
            self._ahead.popleft()
            match self._companion.receive(PATIENCE_SECONDS):
                case [bytes(launches), list(jobs)]:
                    parts = zip(pickle.loads(launches), jobs, strict=True)
                    return [launch._replace(jobs=list(map(Job._make, marshal.loads(rows)))) for launch, rows in parts]
                case [str(refusal)]:
                    raise DatapilotError(refusal)
                case False:
                    pass
                case _:
                    self._ahead.clear()
        return _read(entry, self._growing)

    def _work(self, importer: Link) -> None:
        parsed: queue.Queue[object] = queue.Queue(FILES_AHEAD)

        def parse() -> None:
            for entry in self._ahead:
                try:
                    launches = _read(entry, self._growing)
                    # Pickling named tuples takes a third as long as parsing them; `marshal` is far quicker.
                    jobs = [marshal.dumps(list(map(tuple, launch.jobs))) for launch in launches]
                    parsed.put([pickle.dumps([launch._replace(jobs=()) for launch in launches]), jobs])
                except InputError as error:
                    parsed.put([str(error)])
                except Exception:  # noqa: BLE001 - the importer meets the same error, and reports it
                    parsed.put(False)

        threading.Thread(target=parse, daemon=True).start()
        for _ in range(len(self._ahead)):
            if not importer.send(parsed.get()):
                return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._companion is not None:
            self._companion.abandon()
            os.waitpid(self._companion.pid, 0)
