"""What goes with a job's elapsed time: each feature's correlation with it, by step and by input."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from datapilot.errors import DatapilotError, InputError, excerpt
from datapilot.model.labels import RUN_LABELS, UNKNOWN, tidy_name
from datapilot.model.measures import JOB_COLUMNS
from datapilot.model.records import JOB_STATUSES
from datapilot.store import jobs, selection
from datapilot.store.tables import JOB_KEYS, average_cpu_cores
from datapilot.tables.delimited import MISSING, Table, column_name
from datapilot.tables.untyped import number_column, numbers_in, read_any_table

FEATURES = (
    *("cpus", "memory_bytes", "threads", "input_bytes", "output_bytes", "average_cpu_cores", "peak_cpu_cores"),
    *("average_resident_memory_bytes", "peak_resident_memory_bytes"),
    *("average_virtual_memory_bytes", "peak_virtual_memory_bytes", "read_bytes", "written_bytes"),
)
TARGETS = (
    "work_seconds",
    "elapsed_seconds",
    "elapsed_time",
    "elapsed",
    "runtime",
    "realtime",
    "wall_seconds",
    "duration",
    "s",
)
"""Names of elapsed time in a table, in order of preference. The last is Snakemake's."""
STEP_COLUMNS = ("step", "process", "task", "rule")
INPUT_COLUMNS = ("input", "input_bytes")
ALL_ROWS = "(all)"
MIN_JOBS = 3
"""Any two points lie on a line."""
_FINISHED = ("completed", "cached")

Floats = NDArray[np.float64]


class Observations(NamedTuple):
    """Columns of equal length, with one entry for each job."""

    target: str
    elapsed: Sequence[float | None]
    features: Mapping[str, Sequence[float | None]]
    steps: Sequence[str]
    inputs: Sequence[str | None]
    notes: Sequence[str] = ()


class Correlation(NamedTuple):
    """There is no coefficient where either side does not vary, or there are too few jobs."""

    step: str
    input: str | None
    """None for all the step's jobs together."""
    feature: str
    pearson: float | None
    spearman: float | None
    n: int


def correlations(seen: Observations) -> list[Correlation]:
    """Every step overall, and then every input of every step. The strongest feature of each comes first."""
    elapsed = np.array(seen.elapsed, dtype=float)
    features = {name: np.array(values, dtype=float) for name, values in seen.features.items()}
    overall, within = defaultdict(list), defaultdict(list)
    for row, (step, given) in enumerate(zip(seen.steps, seen.inputs, strict=True)):
        overall[step].append(row)
        if given is not None:
            within[step, given].append(row)

    def of_rows(step: str, given: str | None, rows: list[int]) -> Iterator[Correlation]:
        found, own = [], np.array(rows)
        for name, values in features.items():
            known = own[np.isfinite(values[own]) & np.isfinite(elapsed[own])]
            if len(known):
                found.append(Correlation(step, given, name, *_coefficients(values[known], elapsed[known]), len(known)))
        yield from sorted(found, key=lambda one: 1 if one.spearman is None else -abs(one.spearman))

    found = [one for step, rows in sorted(overall.items()) for one in of_rows(step, None, rows)]
    for (step, given), rows in sorted(within.items(), key=lambda pair: pair[0][0]):
        if len(rows) >= MIN_JOBS:
            found += (one for one in of_rows(step, given, rows) if one.pearson is not None)
    return found


def _coefficients(first: Floats, second: Floats) -> tuple[float | None, float | None]:
    if len(first) < MIN_JOBS or np.ptp(first) == 0 or np.ptp(second) == 0:
        return None, None
    # Scaled first, as the squares of very small figures would vanish.
    pearson = np.corrcoef(first / np.ptp(first), second / np.ptp(second))[0, 1]
    return float(pearson), float(np.corrcoef(rankdata(first), rankdata(second))[0, 1])


