"""Runs in the ledger: create, find, label and delete."""

import json
import sqlite3
from collections.abc import Mapping
from typing import Any

from datapilot.errors import DatapilotError, excerpt
from datapilot.model.labels import GROUP_LABELS, MAX_LABEL_LENGTH, UNKNOWN
from datapilot.model.records import Labels, Run

MAX_RUNS = 1_000_000


def row_of(db: sqlite3.Connection, run: int) -> sqlite3.Row:
    row: sqlite3.Row = db.execute("SELECT * FROM runs WHERE id = ?", (run,)).fetchone()
    return row


def named(db: sqlite3.Connection, name: str) -> sqlite3.Row | None:
    row: sqlite3.Row | None = db.execute("SELECT * FROM runs WHERE run = ?", (name,)).fetchone()
    return row


def id_of(db: sqlite3.Connection, name: str) -> int:
    if (row := named(db, name)) is None:
        raise DatapilotError(f"no run is called {excerpt(name)}; `datapilot runs list` shows them")
    return int(row["id"])


def free_name(db: sqlite3.Connection, wanted: str) -> str:
    """The wanted name, or the next of wanted-2, wanted-3 and so on."""
    if named(db, wanted) is None:
        return wanted
    stem = f"{wanted[: MAX_LABEL_LENGTH - 8]}-"
    # Names with the stem sort between it and the same with the next character, a full stop.
    (number,) = db.execute(
        "SELECT count(*) + 2 FROM runs WHERE run > ? AND run < ?", (stem, f"{stem[:-1]}.")
    ).fetchone()
    while named(db, f"{stem}{number}") is not None:
        number += 1
    return f"{stem}{number}"


def create(db: sqlite3.Connection, labels: Labels, **columns: Any) -> int:
    if db.execute("SELECT 1 FROM runs WHERE id >= ?", (MAX_RUNS,)).fetchone() and (
        db.execute("SELECT count(*) FROM runs").fetchone()[0] >= MAX_RUNS
    ):
        raise DatapilotError(f"the ledger holds its limit of {MAX_RUNS:,} runs; delete some")
    values = {**labels._asdict(), "run": free_name(db, labels.run), **columns}
    values["given_labels"] = json.dumps(labels.known())
    cursor = db.execute(
        f"INSERT INTO runs ({', '.join(values)}) VALUES ({', '.join('?' * len(values))})",
        tuple(values.values()),
    )
    return int(cursor.lastrowid or 0)


def update(db: sqlite3.Connection, run: int, /, **columns: Any) -> None:
    """Set columns, and mark the run for `settle`."""
    assignments = "".join(f", {column} = ?" for column in columns)
    db.execute(f"UPDATE runs SET unsettled = 1{assignments} WHERE id = ?", (*columns.values(), run))


def stated(row: sqlite3.Row) -> Run:
    return Run(*(row[column] for column in _STATED_COLUMNS))


_STATED_COLUMNS = ("stated_status", "stated_start", "stated_end", "exit_code", "launch", "sequence", "upload_seconds")


def state(db: sqlite3.Connection, run: int, arrived: Run) -> bool:
    """Take in what a source states about the run, and say whether that changed anything."""

    def authority(record: Run) -> tuple[int, int, bool]:
        progress = {None: 0, "running": 1, "lost": 1}.get(record.status, 2)
        return (progress, record.sequence, record.status == "lost")

    stored = stated(row_of(db, run))
    better, other = (arrived, stored) if authority(arrived) >= authority(stored) else (stored, arrived)
    merged = Run._make(mine if mine is not None else theirs for mine, theirs in zip(better, other, strict=True))
    if merged != stored:
        update(db, run, **dict(zip(_STATED_COLUMNS, merged, strict=True)))
    return merged != stored


def fill_unknown_labels(db: sqlite3.Connection, row: sqlite3.Row, labels: Labels) -> None:
    given = json.loads(row["given_labels"])
    if fresh := {name: value for name, value in labels.known().items() if name not in given}:
        gaps = {name: value for name, value in fresh.items() if name in GROUP_LABELS and row[name] == UNKNOWN}
        update(db, row["id"], given_labels=json.dumps(given | fresh), **gaps)


def overrule_labels(db: sqlite3.Connection, run: int, labels: Labels) -> None:
    """The wrapper's labels beat those of a job that was heard first, but not `datapilot runs label`."""
    row = row_of(db, run)
    given = json.loads(row["given_labels"])
    if wrong := {n: value for n, value in labels.known().items() if n in GROUP_LABELS and given.get(n) != value}:
        unedited = {name: value for name, value in wrong.items() if row[name] == given.get(name, UNKNOWN)}
        update(db, run, given_labels=json.dumps(given | wrong), **unedited)


def relabel(db: sqlite3.Connection, run: int, labels: Mapping[str, str]) -> bool:
    """Set labels, and say whether any changed."""
    row = row_of(db, run)
    changes = {name: value for name, value in labels.items() if row[name] != value}
    if "run" in changes and (changes["run"] == UNKNOWN or named(db, changes["run"]) is not None):
        raise DatapilotError(f"the run name {excerpt(changes['run'])} is taken")
    if changes:
        update(db, run, **changes)
    return bool(changes)


def delete(db: sqlite3.Connection, run: int) -> None:
    # A run that stayed out of the means because of this one may now count.
    db.execute(
        """
        UPDATE runs SET unsettled = 1 WHERE id IN (SELECT other FROM overlaps WHERE run = :run)
        OR id IN (SELECT run FROM daemons WHERE id IN (SELECT id FROM daemons WHERE run = :run))
        """,
        {"run": run},
    )
    db.execute("DELETE FROM runs WHERE id = ?", (run,))
