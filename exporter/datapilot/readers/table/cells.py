"""One cell of a run or job table: how a value is written, and how it is read back.

Each parser raises a ValueError whose text continues a sentence that names the column and value.
"""

import json
import math
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any

from datapilot.model.labels import tidy_name
from datapilot.model.measures import Measure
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
_DECIMAL_COMMA = re.compile(r"-?(?:(?:\d+|\d{1,3}(?:\.\d{3})+),(?:\d{1,2}|\d{4,})|(?:0|\d{4,}),\d+)(?:[eE][-+]?\d+)?")
_GROUPING_COMMA = re.compile(r"-?\d{1,3}(?:(?:,\d{3}){2,}(?:\.\d+)?|,\d{3}\.\d+)")
_CLOCK = re.compile(r"(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)", re.ASCII)
_FRACTIONAL = ("cpus", "average_cpu_cores", "peak_cpu_cores")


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


def whole(low: int, high: int) -> Callable[[str], int]:
    def parse(cell: str) -> int:
        if not low <= (value := values.integer(cell.removeprefix("'"))) <= high:
            raise ValueError(f"is not from {low:,} to {high:,}")
        return value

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


def instant(instants: Instants) -> Callable[[str], float]:
    def parse(cell: str) -> float:
        cell = cell.removeprefix("'")
        # Unix seconds since 1973. In milliseconds, these would all be before 1971.
        if re.fullmatch(r"\d{9,11}(?:[.,]\d+)?", cell, re.ASCII) and values.number(cell) <= LAST_TIMESTAMP:
            return values.number(cell)
        return instants.seconds(cell)

    return parse


def comma_is_decimal(cells: Iterable[str]) -> bool | None:
    """What 1,234 means, where the table's other figures show it."""
    with_comma = [cell.strip() for cell in cells if "," in cell]
    decimal, grouping = (any(map(shape.fullmatch, with_comma)) for shape in (_DECIMAL_COMMA, _GROUPING_COMMA))
    return None if decimal == grouping else decimal


def figure(measure: Measure, decimal_comma: bool | None) -> Callable[[str], float]:
    def fraction(cell: str) -> float:
        if decimal_comma and _LOOKS_GROUPED.fullmatch(cell) and not cell.startswith("0"):
            raise ValueError("is ambiguous in a table with decimal commas; write it with no thousands separator")
        if decimal_comma is not None and re.fullmatch(r"-?\d{1,3},\d{3}", cell):
            cell = cell.replace(",", "." if decimal_comma else "")
        return values.number(cell)

    def parse(cell: str) -> float:
        cell = cell.removeprefix("'")
        if measure.unit == "bytes":
            return float(values.size_bytes(cell))
        if measure.unit == "count" and measure.column not in _FRACTIONAL:
            return values.count(cell)
        if measure.unit == "seconds" and (clock := _CLOCK.fullmatch(cell)):
            return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
        if measure.unit == "seconds" and cell[-1:].isalpha():
            try:
                return values.span_milliseconds(cell) / 1000
            except ValueError:
                raise ValueError("is not a number of seconds, or a span such as 1m 30s") from None
        # Clock rounding makes some spans negative, and they are kept so.
        if (value := fraction(cell)) < 0 and (measure.unit, measure.kind) != ("seconds", "gauge"):
            raise ValueError("is negative")
        return value

    return parse
