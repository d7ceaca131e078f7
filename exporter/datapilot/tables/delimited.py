"""Delimited tables as people and spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, reduce
from itertools import compress, repeat, zip_longest
from operator import iadd, is_, itemgetter
from typing import Any, NamedTuple, TypeVar

from datapilot.errors import InputError, excerpt
from datapilot.tables.source import Source

MAX_ROWS = 1_000_000
MAX_COLUMNS = 1_000
MAX_LEFT_OUT_CELLS = 5_000_000
MAX_LINES_ABOVE_HEADER = 50
MAX_CELL_LENGTH = 2**20
COMMON_SEPARATORS = ("\t", ",", ";", "|")
MISSING = frozenset(("", "-", "na", "n/a", "#n/a", "nan", "null", "none"))
_LONGEST_HEADER = 100 * MAX_COLUMNS
_LONGEST_MISSING = max(map(len, MISSING))
TOTAL = re.compile(r"(?:grand |sub)?(?:totals?|sum|average|mean):?", re.IGNORECASE)
_UNIT = re.compile(r"%|-|[kmgt]?i?b|bytes|m?s|sec(?:ond)?s?|min|h|h:m:s|cores|count", re.IGNORECASE)

Value = TypeVar("Value")
Row = tuple[int, list[str]]
"""A row's first line number, and its cells."""

csv.field_size_limit(MAX_CELL_LENGTH)


class Header(NamedTuple):
    """Column names in lower case, with underscores for spaces."""

    names: list[str]
    separator: str
    line: int
    end: int
    """Where the rows begin in the text."""


class Table:
    """Rows of text cells, each as long as the header."""

    def __init__(self, path: object, names: Sequence[str], rows: Sequence[Row], overlong: Collection[int] = ()) -> None:
        self.path, self.names, self.rows = path, names, rows
        self.overlong = overlong
        """The lines that had more cells than the header, and stand here as blank rows."""

    @cached_property
    def _columns(self) -> dict[str, Sequence[str]]:
        cells: list[str] = reduce(iadd, map(itemgetter(1), self.rows), [])
        assert len(cells) == len(self.rows) * len(self.names)
        return {name: cells[place :: len(self.names)] for place, name in enumerate(self.names)}

    def cells(self, name: str) -> Sequence[str]:
        """One column, which is blank where the table lacks it."""
        return self._columns.get(name) or [""] * len(self.rows)

    def distinct(self, name: str, rows: int | None = None) -> list[str]:
        """A column's different values, stripped and not missing, in all rows or the first so many."""
        return [
            text for cell in dict.fromkeys(self.cells(name)[:rows]) if (text := cell.strip()).lower() not in MISSING
        ]

    def without_added_rows(self) -> tuple["Table", list[str]]:
        """Less the rows that a spreadsheet's user adds, of units below the header and of totals at the end."""
        rows, notes = self.rows, []
        if len(rows) > 1 and self._ends_with_totals():
            rows, notes = rows[:-1], [f"Line {rows[-1][0]} holds totals, and was left out."]
        filled = [text for cell in rows[0][1] if (text := cell.strip(" ()[]"))] if len(rows) > 1 else []
        if filled and all(map(_UNIT.fullmatch, filled)) and (len(filled) > 1 or not rows[0][1][0]):
            rows, notes = rows[1:], [f"Line {rows[0][0]} holds units, and was left out.", *notes]
        return (Table(self.path, self.names, rows, self.overlong) if notes else self), notes

    def _ends_with_totals(self) -> bool:
        above, last = ([cell.strip() for cell in cells] for _, cells in self.rows[-2:])
        if not TOTAL.fullmatch(word := next(filter(None, last), "")):
            return False
        # A step may well be called sum. Then its row has text wherever the one above has.
        lacks_text = any(not mine and re.search(r"[^\d.,-]", theirs) for mine, theirs in zip(last, above, strict=True))
        return "total" in word.lower() or lacks_text

    def column(self, name: str, parse: Callable[[str], Value]) -> list[Value | None]:
        """Parse one column. `parse` gets stripped cells that are not missing, and raises ValueError."""
        if name not in self.names:
            return [None] * len(self.rows)
        cells = self.cells(name)
        parsed: dict[str, Value | None] = {}
        # Most columns repeat a few values, so each is parsed once.
        for cell in dict.fromkeys(cells):
            text = cell.strip()
            try:
                parsed[cell] = None if len(text) <= _LONGEST_MISSING and text.lower() in MISSING else parse(text)
            except ValueError as error:
                line = self.rows[cells.index(cell)][0]
                raise InputError(self.path, f"{name} {excerpt(text)} {error}", line) from None
        return list(map(parsed.__getitem__, cells))

    def where(self, is_kept: Iterable[bool]) -> "Table":
        return Table(self.path, self.names, list(compress(self.rows, is_kept)))

    def records(self, parsers: Mapping[str, Callable[[str], Any]], texts: Iterable[str] = ()) -> list[dict[str, Any]]:
        """Each row's values, without those that are missing. `texts` are only stripped, as a step may be called NA."""
        columns = {name: self.column(name, parse) for name, parse in parsers.items() if name in self.names}
        columns |= {name: list(map(str.strip, self.cells(name))) for name in texts if name in self.names}
        return records_of(columns, len(self.rows))


def records_of(columns: Mapping[str, Sequence[Any]], count: int) -> list[dict[str, Any]]:
    """So many rows, each without its values that are None."""
    rows = zip(*columns.values(), strict=True) if columns else repeat((), count)
    records = list(map(dict, map(zip, repeat(list(columns)), rows)))
    # Gaps are rare, so taking them out afterwards is quicker than testing every cell.
    for name, column in columns.items():
        if None in column:
            for record in compress(records, map(is_, column, repeat(None))):
                del record[name]
    return records


