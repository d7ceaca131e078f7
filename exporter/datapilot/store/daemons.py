"""Rclone daemons in the ledger: what each did during a run."""

import json
import sqlite3
from typing import NamedTuple

from datapilot.model.measures import BY_COLUMN
from datapilot.model.records import Daemon

IDLE_BYTES = 64 * 1024
"""A daemon that reads and writes less than this has moved no file worth counting."""


class DaemonUse(NamedTuple):
    """One daemon's work for one run."""

    node: str
    pid: int
    started_at: float
    job: str
    """The first job that it served."""
    mount_point: str
    shared: bool
    """It worked for others during the run, or may have, so these figures include their traffic."""
    measures: dict[str, float]


def save(db: sqlite3.Connection, run: int, daemon: Daemon) -> None:
    """Keep each measure's earliest and latest reading, so that order and repeats do not matter."""
    key = (run, daemon.node, daemon.id)
    row = db.execute("SELECT * FROM daemons WHERE (run, node, id) = (?, ?, ?)", key).fetchone()
    readings = json.loads(row["readings"]) if row else {}
    for column, value in daemon.measures.items():
        now = [daemon.taken_at, value]
        first, last = readings.get(column, (now, now))
        if BY_COLUMN[column].kind == "counter":
            readings[column] = [list(map(min, first, now)), list(map(max, last, now))]
        else:
            readings[column] = [min(first, now), max(last, now)]
    uploading_at = daemon.taken_at if daemon.measures.get("pending_uploads") else 0
    db.execute(
        """
        INSERT INTO daemons VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET
            job = iif(excluded.first_at < first_at, excluded.job, job),
            owned = max(owned, excluded.owned),
            used = max(used, excluded.used),
            shared = max(shared, excluded.shared),
            first_at = min(first_at, excluded.first_at),
            last_at = max(last_at, excluded.last_at),
            uploading_at = max(uploading_at, excluded.uploading_at),
            readings = excluded.readings
        """,
        (
            *(run, daemon.id, daemon.node, daemon.pid, daemon.started_at, daemon.job, daemon.mount_point),
            *(daemon.owned, daemon.taken_at, daemon.taken_at, uploading_at, json.dumps(readings)),
            *(daemon.used, daemon.shared),
        ),
    )
    db.execute(
        f"UPDATE runs SET unsettled = 1 WHERE id IN (SELECT other.run FROM daemons mine, daemons other"
        f" WHERE (mine.run, mine.node, mine.id) = (?, ?, ?) AND {_OVERLAPPING})",
        key,
    )


_OVERLAPPING = """
    other.id = mine.id AND other.node = mine.node AND other.run != mine.run
    AND other.first_at < mine.last_at AND mine.first_at < other.last_at
"""


def were_uploading(db: sqlite3.Connection, run: int, moment: float) -> bool:
    """Whether some daemon had uploads pending at or after the moment, or when it was last seen."""
    query = "SELECT 1 FROM daemons WHERE run = ? AND uploading_at >= min(last_at, ?)"
    return db.execute(query, (run, moment)).fetchone() is not None


def uses(db: sqlite3.Connection, run: int, run_started_at: float | None) -> list[DaemonUse]:
    rows = db.execute(
        f"""
        SELECT *,
            EXISTS (SELECT 1 FROM daemons other WHERE {_OVERLAPPING}) AS overlapped,
            EXISTS (
                SELECT 1 FROM daemons other WHERE other.id = mine.id AND other.node = mine.node
                AND other.run != mine.run AND other.last_at <= mine.first_at
            ) AS used_before
        FROM daemons mine WHERE run = ? ORDER BY node, started_at, pid
        """,
        (run,),
    )
    found = []
    for row in rows:
        born_in_run = run_started_at is not None and row["started_at"] >= run_started_at
        from_birth = row["owned"] or (born_in_run and not row["used_before"])
        measures, readings = {}, json.loads(row["readings"])
        for column, ((first_at, first), (last_at, last)) in readings.items():
            if from_birth or BY_COLUMN[column].kind != "counter":
                measures[column] = last
            elif last_at > first_at:
                # One reading of an older daemon says nothing about this run.
                measures[column] = last - first
        if "transferred_bytes" in measures and _was_withdrawn(readings):
            del measures["transferred_bytes"]
        if not row["used"] and _is_idle(measures):
            continue
        place = (row[name] for name in ("node", "pid", "started_at", "job", "mount_point"))
        # Uploads that were already waiting are someone else's, and cannot be told from the run's.
        inherited_uploads = not from_birth and bool(readings.get("pending_uploads", [[0, 0]])[0][1])
        shared = bool(row["shared"] or row["overlapped"] or inherited_uploads or not row["used"])
        found.append(DaemonUse._make((*place, shared, measures)))
    return found


def _was_withdrawn(readings: dict[str, list[list[float]]]) -> bool:
    """A daemon gives its errors and transfers together, until it can no longer tell its transfers from renames."""
    return "errors" in readings and readings["transferred_bytes"][1][0] < readings["errors"][1][0]


def _is_idle(measures: dict[str, float]) -> bool:
    if measures.get("pending_uploads"):
        return False
    # Answering our questions makes a daemon read and write, so its own count comes first.
    if "transferred_bytes" in measures:
        return not measures["transferred_bytes"]
    return measures.get("read_bytes", 0) + measures.get("written_bytes", 0) < IDLE_BYTES
