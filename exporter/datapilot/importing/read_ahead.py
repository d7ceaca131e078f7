"""Parse a campaign's files on other cores while this one stores them."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from datapilot import parallel, readers
from datapilot.errors import DatapilotError, InputError
from datapilot.importing.manifest import Entry
from datapilot.model.records import Launch
from datapilot.tables.source import ReadOptions, Source

FEWEST_FILES = 16
LARGEST_FILE_BYTES = 2**20
"""Larger files are read in place, so that what waits to be stored stays small."""


def _is_small_file(entry: Entry) -> bool:
    # A pipe, or a path under /dev/fd, can be read only by this process.
    path = os.path.abspath(entry.path)
    return (
        os.path.isfile(path)
        and not path.startswith(("/dev/", "/proc/"))
        and os.path.getsize(path) <= LARGEST_FILE_BYTES
    )


@contextmanager
def reading_ahead(entries: Sequence[Entry], *, growing: bool) -> Iterator[Callable[[Entry], list[Launch]]]:
    """Gives a function that reads an entry. Call it for each one, in their order."""

    def launches_or_refusal(entry: Entry) -> list[Launch] | str:
        try:
            return readers.read(Source(entry.path), ReadOptions(entry.timezone, growing))
        except InputError as error:
            return str(error)

    small = deque(filter(_is_small_file, entries) if len(entries) >= FEWEST_FILES else ())
    with parallel.mapped(launches_or_refusal, list(small)) as ahead:

        def read(entry: Entry) -> list[Launch]:
            if small and small[0] is entry:
                small.popleft()
                found = next(ahead)
            else:
                found = launches_or_refusal(entry)
            if isinstance(found, str):
                raise DatapilotError(found)
            return found

        yield read
