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
        # The last four bytes state the unpacked size. They may lie, so reading counts too.
        self._check(int.from_bytes(body.sent[-4:], "little") if body.sent.startswith(b"\x1f\x8b") else 0)

    def _check(self, size: int) -> None:
        if size > self._limit:
            raise TooLargeError(f"The body is larger than the limit of {self._limit:,} bytes.")

    def read(self, size: int | None = -1) -> bytes:
        try:
            part = super().read(self._limit + 1 if size is None or size < 0 else size)
        except (OSError, EOFError, zlib.error):
            raise DatapilotError("The body is not valid gzip.") from None
        self._check(self.tell())
        return part

    read1 = read