def column_name(cell: str) -> str:
    return "_".join(cell.strip().strip("\"'\ufeff").lower().replace("-", " ").split())


def find_header(text: str, known_columns: Callable[[list[str]], int]) -> Header | None:
    """Find the header below any title rows. `known_columns` scores names; 0 means not a header."""
    for number, line, end in _possible_headers(text[: (MAX_LINES_ABOVE_HEADER + 1) * _LONGEST_HEADER]):
        separator, names = max(_readings_of(line), key=lambda reading: known_columns(reading[1]))
        if known_columns(names):
            return Header(list(names), separator, number, end)
    return None


@lru_cache(maxsize=1)
def _possible_headers(top: str) -> list[tuple[int, str, int]]:
    """Each line's number, text and end. Every reader looks at every file, so rows of figures are passed over once."""
    found, end = [], 0
    for number, line in enumerate(top.split("\n", MAX_LINES_ABOVE_HEADER + 1)[: MAX_LINES_ABOVE_HEADER + 1], 1):
        end = min(end + len(line) + 1, len(top))
        if number == 1 or not _is_mostly_figures(line[:_LONGEST_HEADER]):
            found.append((number, line[:_LONGEST_HEADER], end))
    return found


def _is_mostly_figures(line: str) -> bool:
    encoded = line.encode(errors="replace")
    return 2 * len(encoded.translate(None, b"0123456789.\t,;")) < len(encoded.strip(b"\t,; "))


@lru_cache(maxsize=MAX_LINES_ABOVE_HEADER + 1)
def _readings_of(line: str) -> list[tuple[str, list[str]]]:
    """The line as column names, by each separator that it could have."""
    separators = dict.fromkeys(_separators_in(line))
    return [(separator, [column_name(cell) for cell in _split_header(line, separator)]) for separator in separators]


def _separators_in(line: str) -> list[str]:
    # Nextflow's trace.sep can be any text.
    unusual = re.search(r"[^\w%\"'\t,;]+", line)
    return [*(s for s in COMMON_SEPARATORS if s in line), *([unusual.group()] if unusual else []), ","]


def _split_header(line: str, separator: str) -> list[str]:
    if len(separator) == 1 and '"' in line:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " "))
    return line.split(separator)


def checked_header(source: Source, known_columns: Callable[[list[str]], int], read: Iterable[str]) -> Header:
    """The header of a file that a reader has recognised by it."""
    if (header := find_header(source.text, known_columns)) is None:
        raise source.error("has no header above its rows", 1)
    check_header(source, header, read)
    return header


def check_header(source: Source, header: Header, read: Iterable[str]) -> None:
    if len(header.names) > MAX_COLUMNS:
        raise source.error(f"has more than the limit of {MAX_COLUMNS:,} columns", header.line)
    for name in read:
        if header.names.count(name) > 1:
            raise source.error(f"the column {name} appears twice", header.line)


def check_row_count(source: Source, count: int, line: int) -> None:
    if count > MAX_ROWS:
        raise source.error(f"has more than the limit of {MAX_ROWS:,} rows; split it", line)


def check_padding(source: Source, rows: int, width: int, line: int) -> None:
    """Short rows are filled up with blank cells, by which a small file could take gigabytes."""
    if rows * width > len(source.text) + MAX_LEFT_OUT_CELLS:
        raise source.error(f"its rows leave out more than the limit of {MAX_LEFT_OUT_CELLS:,} cells", line)


def is_filler(cells: list[str], header: Header) -> bool:
    """A blank row, a comment, the end of a pasted code block, or the header again."""
    first = cells[0].strip() if cells else ""
    if not first:
        return not any(cell.strip() for cell in cells)
    if first.startswith(("#", "```")) and not any(cell.strip() for cell in cells[1:]):
        return True
    return not first[0].isdigit() and all(
        column_name(cell) == name for cell, name in zip_longest(cells, header.names, fillvalue="")
    )


def quoted_rows(source: Source, header: Header) -> Iterator[Row]:
    """Rows by the rules of CSV, of any length."""
    if len(header.separator) > 1:
        raise source.error(f"has the separator {excerpt(header.separator)}; use one character", header.line)
    reader = csv.reader(
        io.StringIO(source.text[header.end :]),
        delimiter=header.separator,
        skipinitialspace=header.separator != " ",
        strict=True,
    )
    line, count = header.line + 1, 0
    try:
        for cells in reader:
            if not is_filler(cells, header):
                check_row_count(source, count := count + 1, line)
                check_padding(source, count, len(header.names), line)
                yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:
        raise source.error(f"has a quotation mark that is misplaced or never closed ({error})", line) from None


def without_blank_tail(cells: list[str], width: int) -> list[str]:
    """Spreadsheets pad rows with empty cells."""
    return cells[:width] if len(cells) > width and not "".join(cells[width:]).strip() else cells


def read_table(source: Source, header: Header, overlong_share: float = 0) -> Table:
    """Read a CSV-style table. Rows may leave out blank cells at their end, and `overlong_share` of them be too long."""
    width, rows, overlong = len(header.names), [], {}
    for line, given in quoted_rows(source, header):
        if len(cells := without_blank_tail(given, width)) > width:
            overlong[line], cells = len(cells), []
        rows.append((line, cells + [""] * (width - len(cells))))
    if len(overlong) > overlong_share * len(rows):
        line, length = next(iter(overlong.items()))
        advice = f"put a value that holds {header.separator!r} in quotation marks"
        raise source.error(f"has {length} cells, but the header has {width}; {advice}", line)
    return Table(source.path, header.names, rows, overlong.keys())
