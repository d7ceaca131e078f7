"""A section of datapilot.yaml, as a running exporter sees it."""

import contextlib
import logging
import os
from collections.abc import Callable
from typing import Generic, TypeVar

from datapilot import settings
from datapilot.errors import DatapilotError

T = TypeVar("T")
log = logging.getLogger(__name__)


class ConfigSection(Generic[T]):
    """Reads it again when the file changes. A fault in it costs the `figure` that rests on it, never the scrape."""

    def __init__(self, read: Callable[[str], T | None], figure: str) -> None:
        self._read, self._figure = read, figure
        self._stamp: object = None
        self._content: T | None = None
        self.is_invalid = False

    def current(self) -> T | None:
        path = settings.config_path()
        stamp: object = path
        if path is not None:
            with contextlib.suppress(OSError):
                status = os.stat(path)
                stamp = (path, status.st_ino, status.st_size, status.st_ctime_ns)
        if stamp != self._stamp:
            self._stamp, self._content, self.is_invalid = stamp, None, False
            try:
                self._content = None if path is None else self._read(path)
            except DatapilotError as error:
                log.warning("%s; no run has %s until that is put right", error, self._figure)
                self.is_invalid = True
        return self._content
