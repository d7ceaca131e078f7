"""Insert many rows, and encode the documents that go with them, at the least cost."""

import sqlite3
from collections.abc import Mapping, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any

import msgspec

ROWS_PER_STATEMENT = (256, 64, 16, 4, 1)
"""SQLite opens each index once for a statement. A few sizes, unlike many, stay prepared."""

Columns = Mapping[str, Sequence[Any]]


def insert(db: sqlite3.Connection, table: str, columns: Columns, on_conflict: str = "") -> None:
    """A column that is all None or all False is left to its default, since Python is slow to bind those."""
    given = {name: values for name, values in columns.items() if not _is_unset(values)}
    rows_left = min(map(len, columns.values()), default=0)
    cells, row = chain.from_iterable(zip(*given.values(), strict=True)), f"({', '.join('?' * len(given))})"
    for size in ROWS_PER_STATEMENT:
        statements, rows_left = divmod(rows_left, size)
        if statements:
            statement = f"INSERT INTO {table} ({', '.join(given)}) VALUES {', '.join([row] * size)} {on_conflict}"
            db.executemany(statement, (list(islice(cells, size * len(given))) for _ in range(statements)))


def _is_unset(values: Sequence[Any]) -> bool:
    return not values or ((values[0] is None or values[0] is False) and values.count(values[0]) == len(values))


def by_column(rows: Sequence[Mapping[str, Any]]) -> dict[str, Sequence[Any]]:
    """With None where a row lacks a key."""
    names = sorted(set().union(*rows))
    if len(names) > 1 and min(map(len, rows)) == len(names):
        return dict(zip(names, zip(*map(itemgetter(*names), rows), strict=True), strict=True))
    return {name: [row.get(name) for row in rows] for name in names}


def document(value: object) -> str:
    """JSON, for values that have been checked. It refuses a lone surrogate, and writes NaN as null."""
    return msgspec.json.encode(value).decode()