def from_ledger(
    db: sqlite3.Connection, filters: Mapping[str, str], target: str | None, by_input: str | None
) -> Observations:
    """Completed jobs. A cached job counts once, however many launches reused it."""
    target, by_input = column_name(target or TARGETS[0]), by_input and column_name(by_input)
    if target not in JOB_COLUMNS:
        raise DatapilotError(f"the ledger has no measure {excerpt(target)}; it has {', '.join(JOB_COLUMNS)}")
    if by_input not in (None, *(choices := ("job", *RUN_LABELS, "input_bytes"))):
        raise DatapilotError(f"on the ledger, --input takes one of {', '.join(choices)}")
    chosen = [
        (run.labels, job)
        for run in selection.matching(db, filters)
        for job in jobs.of_run(db, run.id)
        if job.status in _FINISHED
    ]
    counted = {(job.step, job.fingerprint or job.likeness) for _, job in chosen if job.status == "completed"}
    columns: dict[str, list[float | None]] = {name: [] for name in (*FEATURES, target)}
    steps, inputs = [], []
    for labels, job in chosen:
        if (
            job.status == "cached"
            and (job.fingerprint or job.likeness)
            and (job.step, job.fingerprint or job.likeness) in counted
        ):
            continue
        counted.add((job.step, job.fingerprint or job.likeness))
        measures = {**job.measures, "average_cpu_cores": average_cpu_cores(job.measures)}
        for name, column in columns.items():
            column.append(measures.get(name))
        size = job.measures.get("input_bytes")
        facts = {"job": job.name, **labels._asdict(), "input_bytes": None if size is None else f"{size:.0f} bytes"}
        given = facts[by_input or "input_bytes"]
        steps.append(job.step)
        inputs.append(None if given in (None, UNKNOWN) else given)
    return Observations(target, columns.pop(target), columns, steps, inputs)


def from_table(path: Path, target: str | None, by_input: str | None) -> Observations:
    """Every column of numbers is a feature. In Datapilot's own job table, the features are the ledger's."""
    target, by_input = target and column_name(target), by_input and column_name(by_input)
    table, notes = _finished_rows(read_any_table(path, named=[target] if target else TARGETS))
    listed = ", ".join(name for name in table.names[:40] if name)
    for name in (target, by_input):
        if name and name not in table.names:
            raise InputError(path, f"has no column {excerpt(name)}; it has {tidy_name(listed)}")
    if not (target := target or _first_of(TARGETS, table)):
        raise InputError(path, f"does not say which column is elapsed time; choose with --target: {tidy_name(listed)}")
    step_column, by_input = _first_of(STEP_COLUMNS, table), by_input or _first_of(INPUT_COLUMNS, table)
    skip = {target, step_column or "", "input"}
    if {"step", "work_seconds"} <= set(table.names):
        skip |= {*JOB_KEYS, *(name for name in table.names if name.startswith("run_"))} - set(FEATURES)
    elapsed, numbers = number_column(table, target), numbers_in(table, skip=skip)
    notes += map(tidy_name, numbers.notes)
    steps = [step or (UNKNOWN if step_column else ALL_ROWS) for step in _texts(table, step_column)]
    features = {tidy_name(name): values for name, values in numbers.columns.items()}
    return Observations(target, elapsed, features, steps, _texts(table, by_input), notes)


def _finished_rows(table: Table) -> tuple[Table, list[str]]:
    unfinished = set(JOB_STATUSES) - set(_FINISHED)
    kept = table.where(cell.strip().lower() not in unfinished for cell in table.cells("status"))
    dropped = len(table.rows) - len(kept.rows)
    notes = [f"Left out, as their status says that they did not finish: {dropped:,} of the rows."] if dropped else []
    return kept, notes


def _first_of(names: Sequence[str], table: Table) -> str | None:
    return next((name for name in names if name in table.names), None)


def _texts(table: Table, name: str | None) -> list[str | None]:
    if name is None:
        return [None] * len(table.rows)
    return [
        None if cell.strip().lower() in MISSING else tidy_name(cell.strip().removeprefix("'"))
        for cell in table.cells(name)
    ]
