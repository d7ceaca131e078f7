"""Tables in which a few rows may be malformed. Such a row is dropped, and does not stop the others."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from datapilot.analysis.clustering.spanning_tree import Floats
from datapilot.errors import InputError
from datapilot.readers import values
from datapilot.readers.any_table import count_words, number_column, read_any_table
from datapilot.readers.source import Source
from datapilot.readers.table import MISSING, Table, find_header, quoted_rows, without_blank_tail

MOST_OVERLONG_SHARE = 0.1
"""With more rows that are longer than the header, the fault is the file's."""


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
    cells = table.cells(name)
    try:
        # Most columns are plain, and this is ten times as fast.
        plain = np.array([cell or "nan" for cell in cells], dtype=float)
        return np.where(np.abs(plain) > values.MAX_NUMBER, np.inf, plain)
    except ValueError:
        malformed = {cell for cell in set(cells) if _is_malformed(cell.strip())}
    # An ambiguous spelling still stops here, as it is the whole column's fault.
    rows = [(line, ["" if cell in malformed else cell]) for (line, _), cell in zip(table.rows, cells, strict=True)]
    column = np.array(number_column(Table(table.path, [name], rows), name), dtype=float)
    column[[cell in malformed for cell in cells]] = np.inf
    return column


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
