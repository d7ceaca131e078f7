"""The cells of Datapilot's own tables: how a value is written so that spreadsheets leave it alone, and read back.

Each parser raises a ValueError whose text continues a sentence that names the column and value.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from datapilot.model.labels import tidy_name
from datapilot.model.tags import checked_tags, listed_tags
from datapilot.tables import values
from datapilot.tables.delimited import MISSING
from datapilot.tables.instants import LAST_TIMESTAMP, Instants

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
# What a spreadsheet would run as a formula, or turn into a number, a date, a truth value or an error.
_NOT_LEFT_AS_TEXT = re.compile(
    rf"[-=+@'#].*|true|false|[($\u20ac\u00a3]?[.,]?\d[-+\d\s.,:/%)et]*(?:[ap]m?)?|[-\d\s./]*{_MONTH}[-\d\s.,/]*(?<=\d)"
    rf"|\d[-\d\s./]*{_MONTH}",
    re.IGNORECASE | re.DOTALL,
)
_LOOKS_GROUPED = re.compile(r"-?\d{1,3}\.\d{3}")


@lru_cache(maxsize=4096)
def _guarded(value: str) -> str:
    return f"'{value}" if _NOT_LEFT_AS_TEXT.fullmatch(value) or value.lower() in MISSING else value


def cell_of(value: object) -> str:
    """A value as CSV holds it. An apostrophe keeps text as text, and `unguarded` takes it off again."""
    if type(value) is int:
        return str(value)
    if value is None or value == "":
        return ""
    if isinstance(value, str):
        return _guarded(value)
    if isinstance(value, float) and math.isfinite(value):
        written = str(int(value)) if value.is_integer() else repr(value)
        # 1.234 would be read as a thousand and more where points group digits.
        return f"{written}0" if _LOOKS_GROUPED.fullmatch(written) else written
    return json.dumps(value, separators=(",", ":"))


def unguarded(cell: str) -> str:
    """Some spreadsheets take the apostrophe off themselves, so one that guards nothing is part of the text."""
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _guarded(cell[1:]) == cell else cell


def text(cell: str) -> str:
    return tidy_name(unguarded(cell))


def one_of(choices: Iterable[str], synonyms: Mapping[str, str]) -> Callable[[str], str]:
    meanings = {choice: choice for choice in choices}

    def parse(cell: str) -> str:
        word = text(cell).lower()
        if (meaning := meanings.get(synonyms.get(word, word))) is None:
            raise ValueError(f"is not one of {', '.join(meanings)}")
        return meaning

    return parse


def document(kind: type) -> Callable[[str], Any]:
    def parse(cell: str) -> Any:
        try:
            value = json.loads(cell)
        except (ValueError, RecursionError):
            value = None
        if not isinstance(value, kind):
            raise ValueError(f"is not a JSON {'object' if kind is dict else 'list'}")
        return value

    return parse


def tags(cell: str) -> dict[str, str]:
    """A JSON object, as an export has it, or `aligner=star, queue=short` as people type it."""
    stated = document(dict)(cell) if cell.lstrip().startswith("{") else None
    try:
        if stated is None:
            return listed_tags(cell)
        return checked_tags(
            (key, v if isinstance(v, str) else json.dumps(v)) for key, v in stated.items() if v is not None
        )
    except ValueError as error:
        raise ValueError(f"is no list of tags: {error}") from None


def instant(instants: Instants) -> Callable[[str], float]:
    def parse(cell: str) -> float:
        cell = cell.removeprefix("'")
        # Unix seconds since 1973. In milliseconds, these would all be before 1971.
        if re.fullmatch(r"\d{9,11}(?:[.,]\d+)?", cell, re.ASCII) and values.number(cell) <= LAST_TIMESTAMP:
            return values.number(cell)
        return instants.seconds(cell)

    return parse
