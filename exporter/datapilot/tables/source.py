"""A file to be read, whatever its compression, encoding and line ends."""

import codecs
import gzip
import os
import re
import zlib
from datetime import tzinfo
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from datapilot.errors import InputError

MAX_BYTES = 2**30
"""After decompression. A million raw trace rows with every field take about half of it."""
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
        return self._read(HEAD_BYTES) if os.path.isfile(self.path) else self._content[:HEAD_BYTES]

    @cached_property
    def text(self) -> str:
        return _decode(self._content)

    @cached_property
    def _content(self) -> bytes:
        is_too_large = os.path.isfile(self.path) and os.path.getsize(self.path) > MAX_BYTES
        if is_too_large or len(content := self._read(MAX_BYTES + 1)) > MAX_BYTES:
            raise self.error(f"is larger than the limit of {MAX_BYTES:,} bytes")
        return content

    def _read(self, limit: int) -> bytes:
        try:
            with self.path.open("rb") as file:
                stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == GZIP_MAGIC else file
                # One read would reserve the whole limit, which a job's memory cap may refuse.
                chunks = []
                while chunk := stream.read(min(limit, CHUNK_BYTES)):
                    chunks.append(chunk)
                    limit -= len(chunk)
                return b"".join(chunks)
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
    return text.lstrip("\ufeff").rstrip("\x1a")
