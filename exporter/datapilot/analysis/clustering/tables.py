"""Tables in which a few rows may be malformed. Such a row is dropped, and does not stop the others."""

import re
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datapilot.analysis.clustering.spanning_tree import Floats
from datapilot.errors import InputError
from datapilot.tables import values
from datapilot.tables.delimited import MISSING, Table, find_header, quoted_rows, without_blank_tail
from datapilot.tables.source import Source
from datapilot.tables.untyped import count_words, number_column, read_any_table

MOST_OVERLONG_SHARE = 0.1
"""With more rows that are longer than the header, the fault is the file's."""
SAMPLED_ROWS = 200

_EITHER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED_BY = {
    mark: re.compile(rf"-?(?:\d+|[1-9]\d{{0,2}}(?:[{mark}]\d{{3}})+)(?:[{decimal}]\d+)?")
    for mark, decimal in (".,", ",.")
}
_CLOCK = re.compile(r"(?:(?:(\d+)-)?(\d+):)?(\d\d?):(\d\d(?:\.\d+)?)", re.ASCII)
_BARE_SIZE = re.compile(r"\d+(?:\.\d+)?[KMGTP]", re.ASCII)
_SPAN_END = re.compile(r"\d\s*(?:ms|[dhms])$", re.IGNORECASE)


class Read(NamedTuple):
    """A table, and what was odd about it."""

    table: Table
    overlong: frozenset[int] = frozenset()
    """The lines of rows that have more cells than the header."""


def read(path: Path, named: list[str]) -> Read:
    try:
        return Read(read_any_table(path, named=named))
    except InputError as error:
        long_row = re.search(r"cells, but the header has (\d+)", error.cause)
        found = _with_long_rows(Source(path), int(long_row[1])) if long_row and path.is_file() else None
        if found is None:
            raise
        return found


def _with_long_rows(source: Source, width: int) -> Read | None:
    header = find_header(source.text, lambda names: len(names) == width and 2 * count_words(names) > width)
    if header is None:
        return None
    rows = list(quoted_rows(source, header))
    overlong = frozenset(line for line, cells in rows if len(without_blank_tail(cells, width)) > width)
    if len(overlong) > MOST_OVERLONG_SHARE * len(rows):
        return None
    fitted = [(line, [""] * width if line in overlong else (cells + [""] * width)[:width]) for line, cells in rows]
    return Read(Table(source.path, header.names, fitted), overlong)


def numbers(table: Table, name: str) -> Floats:
    """NaN where a cell is missing, and infinity where it is no number."""
    cells = _ungrouped(table, table.cells(name))
    try:
        # Most columns are plain, and this is ten times as fast.
        plain = np.array([cell or "nan" for cell in cells], dtype=float)
        return np.where(np.abs(plain) > values.MAX_NUMBER, np.inf, plain)
    except ValueError:
        spelled = {cell: _with_usual_unit(cell.strip()) for cell in set(cells)}
    cells = [spelled[cell] for cell in cells]
    malformed = {cell for cell in spelled.values() if _is_malformed(cell)}
    # An ambiguous spelling still stops here, as it is the whole column's fault.
    rows = [(line, ["" if cell in malformed else cell]) for (line, _), cell in zip(table.rows, cells, strict=True)]
    column = np.array(number_column(Table(table.path, [name], rows), name), dtype=float)
    column[[cell in malformed for cell in cells]] = np.inf
    # Spans come back as milliseconds, and the page shows seconds.
    is_span = any(_SPAN_END.search(cell) for cell in spelled.values() if cell not in malformed)
    return column / 1000 if is_span and not name.endswith("_ms") else column


def _ungrouped(table: Table, cells: Sequence[str]) -> Sequence[str]:
    """Whether 1.586 or 1,586 is over a thousand may show only in the other columns."""
    marked = (cell for cell in cells if "." in cell or "," in cell)
    if not (first := next(marked, "")) or not all(_EITHER.fullmatch(cell.strip()) for cell in chain([first], marked)):
        return cells
    mark = _grouping_mark(table)
    return [cell.replace(mark, "") for cell in cells] if mark else cells


def _grouping_mark(table: Table) -> str | None:
    shown = set()
    for column in zip_longest(*(cells for _, cells in table.rows[:SAMPLED_ROWS]), fillvalue=""):
        filled = [text for cell in column if (text := cell.strip()).lower() not in MISSING]
        fitting = [mark for mark, spelling in _GROUPED_BY.items() if all(map(spelling.fullmatch, filled))]
        if len(fitting) == 1:
            shown.update(fitting)
    return shown.pop() if len(shown) == 1 else None


def _with_usual_unit(text: str) -> str:
    """Schedulers write 1-02:03:04 and 512M. Two bare parts, as in 0:15, could be anything."""
    if (clock := _CLOCK.fullmatch(text)) and (clock[2] or "." in text):
        return " ".join(part + unit for part, unit in zip(clock.groups(), "dhms", strict=True) if part)
    return f"{text}B" if _BARE_SIZE.fullmatch(text) else text


def _is_malformed(text: str) -> bool:
    for parse in (values.number, values.percent, values.size_bytes, values.span_milliseconds):
        try:
            parse(text)
        except ValueError as error:
            if "ambiguous" in str(error):
                return False
        else:
            return False
    return text.lower() not in MISSING
