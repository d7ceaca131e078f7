"""Cut a Nextflow trace into rows and cells.

Nextflow quotes nothing, so a tag may hold the separator and a script may hold line breaks. Such a
row is cut where its numbers, status and hash then fall into the right columns.
"""

import re
from collections.abc import Iterator, Sequence

from datapilot.errors import InputError
from datapilot.readers.nextflow import fields
from datapilot.tables.delimited import (
    MAX_ROWS,
    Header,
    Row,
    check_row_count,
    is_filler,
    quoted_rows,
    without_blank_tail,
)
from datapilot.tables.source import Source

MAX_PIECES = 5_000
"""Separators in one row."""
MAX_LINES = 20 * MAX_ROWS
"""Where scripts take many lines a row."""
MULTILINE = ("script", "env")
MAY_HOLD_SEPARATOR = (*MULTILINE, "tag", "name", "module", "cpu_model", "workdir", "queue")

_FIGURE = re.compile(r"\s*(?:-|[-+]?\d[\d.,eE+]*\s?(?:%|[KMGTPE]?B|(?:ms|[dhms])(?: [\d.,]+(?:ms|[hms]))*)?)?\s*")
_SHAPES = {
    **dict.fromkeys((*fields.SIZES, *fields.COUNTS, *fields.SPANS, "%cpu", "%mem", "time", "disk"), _FIGURE),
    **dict.fromkeys(("exit", "attempt"), _FIGURE),
    **dict.fromkeys(fields.INSTANTS, re.compile(r"\s*(?:-|\d[\d :.TZ+/-]*)?\s*")),
    "task_id": re.compile(r"\s*\d+\s*"),
    "hash": re.compile(r"\s*(?:-|\w\w/\w+)\s*"),
    "status": re.compile(rf"\s*(?:{'|'.join(fields.STATUSES)})\s*", re.IGNORECASE),
    "process": re.compile(r"\s*[\w:.$-]+\s*"),
    "error_action": re.compile(rf"\s*(?:-|{'|'.join(fields.ACTIONS)})?\s*", re.IGNORECASE),
}
_TELLING = ("task_id", "hash", "status")
"""Fields that a line of a script is unlikely to imitate."""


def _fits(name: str, piece: str) -> bool:
    if name in MULTILINE:
        return True
    shape = _SHAPES.get(name)
    return "\n" not in piece and (shape is None or (len(piece) < 200 and shape.fullmatch(piece) is not None))


def _fit(pieces: Sequence[str], names: Sequence[str], *, prefix: bool = False) -> list[int] | None:
    """Where each column starts among the pieces, or None. With `prefix`, pieces may be left over."""
    # One way of reaching each column is enough. Earlier columns take as few pieces as they can.
    ways: dict[int, list[int]] = {-1: []}
    for position, piece in enumerate(pieces):
        reached: dict[int, list[int]] = {}
        for column, starts in sorted(ways.items(), reverse=True):
            name = names[column] if column >= 0 else ""
            opened = name != "name" or " (" in pieces[starts[-1]] or pieces[starts[-1] + 1].startswith("(")
            if name in MAY_HOLD_SEPARATOR and opened and _fits(name, piece):
                reached[column] = starts
            closed = name != "name" or starts[-1] == position - 1 or pieces[position - 1].endswith(")")
            if closed and column + 1 < len(names) and _fits(names[column + 1], piece):
                reached.setdefault(column + 1, [*starts, position])
        ways = reached
        if not ways or (prefix and len(names) - 1 in ways):
            break
    return ways.get(len(names) - 1)


def _cut(text: str, header: Header) -> list[str]:
    """A row's cells. Their number differs from the header's where no cut makes sense."""
    width, separator = len(header.names), header.separator
    pieces = text.split(separator)
    if len(pieces) <= width or len(pieces) > MAX_PIECES:
        return pieces
    if separator == ",":
        pieces = re.sub(r"(?<=\d),(?=\d(?:%|s| [KMGTP]?B)(?:,|$))", ".", text).split(separator)
    if (starts := _fit(pieces, header.names)) is None:
        return without_blank_tail(pieces, width)
    return [separator.join(pieces[start:end]) for start, end in zip(starts, [*starts[1:], None], strict=True)]


def _multiline_records(lines: list[str], header: Header) -> Iterator[tuple[int, str]]:
    """Join the lines of each row, where a script or an environment spans several."""
    names, separator = header.names, header.separator
    lead = names[: min(names.index(name) for name in MULTILINE if name in names)]
    recognisable = any(name in _TELLING for name in lead)
    first, separators = 0, 0
    for index, line in enumerate(lines):
        if index > first:
            if recognisable:
                begins_row = _fit(line.split(separator, MAX_PIECES), lead, prefix=True) is not None
            else:
                begins_row = separators >= len(names) - 1 and (names[-1] not in MULTILINE or separator in line)
            # A last line that is too short to recognise would otherwise spoil the whole row above it.
            is_tail = index == len(lines) - 1 and separators >= len(names) - 1 and names[-1] not in MULTILINE
            if begins_row or is_tail:
                yield first, "\n".join(lines[first:index]).rstrip("\n")
                first, separators = index, 0
        separators += line.count(separator)
    yield first, "\n".join(lines[first:]).rstrip("\n")


def _native_rows(source: Source, header: Header) -> list[Row]:
    lines = source.text[header.end :].split("\n")
    multiline = is_multiline(header)
    rows: list[Row] = []
    for index, text in _multiline_records(lines, header) if multiline else enumerate(lines):
        if not is_filler(cells := _cut(text, header), header):
            rows.append((header.line + 1 + index, cells))
    if rows:
        check_row_count(source, len(rows), rows[-1][0])
    return rows


def is_multiline(header: Header) -> bool:
    return any(name in header.names for name in MULTILINE)


def split_rows(source: Source, header: Header) -> list[Row]:
    """Every row, whether Nextflow wrote the file or a spreadsheet saved it again with quotation marks."""
    limit = MAX_LINES if is_multiline(header) else MAX_ROWS
    if source.text.count("\n", header.end) > limit:
        raise source.error(f"has more than the limit of {limit:,} lines; split it", header.line + limit + 1)
    width = len(header.names)
    quote = re.compile(rf'(?:\n|{re.escape(header.separator)} ?)"')
    if '"' in source.text and quote.search(source.text, header.end - 1):
        try:
            rows = [(line, without_blank_tail(cells, width)) for line, cells in quoted_rows(source, header)]
        except InputError:
            pass
        else:
            if all(len(cells) == width for _, cells in rows[: -1 if len(rows) > 1 else None]):
                return rows
    return _native_rows(source, header)
