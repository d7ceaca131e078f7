"""A table of jobs that have yet to run. Its columns are those of the job table that `datapilot import` reads."""

import re
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from datapilot.analysis.prediction.history import PLANNED, Place, Plan, sample_count
from datapilot.errors import InputError
from datapilot.model.labels import GROUP_LABELS, UNKNOWN, checked_label
from datapilot.model.measures import BY_COLUMN, JOB_COLUMNS
from datapilot.model.records import Labels
from datapilot.tables import cells
from datapilot.tables.figures import decimal_mark, measure_parser
from datapilot.tables.untyped import read_any_table

_PLAIN_NUMBER = re.compile(r"-?\d{1,18}(?:\.\d+)?", re.ASCII)


class PlanTable(NamedTuple):
    """The rows as they were given, and the plan that each describes."""

    columns: list[str]
    rows: list[dict[str, Any]]
    plans: list[Plan]


def read_plans(path: Path, defaults: Labels) -> PlanTable:
    """`defaults` are for rows that leave a label out. Columns that hold outcomes are passed on, and not used."""
    table = read_any_table(path, named=("step",))
    if "step" not in table.names:
        raise InputError(path, "has no step column, which names each job's process or rule")
    steps = list(map(cells.text, table.cells("step")))
    if "" in steps:
        raise InputError(path, "step is blank", table.rows[steps.index("")][0])
    pipelines, computes, storages, samples = (
        [
            getattr(defaults, name) if label in (None, UNKNOWN) else label
            for label in table.column(name, partial(_label, name))
        ]
        for name in GROUP_LABELS
    )
    parsers = {name: measure_parser(BY_COLUMN[name], decimal_mark(table, name, JOB_COLUMNS)) for name in PLANNED}
    figures = {name: table.column(name, parse) for name, parse in parsers.items()}
    places = map(Place, computes, storages)
    plans = list(map(Plan, pipelines, steps, places, map(sample_count, samples), *figures.values()))

    columns = [name for name in table.names if name]
    shown = (
        figures[name] if name in figures else map(partial(_passed_on, name), table.cells(name)) for name in columns
    )
    return PlanTable(columns, [dict(zip(columns, row, strict=True)) for row in zip(*shown, strict=True)], plans)


def _label(name: str, cell: str) -> str:
    try:
        return checked_label(name, cell.removeprefix("'"))
    except ValueError as error:
        raise ValueError(f"is no label: {error}") from None


def _passed_on(column: str, cell: str) -> object:
    text = cell.strip()
    # As text, a negative number would come back in CSV with the apostrophe that guards formulas.
    if (column in JOB_COLUMNS or text.startswith("-")) and _PLAIN_NUMBER.fullmatch(text):
        return float(text)
    return text.removeprefix("'") or None
