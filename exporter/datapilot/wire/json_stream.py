"""Read a large JSON document piece by piece. Parsed whole, a few kilobytes of gzip can take gigabytes."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

_BLANK = re.compile(r"[ \t\r\n]*")


class JsonStream:
    """Every method raises ValueError for text that is not what it expects."""

    def __init__(self, text: IO[str], max_value_length: int) -> None:
        self._text, self._limit = text, max_value_length
        self._ahead, self._at = "", 0
        self._decoder = json.JSONDecoder()

    def _next_sign(self) -> str:
        while True:
            self._at = _BLANK.match(self._ahead, self._at).end()  # type: ignore[union-attr]
            if len(self._ahead) - self._at >= self._limit or not (more := self._text.read(self._limit)):
                return self._ahead[self._at : self._at + 1]
            self._ahead, self._at = self._ahead[self._at :] + more, 0

    def _take(self, *signs: str) -> str:
        if (sign := self._next_sign()) not in signs:
            raise ValueError(f"not valid JSON of this kind: {' or '.join(signs) or 'the end'} was expected")
        self._at += 1
        return sign

    def value(self) -> Any:
        self._next_sign()
        try:
            value, self._at = self._decoder.raw_decode(self._ahead, self._at)
        except (ValueError, RecursionError):
            raise ValueError(f"not valid JSON, or a value is longer than {self._limit:,} characters") from None
        return value

    def items(self, opening: str = "[", closing: str = "]") -> Iterator[None]:
        """Stop before each item of a list. The caller reads it."""
        self._take(opening)
        sign = "," if self._next_sign() != closing else self._take(closing)
        while sign == ",":
            yield
            sign = self._take(",", closing)

    def keys(self) -> Iterator[str]:
        """Stop before each value of an object. The caller reads it."""
        for _ in self.items("{", "}"):
            key = self.value()
            self._take(":")
            yield str(key)

    def end(self) -> None:
        self._take("")
