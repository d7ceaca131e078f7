"""Results go to stdout, and everything else to stderr."""

import csv
import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import click
from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from datapilot.measures import Unit
from datapilot.units import MISSING, readable

Row = Mapping[str, Any]
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


class Column(NamedTuple):
    """How a value looks in a table for people. The other formats have every value, unrounded."""

    key: str
    title: str
    unit: Unit | None = None


def say(text: str) -> None:
    click.echo(text, err=True)


def progress_bar() -> Progress:
    """Drawn on a terminal only, and gone when done."""
    console = Console(stderr=True)
    return Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)


def print_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2, ensure_ascii=False))


def spreadsheet_cell(value: object) -> object:
    """Keep text from being run as a formula. A leading apostrophe is doubled, so it can be undone."""
    if isinstance(value, bool):
        return str(value).lower()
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


def _shown(value: Any, unit: Unit | None) -> Text:
    if isinstance(value, bool):
        return Text("yes" if value else "no")
    return Text(MISSING if value is None else readable(value, unit) if unit else str(value))


def print_table(rows: Iterable[Row], columns: Sequence[Column]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in columns:
        table.add_column(Text(column.title), justify="right" if column.unit else "left", no_wrap=True)
    for row in rows:
        table.add_row(*(_shown(row.get(column.key), column.unit) for column in columns))
    # A figure cut to fit the terminal would be a wrong figure.
    console = Console(width=100_000)
    with console.capture() as drawn:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in drawn.get().splitlines()))
