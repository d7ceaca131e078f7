"""The run and job tables that `datapilot export` writes, and job tables that people type."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

from datapilot.errors import excerpt
from datapilot.model.records import Launch
from datapilot.readers.table import rows
from datapilot.readers.table.cells import cell_of
from datapilot.tables.delimited import (
    MAX_COLUMNS,
    Row,
    Table,
    check_header,
    check_row_count,
    column_name,
    find_header,
    read_table,
)
from datapilot.tables.source import ReadOptions, Source

FORMAT = "Datapilot table"
_JSON_START = re.compile(r"\s*\[\s*\{")
_JSON_KEY = re.compile(r'"([\w -]{1,60})"\s*:')
_JSON_GAP = re.compile(r"\s*([\[,\]]?)\s*")


def _known_columns(names: Sequence[str]) -> int:
    given = set(names) - {""}
    has_figures = not given.isdisjoint(rows.FIGURES)
    if rows.is_job_table(names):
        known = given & rows.JOB_TABLE
        # Many tables have a step and a status. Ours has figures too, or nothing else.
        is_ours = has_figures or ("step" in known and (known == given or len(known) > 3))
    else:
        known = given & rows.RUN_TABLE
        is_ours = "run" in known and has_figures and len(known) * 2 > len(given)
    return len(known) if is_ours else 0


def recognises(source: Source) -> bool:
    if _JSON_START.match(source.head):
        try:
            _, first = next(_objects(source.head))
        except ValueError:
            # The first row is longer than the head, or broken. Ours start with their plain columns.
            first = dict.fromkeys(_JSON_KEY.findall(source.head.partition("{")[2].partition("{")[0]))
        return bool(_known_columns([column_name(key) for key in first]))
    return find_header(source.head, _known_columns) is not None


def read(source: Source, options: ReadOptions) -> list[Launch]:
    if _JSON_START.match(source.head):
        table = json_table(source)
    else:
        header = find_header(source.text, _known_columns)
        if header is None:
            raise source.error("has no header of a run or job table", 1)
        check_header(source, header, sorted(rows.JOB_TABLE | rows.RUN_TABLE))
        table = read_table(source, header)
    return rows.launches_from(table, source, options, FORMAT)


def _objects(text: str) -> Iterator[tuple[int, Mapping[str, object]]]:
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
        for line, row in _objects(source.text):
            check_row_count(source, len(found) + 1, line)
            for key in [key for key in row if key not in places]:
                places[key] = len(places)
            if len(places) > MAX_COLUMNS:
                raise source.error(f"has more than the limit of {MAX_COLUMNS:,} columns", line)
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
