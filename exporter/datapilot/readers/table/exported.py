"""The run and job tables that `datapilot export` writes, and job tables that people type."""

import re
from collections.abc import Callable, Sequence

from datapilot.model.labels import tidy_name
from datapilot.model.records import Launch
from datapilot.readers.table import rows
from datapilot.tables.delimited import checked_header, column_name, find_header, read_table
from datapilot.tables.json_document import json_table, objects_in
from datapilot.tables.source import ReadOptions, Source

FORMAT = "Datapilot table"
_JSON_START = re.compile(r"\s*\[\s*\{")
_JSON_KEY = re.compile(r'"([\w -]{1,60})"\s*:')
_TELLING = frozenset(name for name in rows.FIGURES if "_" in name)
"""Any program might call a column cpus or threads."""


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


def _columns(source: Source, score: Callable[[Sequence[str]], int]) -> list[str]:
    """The names in the file's header, if it has one that scores."""
    if not _JSON_START.match(source.head):
        return header.names if (header := find_header(source.head, score)) else []
    try:
        _, first = next(objects_in(source.head))
    except ValueError:
        # The first row is longer than the head, or broken. Ours start with their plain columns.
        first = dict.fromkeys(_JSON_KEY.findall(source.head.partition("{")[2].partition("{")[0]))
    names = [column_name(key) for key in first]
    return names if score(names) else []


def recognises(source: Source) -> bool:
    return bool(_columns(source, _known_columns))


def why_not_read(source: Source) -> str | None:
    """For a table that has our figures, and that no reader takes."""
    names = _columns(source, lambda names: len(_TELLING.intersection(names)))
    if "run" in names:
        others = ", ".join(name for name in names if name and name not in rows.RUN_TABLE)
        return f"has too many columns that a run table lacks: {tidy_name(others)}. Remove them"
    if figure := next(filter(_TELLING.__contains__, names), None):
        return f"has {figure}, but no run column to name each run, nor a step column to name each job"
    return None


def read(source: Source, options: ReadOptions) -> list[Launch]:
    if _JSON_START.match(source.head):
        table = json_table(source)
    else:
        table = read_table(source, checked_header(source, _known_columns, sorted(rows.JOB_TABLE | rows.RUN_TABLE)))
    return rows.launches_from(table, source, options, FORMAT)
