"""The index by which runs are found by their tags, and the SQL of a filter."""

import sqlite3
from collections.abc import Mapping

from datapilot.model.labels import RUN_LABELS
from datapilot.model.tags import MAX_TAGS, tags_among

UNSUCCESSFUL = "status != 'succeeded'"
VALUE_OF = "(SELECT value FROM tags WHERE tags.run = runs.id AND key = ?)"


def replace(db: sqlite3.Connection, run: int, tags: Mapping[str, str]) -> None:
    db.execute("DELETE FROM tags WHERE run = ?", (run,))
    db.executemany("INSERT INTO tags VALUES (?, ?, ?)", [(run, *tag) for tag in tags.items()])


def keys(db: sqlite3.Connection) -> list[str]:
    return [key for (key,) in db.execute("SELECT DISTINCT key FROM tags ORDER BY key LIMIT ?", (MAX_TAGS,))]


def where(filters: Mapping[str, str]) -> tuple[str, list[str]]:
    """A condition on `runs`, and its values. A filter is a label, a prefixed tag, or the status."""
    names, tags = [name for name in (*RUN_LABELS, "status") if name in filters], tags_among(filters)
    # A ranking asks once for each group. Listing all runs of a common tag each time would cost more than the group.
    is_narrow = "run" in filters or {"pipeline", "samples"} <= filters.keys()
    has_tag = f"{VALUE_OF} = ?" if is_narrow else "id IN (SELECT run FROM tags WHERE key = ? AND value = ?)"
    # Spelled as in its index, or SQLite would not use that.
    always = "1" if filters.get("status", "succeeded") == "succeeded" else UNSUCCESSFUL
    condition = " AND ".join([always, *(f"{name} = ?" for name in names), *[has_tag] * len(tags)])
    return condition, [*(filters[name] for name in names), *(text for tag in tags.items() for text in tag)]
