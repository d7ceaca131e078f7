"""The rows of runs: their facts, names and labels."""

import json
import sqlite3
import time
from collections.abc import Mapping
from typing import Any

from datapilot.errors import DatapilotError, excerpt
from datapilot.identity.facts import Facts
from datapilot.identity.labels import Claim
from datapilot.model.labels import GROUP_LABELS, MAX_LABEL_LENGTH, RUN_LABELS, UNKNOWN
from datapilot.model.records import Labels, Run, RunTable
from datapilot.store import bulk
from datapilot.store.counters import add_to_counter

MAX_RUNS = 1_000_000

# The values of `unsettled`.
MAY_HAVE_CHANGED, HAS_CHANGED = 1, 2


def named(db: sqlite3.Connection, name: str) -> int | None:
    row = db.execute("SELECT id FROM runs WHERE run = ?", (name,)).fetchone()
    return None if row is None else int(row[0])


def id_of(db: sqlite3.Connection, name: str) -> int:
    if (run := named(db, name)) is None:
        raise DatapilotError(f"no run is called {excerpt(name)}; `datapilot runs list` shows them")
    return run


def count(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT count(*) FROM runs").fetchone()[0])


def ids(db: sqlite3.Connection) -> list[int]:
    return [run for (run,) in db.execute("SELECT id FROM runs")]


def labels_of(db: sqlite3.Connection, run: int) -> Labels:
    return Labels(*db.execute(f"SELECT {', '.join(RUN_LABELS)} FROM runs WHERE id = ?", (run,)).fetchone())


def facts_of(db: sqlite3.Connection, run: int) -> Facts:
    return facts_in(db.execute("SELECT * FROM runs WHERE id = ?", (run,)).fetchone())


def facts_in(row: sqlite3.Row) -> Facts:
    fields = json.loads(row["facts"])
    return Facts(
        {name: Claim(*claim) for name, claim in fields["claims"].items()},
        bool(row["whole"]),
        {speaker: Run(*run) for speaker, run in fields.get("statements", {}).items()},
        row["run_id"],
        row["launch"],
        row["source"],
        RunTable(*fields["table"]) if "table" in fields else None,
        tuple(fields["task_span"]) if "task_span" in fields else None,
        fields.get("edits", {}),
        bool(row["pruned"]),
        fields.get("edit_times", {}),
    )


def columns_of(facts: Facts) -> dict[str, Any]:
    """All but the run's name. What runs are found by has a column, and the rest is one document."""
    document = {
        name: value
        for name in ("claims", "statements", "table", "task_span", "edits", "edit_times")
        if (value := getattr(facts, name))
    }
    is_awaited = any(run.status == "running" for speaker, run in facts.statements.items() if speaker != "table")
    return dict(zip(GROUP_LABELS, facts.labels()[1:], strict=True)) | {
        "given_name": facts.name.value,
        "run_id": facts.run_id,
        "launch": facts.launch,
        "source": facts.source,
        "job_key": facts.table and facts.table.job_key,
        "whole": facts.whole,
        "pruned": facts.pruned,
        "awaited": is_awaited,
        "facts": bulk.document(document),
    }


def save(db: sqlite3.Connection, run: int, facts: Facts, *, may_rename: bool) -> None:
    """A run keeps the name that it has while another run holds the one that it wants."""
    before, wanted = labels_of(db, run), facts.labels()
    name = wanted.run if may_rename and named(db, wanted.run) is None else before.run
    level = MAY_HAVE_CHANGED if wanted._replace(run=name) == before else HAS_CHANGED
    update(db, run, level, run=name, **columns_of(facts))


def update(db: sqlite3.Connection, run: int, level: int = MAY_HAVE_CHANGED, /, **columns: Any) -> None:
    """Set columns, and mark the run for `settle`."""
    assignments = "".join(f", {column} = ?" for column in columns)
    db.execute(
        f"UPDATE runs SET unsettled = max(unsettled, ?){assignments} WHERE id = ?", (level, *columns.values(), run)
    )


def free_name(db: sqlite3.Connection, wanted: str) -> str:
    """The wanted name, or the next of wanted-2, wanted-3 and so on."""
    if named(db, wanted) is None:
        return wanted
    stem = f"{wanted[: MAX_LABEL_LENGTH - 8]}-"
    # Names with the stem sort between it and the same with the next character, a full stop.
    query = "SELECT count(*) + 2 FROM runs WHERE run > ? AND run < ?"
    (number,) = db.execute(query, (stem, f"{stem[:-1]}.")).fetchone()
    while named(db, f"{stem}{number}") is not None:
        number += 1
    return f"{stem}{number}"


def last_id(db: sqlite3.Connection) -> int:
    return int(db.execute("SELECT ifnull(max(seq), 0) FROM sqlite_sequence WHERE name = 'runs'").fetchone()[0])


def next_ids(db: sqlite3.Connection, wanted: int) -> range:
    ids = range(first := last_id(db) + 1, first + wanted)
    if ids.stop - 1 > MAX_RUNS and count(db) + wanted > MAX_RUNS:
        raise DatapilotError(f"the ledger holds its limit of {MAX_RUNS:,} runs; delete some")
    return ids


def edit(db: sqlite3.Connection, run: int, edits: Mapping[str, str]) -> None:
    """Set labels, remarks or the status, over whatever any source says. A blank takes one off."""
    if (name := edits.get("run")) and (name == UNKNOWN or named(db, name) not in (None, run)):
        raise DatapilotError(f"the run name {excerpt(name)} is taken")
    facts = facts_of(db, run)
    # An imported edit may have its time from a clock that is ahead.
    times = {key: max(time.time(), facts.edit_times.get(key, 0) + 1e-3) for key in edits}
    facts = facts._replace(edits={**facts.edits, **edits}, edit_times={**facts.edit_times, **times})
    save(db, run, facts, may_rename="run" in edits)


def delete(db: sqlite3.Connection, run: int, *, heir: int | None = None) -> None:
    """The heir takes the run's daemons and file sizes."""
    # A run that stayed out of the means because of this one may now count.
    db.execute(
        """
        UPDATE runs SET unsettled = max(unsettled, 1) WHERE id IN (
            SELECT other FROM overlaps WHERE run = :run
            UNION SELECT run FROM daemons WHERE id IN (SELECT id FROM daemons WHERE run = :run)
        )
        """,
        {"run": run},
    )
    for table in ("daemons", "file_sets") if heir else ():
        db.execute(f"UPDATE OR IGNORE {table} SET run = ? WHERE run = ?", (heir, run))
    db.execute("DELETE FROM runs WHERE id = ?", (run,))
    add_to_counter(db, "revision")


def heard_at(db: sqlite3.Connection, run: int) -> float | None:
    return db.execute("SELECT heard_at FROM runs WHERE id = ?", (run,)).fetchone()[0]  # type: ignore[no-any-return]


def inherit_silence(db: sqlite3.Connection, run: int, heir: int) -> None:
    """Whoever reported on the run is now waited for in its heir."""
    db.execute(
        """
        UPDATE runs SET (process, heard_at, lost_after, pushed, has_news)
            = (SELECT process, heard_at, lost_after, pushed, has_news FROM runs WHERE id = ?1)
        WHERE id = ?2 AND (SELECT lost_after NOT NULL FROM runs WHERE id = ?1)
        """,
        (run, heir),
    )
