"""The body of a push, which is unpacked only as far as it is read."""

import gzip
import io
import zlib
from typing import NamedTuple

from datapilot.errors import DatapilotError


class TooLargeError(DatapilotError):
    """Unpacked, the body is past its limit."""


class Body(NamedTuple):
    """As it was sent."""

    sent: bytes
    is_gzip: bool
    limit: int

    def stream(self) -> io.BufferedIOBase:
        return _Unpacking(self) if self.is_gzip else io.BytesIO(self.sent)

    def whole(self) -> bytes:
        return self.stream().read()


class _Unpacking(gzip.GzipFile):
    def __init__(self, body: Body) -> None:
        super().__init__(fileobj=io.BytesIO(body.sent))
        self._limit = body.limit
        # The last four bytes state the unpacked size, unless the body was cut. Skimming it tells, and keeps nothing.
        if int.from_bytes(body.sent[-4:], "little") > self._limit:
            while self.read(2**20):
                pass
            self.rewind()

    def read(self, size: int | None = -1) -> bytes:
        try:
            part = super().read(self._limit + 1 if size is None or size < 0 else size)
        except (OSError, EOFError, zlib.error):
            raise DatapilotError("The body is not valid gzip.") from None
        if self.tell() > self._limit:
            raise TooLargeError(f"The body is larger than the limit of {self._limit:,} bytes.")
        return part

    read1 = read
