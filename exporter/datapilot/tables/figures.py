"""Choose the parser for a column of figures, by its name and by all its cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial

from datapilot.model.measures import BY_COLUMN, Measure
from datapilot.tables import values
from datapilot.tables.delimited import Table

SAMPLED_CELLS = 200
_FRACTIONAL_COUNTS = ("cpus", "average_cpu_cores", "peak_cpu_cores")
_EITHER_MARK = re.compile(r"\d[.,]\d{3}(?!\d)")
_SIGN = r"%|[A-Z]{0,2}[$\u00a3\u00a5\u20a0-\u20bf]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?"
_SIGNED = re.compile(rf"(?P<minus>[-\u2212]?)(?P<before>{_SIGN})?\s*(?P<amount>.*?)\s*(?P<after>{_SIGN})?", re.DOTALL)
_SIZE_UNIT = re.compile(r"\d\s*(?:[KMGTP]|(?i:[kmgtpe]?i?b))$")
_SPAN_UNIT = re.compile(r"\d\s*(?:m|(?i:ms|[dhs]|min|sec))$|\d:\d\d")

Parser = Callable[[str], float]


def decimal_mark(table: Table, name: str, neighbours: Iterable[str]) -> str | None:
    """What 1,234 and 1.234 mean in a column. Its other cells may show it, or else the neighbouring columns."""
    if not _EITHER_MARK.search("\n".join(table.cells(name))):
        return None
    shown = values.decimal_marks(_without_sign(cell)[0] for cell in table.distinct(name, SAMPLED_CELLS))
    shown = shown or values.decimal_marks(table.distinct(name))
    if not shown:
        for other in neighbours:
            cells = table.distinct(other, SAMPLED_CELLS)
            # A list such as 1,2 among names proves nothing.
            if not any(cell[0].isalpha() for cell in cells):
                shown |= values.decimal_marks(cells)
    return shown.pop() if len(shown) == 1 else None


def measure_parser(measure: Measure, mark: str | None) -> Parser:
    """For one of Datapilot's own columns, in which a bare number has the measure's unit."""
    number = partial(values.number, decimal_mark=mark)

    def parse(cell: str) -> float:
        cell = cell.removeprefix("'")
        if measure.unit == "bytes":
            return float(values.size_bytes(cell))
        if measure.unit == "ratio" and cell.endswith("%"):
            return values.percent(cell) / 100
        if measure.unit in ("joules", "grams"):
            return (values.joules if measure.unit == "joules" else values.grams)(cell, number)
        if measure.unit == "count" and measure.column not in _FRACTIONAL_COUNTS:
            return values.count(cell)
        value = values.span(cell, bare=number) if measure.unit == "seconds" else number(cell)
        # Clock rounding makes some times negative, and they are kept so.
        return value if (measure.unit, measure.kind) == ("seconds", "gauge") else values.not_negative(value)

    return parse


def parser_for(table: Table, name: str) -> Parser:
    """For any column. Sizes become bytes and spans seconds, and a percent or currency sign is taken off.

    Where the column's name gives no unit, a bare number beside "2m 5s" could be in any. The spelling of most cells
    then stands, and the parser refuses the others.
    """
    number = partial(values.number, decimal_mark=decimal_mark(table, name, table.names))
    unit = BY_COLUMN[name].unit if name in BY_COLUMN else name.rstrip(")]").rpartition("_")[2].lstrip("([")
    if unit in ("seconds", "secs", "sec", "s", "ms") and "per_" not in name:
        return partial(values.span, per_second=1000 if unit == "ms" else 1, bare=number)
    if unit == "bytes":
        return lambda cell: values.size_bytes(cell) if _SIZE_UNIT.search(cell) else number(cell)
    spellings = Counter(_spelling(cell) for cell in table.distinct(name, SAMPLED_CELLS) if cell != "0")
    usual = max(spellings, key=spellings.__getitem__, default="")
    with_unit = {"size": values.size_bytes, "span": values.span_seconds}.get(usual)

    def parse(cell: str) -> float:
        if not usual or cell == "0":
            return number(cell)
        if _spelling(cell) != usual:
            raise ValueError("lacks the unit or sign that the rest of its column has")
        return with_unit(cell) if with_unit else number(_without_sign(cell)[0])

    return parse


def _spelling(cell: str) -> str:
    return "size" if _SIZE_UNIT.search(cell) else "span" if _SPAN_UNIT.search(cell) else _without_sign(cell)[1]


def _without_sign(cell: str) -> tuple[str, str]:
    """The amount, and the percent or currency sign before or after it."""
    if len(cell) > 64 or not (found := _SIGNED.fullmatch(cell)):
        return cell, ""
    return found["minus"] + found["amount"], (found["before"] or "") + (found["after"] or "")
