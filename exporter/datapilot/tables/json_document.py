"""JSON files, with errors that name the file and line."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from datapilot.errors import excerpt
from datapilot.tables.cells import cell_of
from datapilot.tables.delimited import MAX_COLUMNS, Row, Table, check_padding, check_row_count, column_name
from datapilot.tables.source import Source

_JSON_GAP = re.compile(r"\s*([\[,\]]?)\s*")


def parse(source: Source, text: str, first_line: int = 1) -> Any:
    """`text` is the whole file, or the part of it that begins on `first_line`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise source.error(f"is not valid JSON ({error.msg})", first_line + error.lineno - 1) from None
    except (RecursionError, ValueError):
        raise source.error("is nested too deeply, or holds a number that is too long", first_line) from None


def listed(value: object) -> list[Any]:
    """In JSON-LD and PROV-JSON, a lone value stands for a list of one."""
    return value if isinstance(value, list) else [] if value is None else [value]


def as_cell(value: object) -> str:
    """A value as a table would hold it, so that both forms of a format share their parsers."""
    if isinstance(value, float):
        return f"{value:.9f}"
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def objects_in(text: str) -> Iterator[tuple[int, Mapping[str, object]]]:
    """The objects of a JSON list, each with its first line, which `json.loads` would not tell."""
    decoder = json.JSONDecoder()
    position, line, counted_to = 0, 1, 0
    while (gap := _JSON_GAP.match(text, position)) and gap[1] == ("," if position else "["):
        line += text.count("\n", counted_to, gap.end())
        counted_to = gap.end()
        try:
            row, position = decoder.raw_decode(text, gap.end())
        except RecursionError:
            raise json.JSONDecodeError("Nested too deeply", text, gap.end()) from None
        if not isinstance(row, dict):
            raise json.JSONDecodeError(f"Expecting an object, not {excerpt(row)}", text, gap.end())
        yield line, row
    if text[position:].strip() != "]":
        raise json.JSONDecodeError("Expecting a comma, or the list's end", text, position)


def json_table(source: Source) -> Table:
    places: dict[str, int] = {}
    found: list[Row] = []
    try:
        for line, row in objects_in(source.text):
            check_row_count(source, len(found) + 1, line)
            for key in [key for key in row if key not in places]:
                places[key] = len(places)
            if len(places) > MAX_COLUMNS:
                raise source.error(f"has more than the limit of {MAX_COLUMNS:,} columns", line)
            check_padding(source, len(found) + 1, len(places), line)
            found.append((line, [cell_of(row.get(key)) for key in places]))
    except json.JSONDecodeError as error:
        raise source.error(f"is not a valid JSON list of rows ({error.msg})", error.lineno) from None
    except ValueError:
        raise source.error("holds a number that is too long") from None
    names = [column_name(key) for key in places]
    if twice := [name for name in names if names.count(name) > 1]:
        raise source.error(f"the column {twice[0]} is spelled in two ways")
    for _, cells in found:
        cells.extend([""] * (len(names) - len(cells)))
    return Table(source.path, names, found)
