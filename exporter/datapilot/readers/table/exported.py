"""The run and job tables that `datapilot export` writes, and job tables that people type."""

import re
from collections.abc import Sequence

from datapilot.model.records import Launch
from datapilot.readers.table import rows
from datapilot.tables.delimited import checked_header, column_name, find_header, read_table
from datapilot.tables.json_document import json_table, objects_in
from datapilot.tables.source import ReadOptions, Source

FORMAT = "Datapilot table"
_JSON_START = re.compile(r"\s*\[\s*\{")
_JSON_KEY = re.compile(r'"([\w -]{1,60})"\s*:')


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


def recognises(source: Source) -> bool:
    if _JSON_START.match(source.head):
        try:
            _, first = next(objects_in(source.head))
        except ValueError:
            # The first row is longer than the head, or broken. Ours start with their plain columns.
            first = dict.fromkeys(_JSON_KEY.findall(source.head.partition("{")[2].partition("{")[0]))
        return bool(_known_columns([column_name(key) for key in first]))
    return find_header(source.head, _known_columns) is not None


def read(source: Source, options: ReadOptions) -> list[Launch]:
    if _JSON_START.match(source.head):
        table = json_table(source)
    else:
        table = read_table(source, checked_header(source, _known_columns, sorted(rows.JOB_TABLE | rows.RUN_TABLE)))
    return rows.launches_from(table, source, options, FORMAT)
