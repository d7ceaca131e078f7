"""Insert and read many rows, and encode the documents that go with them, at the least cost."""

import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from datapilot.identity.outcome import columns_if_alike

ROWS_PER_STATEMENT = (256, 64, 16, 4, 1)
"""SQLite opens each index once for a statement. A few sizes, unlike many, stay prepared."""

Columns = Mapping[str, Sequence[Any]]


def insert(db: sqlite3.Connection, table: str, columns: Columns, on_conflict: str = "") -> None:
    """A column that is all None or all False is left to its default, since Python is slow to bind those."""
    given = {name: values for name, values in columns.items() if not _is_unset(values)}
    rows, width = min(map(len, columns.values()), default=0), len(given)
    cells: list[Any] = [None] * (rows * width)
    for place, values in enumerate(given.values()):
        cells[place::width] = values
    done = 0
    for size in ROWS_PER_STATEMENT:
        if firsts := range(done, rows - size + 1, size):
            listed = ", ".join([f"({', '.join('?' * width)})"] * size)
            statement = f"INSERT INTO {table} ({', '.join(given)}) VALUES {listed} {on_conflict}"
            db.executemany(statement, (cells[first * width : (first + size) * width] for first in firsts))
            done += len(firsts) * size


def _is_unset(values: Sequence[Any]) -> bool:
    return not values or ((values[0] is None or values[0] is False) and values.count(values[0]) == len(values))


def tuples(db: sqlite3.Connection, query: str, *parameters: object) -> sqlite3.Cursor:
    """Plain tuples, which are quicker to make than rows."""
    cursor = db.cursor()
    cursor.row_factory = None
    return cursor.execute(query, parameters)


def by_column(rows: Sequence[Mapping[str, Any]]) -> Columns:
    """With None where a row lacks a key."""
    return columns_if_alike(rows) or {name: [row.get(name) for row in rows] for name in sorted(set().union(*rows))}


def document(value: object) -> str:
    """JSON, for values that have been checked. It refuses a lone surrogate, and writes NaN as null."""
    return msgspec.json.encode(value).decode()
