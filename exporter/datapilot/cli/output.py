"""Results go to stdout, and everything else to stderr."""

import csv
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import click
from rich.cells import cell_len

from datapilot.model.measures import Unit
from datapilot.model.units import MISSING, readable

Row = Mapping[str, Any]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


class Column(NamedTuple):
    """How a value looks in a table for people. The other formats have every value, unrounded."""

    key: str
    title: str
    unit: Unit | None = None


def say(text: str) -> None:
    click.echo(text, err=True)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, ensure_ascii=False))


def spreadsheet_cell(value: object) -> object:
    """Keep text from being run as a formula. A leading apostrophe is doubled, so it can be undone."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value


def print_rows(rows: Iterable[Row], keys: Sequence[str], columns: Sequence[Column], table_format: str) -> None:
    if table_format == "json":
        print_json([{key: row.get(key) for key in keys} for row in rows])
    elif table_format == "table":
        print_table(rows, columns)
    else:
        writer = csv.writer(sys.stdout, delimiter="," if table_format == "csv" else "\t", lineterminator="\n")
        writer.writerow(keys)
        writer.writerows([spreadsheet_cell(row.get(key)) for key in keys] for row in rows)


def _shown(value: Any, unit: Unit | None) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return MISSING if value is None else readable(value, unit) if unit else str(value)


def print_table(rows: Iterable[Row], columns: Sequence[Column]) -> None:
    """Never cut to fit the terminal, as that makes a wrong figure. Rich's own tables take minutes for a large run."""
    lines = [[column.title for column in columns]]
    lines += ([_shown(row.get(column.key), column.unit) for column in columns] for row in rows)
    widths = [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]

    def padded(cell: str, width: int, column: Column) -> str:
        gap = " " * (width - cell_len(cell))
        return gap + cell if column.unit else cell + gap

    head, *body = ("  ".join(map(padded, cells, widths, columns)).rstrip() for cells in lines)
    click.echo("\n".join([head, "\N{BOX DRAWINGS LIGHT HORIZONTAL}" * (sum(widths) + 2 * len(widths) - 2), *body]))
