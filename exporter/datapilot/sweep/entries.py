"""The values of a sweep's file. Each fault is refused with its line."""

import math
import os
import re
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import yaml

from datapilot.errors import InputError, excerpt
from datapilot.model.labels import checked_label
from datapilot.tables import values
from datapilot.yamlfile import Entry

T = TypeVar("T")
MEBIBYTE = 2**20
_MEMORY = re.compile(r"(.*\d)\s*([kmgt])(?:i?b)?", re.IGNORECASE)


def fault(entry: Entry, cause: str) -> InputError:
    return InputError(entry.path, cause, entry.line)


def items(entry: Entry) -> list[Entry]:
    """A list's values, each with its own line. A single value counts as a list."""
    if not isinstance(entry.node, yaml.SequenceNode):
        return [entry]
    return [entry._replace(node=node, line=node.start_mark.line + 1) for node in entry.node.value]


def is_mapping(entry: Entry) -> bool:
    return isinstance(entry.node, yaml.MappingNode)


def is_word(entry: Entry, *words: str) -> bool:
    return isinstance(entry.node, yaml.ScalarNode) and entry.text().lower() in words


def parsed(entry: Entry, parse: Callable[[str], T]) -> T:
    text = entry.text()
    try:
        if "\0" in text:
            raise ValueError("holds a NUL character")
        return parse(text)
    except ValueError as error:
        raise fault(entry, f"{entry.key} {excerpt(text)} {error}") from None


def label(name: str, entry: Entry, text: str | None = None) -> str:
    try:
        return checked_label(name, entry.text() if text is None else text)
    except ValueError as error:
        raise fault(entry, str(error)) from None


def distinct(entry: Entry, found: list[T]) -> list[T]:
    if not found or len(set(found)) < len(found):
        raise fault(entry, f"{entry.key} {'lists a value twice' if found else 'is empty'}")
    return found


def choice(entry: Entry, *choices: str) -> str:
    if not is_word(entry, *choices):
        raise fault(entry, f"{entry.key} {excerpt(entry.text())} is not one of {', '.join(choices)}")
    return entry.text().lower()


def count(text: str) -> int:
    # Without its brackets, the list 1,2 would pass for a number.
    if not re.fullmatch(r"[0-9]{1,9}(\.0+)?", text) or text.endswith(".000") or not (number := values.integer(text)):
        raise ValueError("is not a count from 1 up; a list looks like [1, 2]")
    return number


def mebibytes(text: str) -> int:
    if not (match := _MEMORY.fullmatch(text[:64])) or len(text) > 64:
        raise ValueError("needs a unit, as in 512M or 4G")
    if (size := values.size_bytes(f"{match[1]} {match[2]}B")) < MEBIBYTE:
        raise ValueError("is less than 1M")
    return math.ceil(size / MEBIBYTE)


def memory_text(size: int) -> str:
    return f"{size}M" if size % 1024 else f"{size // 1024}G"


def seconds(text: str) -> float:
    if not text[-1:].isalpha() or (span := values.span_seconds(text)) <= 0:
        raise ValueError("needs a length and a unit, as in 90m or 12h")
    return span


def share(text: str) -> float:
    if not text.endswith("%") or not 0 <= (percent := values.number(text[:-1].strip())) <= 100:
        raise ValueError("must be from 0% to 100%, with the sign")
    return percent / 100


def not_blank(text: str) -> str:
    if not text:
        raise ValueError("is blank")
    return text


def place(entry: Entry, folder: Path) -> Path:
    """Relative to the sweep's file."""
    return Path(os.path.abspath(folder / os.path.expanduser(os.path.expandvars(parsed(entry, not_blank)))))


def options(entry: Entry, example: str) -> list[str]:
    """The words of a program's options."""

    def words(text: str) -> list[str]:
        if not text.startswith("-"):
            raise ValueError(f"is not an option, such as {example}")
        return shlex.split(text)

    return [word for item in items(entry) for word in parsed(item, words)]
