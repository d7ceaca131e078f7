"""A table whose columns are not known beforehand: which of them hold numbers is found by reading them."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from datapilot.errors import InputError
from datapilot.model.measures import BY_COLUMN
from datapilot.readers.table.cells import figure
from datapilot.readers.table.exported import json_table
from datapilot.tables import values
from datapilot.tables.delimited import MISSING, Header, Table, check_header, find_header, quoted_rows, read_table
from datapilot.tables.source import Source

SAMPLED_LINES = 200
SEPARATORS = ("\t", ";", "|", ",")
"""The comma comes last, as a table with another separator may hold decimal commas on every line."""

_log = logging.getLogger(__name__)
_DECIMAL_COMMA = re.compile(r"[+-]?(?:\d+,(?:\d{1,2}|\d{4,})|(?:0|\d{4,}),\d+|\d{1,3}(?:\.\d{3})+,\d+)")
_GROUPING_COMMA = re.compile(r"[+-]?\d{1,3}(?:(?:,\d{3}){2,}|(?:,\d{3})+\.\d+)")
_GROUPING_POINT = re.compile(r"[+-]?\d{1,3}(?:\.\d{3}){2,}")
_CLOCK = re.compile(r"(?:(\d{1,6})(?:-| days?, ))?(?:(\d{1,9}):)?(\d{1,9}):([0-5]\d(?:\.\d{1,9})?)", re.ASCII)
_STARTS_AS_NUMBER = re.compile(r"\s*[+\-\u2212]?[.,]?\d")


class Numbers(NamedTuple):
    """A table's columns of numbers, in its own order, with None for a missing value."""

    columns: dict[str, list[float | None]]
    left_out: list[str]
    """For the user: why a column that holds mostly numbers could not be read."""


def read_any_table(path: Path, *, named: Collection[str] = ()) -> Table:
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
        table = _under_header(source, named)
    except InputError:
        if (numbered := _with_row_numbers(source)) is None:
            raise
        table = numbered
        _log.warning("%s has one more cell in every row than in its header, read as the row's number", path)
    if _ends_with_totals(table):
        _log.warning("%s, line %d holds totals, and was left out", path, table.rows[-1][0])
        return Table(table.path, table.names, table.rows[:-1])
    return table


def _under_header(source: Source, named: Collection[str]) -> Table:
    header = _header(source, named)
    if header is None:
        raise source.error("needs a header that names its columns, above rows of CSV or TSV", 1)
    check_header(source, header, [name for name in dict.fromkeys(header.names) if name])
    table = read_table(source, header)
    if not table.rows:
        raise source.error("has a header but no rows", header.line)
    return table


def count_words(names: list[str]) -> int:
    return sum(any(map(str.isalpha, name)) for name in names)


def _with_row_numbers(source: Source) -> Table | None:
    """R and pandas can write row numbers with no cell above them."""
    header = find_header(source.text, count_words)
    if header is None or len(header.separator) > 1 or len(set(header.names)) < len(header.names):
        return None
    check_header(source, header, ())
    rows = list(quoted_rows(source, header))
    is_numbered = all(len(cells) == len(header.names) + 1 and cells[0].isdecimal() for _, cells in rows)
    if not (rows and is_numbered and rows[0][1][0] in ("0", "1")):
        return None
    return Table(source.path, ["", *header.names], rows)


def _ends_with_totals(table: Table) -> bool:
    """A step may be called sum or mean, but then its row is as full as the one above."""
    if len(table.rows) < 2:
        return False
    above, last = ([cell.strip().lower() for cell in cells if cell.strip()] for _, cells in table.rows[-2:])
    word = last[0].rstrip(":")
    return word in ("total", "totals", "grand total") or (word in ("sum", "mean", "average") and len(last) < len(above))


def numbers_in(table: Table, *, skip: Collection[str] = ()) -> Numbers:
    """Columns of text, of nothing, and without a name are passed over."""
    found = Numbers({}, [])
    for name in table.names:
        if not name or name in skip:
            continue
        cells = _distinct_values(table, name)
        if not cells or 2 * sum(1 for cell in cells if _STARTS_AS_NUMBER.match(cell)) < len(cells):
            continue
        try:
            found.columns[name] = number_column(table, name)
        except InputError as error:
            # Dates and hashes start with a digit too.
            if 2 * sum(map(_is_number, cells[:SAMPLED_LINES])) >= len(cells[:SAMPLED_LINES]):
                found.left_out.append(str(error))
    return found


def number_column(table: Table, name: str) -> list[float | None]:
    """One column, or InputError. Percentages, sizes (as bytes) and spans (as milliseconds) are numbers too."""
    try:
        return table.column(name, _parser_for(_distinct_values(table, name)))
    except InputError:
        # A bare number beside "2m 5s" could be in any unit, unless the column is one of Datapilot's.
        with_units = (values.percent, values.size_bytes, values.span_milliseconds, _slurm_bytes)
        parsers: list[Callable[[str], float]] = [*(partial(_needing_unit, p) for p in with_units), _clock_milliseconds]
        for parse in parsers + ([figure(BY_COLUMN[name], None)] if name in BY_COLUMN else []):
            try:
                return table.column(name, parse)
            except InputError:
                continue
        raise


def _slurm_bytes(text: str) -> float:
    return values.size_bytes(f"{text}B" if text[-1] in "KMGTP" else text)


def _clock_milliseconds(text: str) -> float:
    """A span as sacct, Snakemake and `time` write it: [days-][hours:]minutes:seconds."""
    if not (found := _CLOCK.fullmatch(text)):
        raise ValueError("is not a span such as 1:30:00")
    days, hours, minutes, seconds = (float(part or 0) for part in found.groups())
    return (((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000


def _needing_unit(parse: Callable[[str], float], text: str) -> float:
    if text[-1].isdigit() and text != "0":
        raise ValueError("has no unit")
    return parse(text)


def _parser_for(cells: Sequence[str]) -> Callable[[str], float]:
    """1,234 alone is ambiguous, but its neighbours may show what the mark means."""
    if any(map(_DECIMAL_COMMA.fullmatch, cells)) or any(map(_GROUPING_POINT.fullmatch, cells)):
        return partial(_number_with, ".", ",")
    if any(map(_GROUPING_COMMA.fullmatch, cells)):
        return partial(_number_with, ",", ".")
    return values.number


def _number_with(grouping: str, decimal: str, text: str) -> float:
    if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+(?:[{decimal}]\d+)?", text):
        text = text.replace(grouping, "")
    return values.number(text.replace(decimal, "."))


def _distinct_values(table: Table, name: str) -> list[str]:
    return [text for cell in dict.fromkeys(table.cells(name)) if (text := cell.strip()).lower() not in MISSING]


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+\-\u2212]?[\d.,' \u00a0\u202f]*\d(?:[eE][+-]?\d+)?", text))


def _header(source: Source, named: Collection[str]) -> Header | None:
    """The first line that is about as wide as the rows and holds mostly words. Titles are narrower."""
    width = _usual_width(source.text[: 2**20].split("\n", SAMPLED_LINES)[:SAMPLED_LINES])

    def is_split(names: list[str]) -> bool:
        # "a, b" also splits at its spaces, which leaves the commas behind.
        return not any(name.startswith(SEPARATORS) or name.endswith(SEPARATORS) for name in names)

    def words(names: list[str]) -> int:
        count = sum(1 for name in names if name and not _is_number(name))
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
