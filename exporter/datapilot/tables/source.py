"""A file to be read, whatever its compression, encoding and line ends."""

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import tzinfo
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from datapilot.errors import InputError

MAX_BYTES = 2**30
"""After decompression. A million raw trace rows with every field take about half of it."""
# Limits for gzip. The most repetitive real files, sacct's JSON of a large array, have about 115 bytes and
# 10 values for each packed byte.
MAX_BYTES_PER_PACKED_BYTE, FREELY_UNPACKED_BYTES = 200, 2**24
MAX_VALUES_PER_PACKED_BYTE, FREELY_UNPACKED_VALUES = 20, 500_000
LEAST_BYTES_PER_CONTAINER = 10
"""On average, for JSON's objects and lists, each of which takes about 100 bytes of memory."""
MAX_PACKED_LINE_BYTES = 2**23
HEAD_BYTES = 64 * 1024
CHUNK_BYTES = 2**20
GZIP_MAGIC = b"\x1f\x8b"
OTHER_CONTAINERS = {
    b"PK\x03\x04": "a zip archive or a spreadsheet; unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "a spreadsheet; save it as CSV",
    b"\xfd7zXZ": "compressed with xz; unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "compressed with zstd; unpack it, or use gzip",
    b"BZh9": "compressed with bzip2; unpack it, or use gzip",
}


class ReadOptions(NamedTuple):
    """What the user knows and the file does not say."""

    timezone: tzinfo | None = None
    """For times without a zone. None means this machine's."""
    growing: bool = False
    """The file is known to be open for writing, so a last line without its end is left for later."""


class Source:
    """Reads on demand, so that a folder can be searched by looking at the start of each file."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def location(self) -> str:
        """The whole path, as text that can be stored whatever bytes the name holds."""
        return os.fsencode(os.path.abspath(self.path)).decode(errors="replace")

    @cached_property
    def head(self) -> str:
        return _decode(self.head_bytes)

    @cached_property
    def head_bytes(self) -> bytes:
        return next(self._chunks(HEAD_BYTES), b"")

    @cached_property
    def text(self) -> str:
        size = os.path.getsize(self.path) if os.path.isfile(self.path) else len(self._piped)
        if size > MAX_BYTES:
            raise self.error(f"is larger than the limit of {MAX_BYTES:,} bytes")
        if next(self._chunks(2, unpacked=False), b"") == GZIP_MAGIC:
            self._check_unpacking(size)
        return _decode(b"".join(self._chunks()))

    @cached_property
    def _piped(self) -> bytes:
        """A pipe can be read only once."""
        with self._explaining_errors(), self.path.open("rb") as file:
            # One read would reserve the whole limit, which a job's memory cap may refuse.
            return b"".join(islice(iter(partial(file.read, CHUNK_BYTES), b""), MAX_BYTES // CHUNK_BYTES + 1))

    def _chunks(self, size: int = CHUNK_BYTES, *, unpacked: bool = True) -> Iterator[bytes]:
        with self._explaining_errors():
            is_file = os.path.isfile(self.path)
            with self.path.open("rb") if is_file else io.BufferedReader(io.BytesIO(self._piped)) as file:
                stream = gzip.GzipFile(fileobj=file) if unpacked and file.peek(2)[:2] == GZIP_MAGIC else file
                yield from iter(partial(stream.read, size), b"")

    def _check_unpacking(self, packed: int) -> None:
        """A small gzip file can take gigabytes to read, so it is first gone through without keeping anything."""
        is_document = self.head.lstrip().startswith(("{", "[", "<"))
        size = values = containers = line = 0
        for chunk in self._chunks():
            size += len(chunk)
            values += len(chunk) - len(chunk.translate(None, b"\t\n\r,;|"))
            containers += chunk.count(b"{") + chunk.count(b"[")
            line = 0 if is_document or b"\n" in chunk or b"\r" in chunk else line + len(chunk)
            if size > MAX_BYTES:
                raise self.error(f"is larger than the limit of {MAX_BYTES:,} bytes")
            if line >= MAX_PACKED_LINE_BYTES:
                raise self.error(f"has a line that is longer than the limit of {MAX_PACKED_LINE_BYTES:,} bytes")
            if (
                size > max(FREELY_UNPACKED_BYTES, MAX_BYTES_PER_PACKED_BYTE * packed)
                or values > max(FREELY_UNPACKED_VALUES, MAX_VALUES_PER_PACKED_BYTE * packed)
                or containers > max(FREELY_UNPACKED_VALUES, size / LEAST_BYTES_PER_CONTAINER)
            ):
                raise self.error("unpacks to far more than the limit for its size; if it is sound, unpack it first")

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise self.error(f"is a damaged or unfinished gzip file ({error})") from None
        except OSError as error:
            raise self.error(error.strerror or str(error)) from None
        except ValueError:
            raise self.error("is not a valid path") from None

    def refuse_other_containers(self) -> None:
        for magic, description in OTHER_CONTAINERS.items():
            if self.head_bytes.startswith(magic):
                raise self.error(f"is {description}")

    def error(self, cause: str, line: int | None = None) -> InputError:
        return InputError(self.path, cause, line)


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = content.decode("utf-16", errors="replace")
    elif re.match(rb"(?:[^\0]\0){4}|(?:\0[^\0]){4}", content):
        text = content.decode("utf-16-le" if content[0] else "utf-16-be", errors="replace")
    else:
        try:
            # Incremental, because a file that is still being written may end inside a character.
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(content)
        except UnicodeDecodeError:
            text = content.removeprefix(codecs.BOM_UTF8).decode("cp1252", errors="replace")
    if "\r" in text:
        text = re.sub(r"\r{1,2}\n|\r", "\n", text)
    if "\x1b" in text:
        # Text that was pasted from a terminal may keep its colours.
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    return text.lstrip("\ufeff").rstrip("\x1a")
