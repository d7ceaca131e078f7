"""Numbers that only rise, such as the ledger's revision."""

import sqlite3


def add_to_counter(db: sqlite3.Connection, name: str, amount: int = 1) -> int:
    db.execute(
        "INSERT INTO counters VALUES (?, ?) ON CONFLICT DO UPDATE SET value = value + excluded.value",
        (name, amount),
    )
    return counter(db, name)


def counter(db: sqlite3.Connection, name: str) -> int:
    row = db.execute("SELECT value FROM counters WHERE name = ?", (name,)).fetchone()
    return int(row[0]) if row else 0
