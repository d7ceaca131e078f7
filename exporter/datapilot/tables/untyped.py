"""A table whose columns are not known beforehand: which of them hold numbers is found by reading them."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from datapilot.errors import InputError
from datapilot.tables.delimited import Header, Table, check_header, find_header, quoted_rows, read_table
from datapilot.tables.figures import parser_for
from datapilot.tables.json_document import json_table
from datapilot.tables.source import Source

SAMPLED_LINES = 200
SEPARATORS = ("\t", ";", "|", ",")
"""The comma comes last, as a table with another separator may hold decimal commas on every line."""

_log = logging.getLogger(__name__)
_NUMBER = re.compile(r"[+\-\u2212]?[\d.,' \u00a0\u202f]*\d(?:[eE][+-]?\d+)?")
_AMOUNT = re.compile(rf"\W{{0,2}}{_NUMBER.pattern}\D{{0,12}}")


class Numbers(NamedTuple):
    """A table's columns of numbers, in its own order, with None for a missing value."""

    columns: dict[str, list[float | None]]
    notes: list[str]
    """For the user: the columns that were left out."""


def read_any_table(path: Path, *, named: Collection[str] = (), overlong_share: float = 0) -> Table:
    """Read a delimited table or a JSON list of rows. A line with a `named` column is preferred as the header."""
    source = Source(path)
    source.refuse_other_containers()
    if not source.text.strip():
        raise source.error("is empty")
    if re.match(r'\s*\[\s*\{\s*"', source.head):
        return json_table(source)
    if re.match(r'\s*(?:\{\s*"|\[\s*\])', source.head):
        raise source.error("is JSON, but holds no list of rows; give the table as such a list, CSV or TSV")
    try:
        table = _under_header(source, named, overlong_share)
    except InputError:
        if (numbered := _with_row_numbers(source)) is None:
            raise
        table = numbered
        _log.warning("%s has one more cell in every row than in its header, read as the row's number", path)
    table, notes = table.without_added_rows()
    for note in notes:
        _log.warning("%s: %s", path, note)
    return table


def _under_header(source: Source, named: Collection[str], overlong_share: float) -> Table:
    header = _header(source, named)
    if header is None:
        raise source.error("needs a header that names its columns, above rows of CSV or TSV", 1)
    check_header(source, header, [name for name in dict.fromkeys(header.names) if name])
    table = read_table(source, header, overlong_share)
    if not table.rows:
        raise source.error("has a header but no rows", header.line)
    return table


def _with_row_numbers(source: Source) -> Table | None:
    """R and pandas can write row numbers with no cell above them."""
    header = find_header(source.text, lambda names: sum(any(map(str.isalpha, name)) for name in names))
    if header is None or len(header.separator) > 1 or len(set(header.names)) < len(header.names):
        return None
    check_header(source, header, ())
    rows = list(quoted_rows(source, header))
    is_numbered = all(len(cells) == len(header.names) + 1 and cells[0].isdecimal() for _, cells in rows)
    if not (rows and is_numbered and rows[0][1][0] in ("0", "1")):
        return None
    return Table(source.path, ["", *header.names], rows)


def number_column(table: Table, name: str) -> list[float | None]:
    """One column, or InputError."""
    return table.column(name, parser_for(table, name))


def numbers_in(table: Table, *, skip: Collection[str] = ()) -> Numbers:
    """Columns of nothing, and without a name, are passed over."""
    found, texts = Numbers({}, []), []
    for name in table.names:
        if not name or name in skip or not (cells := table.distinct(name)[:SAMPLED_LINES]):
            continue
        try:
            found.columns[name] = number_column(table, name)
        except InputError as error:
            if 2 * sum(1 for cell in cells if _AMOUNT.fullmatch(cell[:100])) >= len(cells):
                found.notes.append(f"Left out a column: {error}.")
            else:
                texts.append(name)
    if texts:
        found.notes.append(f"Left out, as they do not hold numbers: {', '.join(texts)}.")
    return found


def _header(source: Source, named: Collection[str]) -> Header | None:
    """The first line that is about as wide as the rows and holds mostly words. Titles are narrower."""
    width = _usual_width(source.text[: 2**20].split("\n", SAMPLED_LINES)[:SAMPLED_LINES])

    def is_split(names: list[str]) -> bool:
        # "a, b" also splits at its spaces, which leaves the commas behind.
        return not any(name.startswith(SEPARATORS) or name.endswith(SEPARATORS) for name in names)

    def words(names: list[str]) -> int:
        count = sum(1 for name in names if name and not _NUMBER.fullmatch(name))
        return count if 2 * count > width and len(names) >= width and is_split(names) else 0

    def with_named(names: list[str]) -> int:
        return len(names) if any(name in named for name in names) and 2 * len(names) > width and is_split(names) else 0

    return find_header(source.text, with_named) or find_header(source.text, words)


def _usual_width(lines: Sequence[str]) -> int:
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    for separator in SEPARATORS:
        if 2 * sum(separator in line for line in lines) > len(lines):
            rows = (next(csv.reader([line], delimiter=separator)) for line in lines)
            return Counter(map(_filled_width, rows)).most_common(1)[0][0]
    return 1


def _filled_width(cells: Sequence[str]) -> int:
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=1)
