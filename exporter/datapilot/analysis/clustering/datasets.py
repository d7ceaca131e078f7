"""The ledger, Darshan logs and tables, each as rows with named columns."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from datapilot.analysis.clustering.spanning_tree import Floats
from datapilot.errors import DatapilotError, InputError
from datapilot.identity.attempts import link_attempts
from datapilot.model.labels import RUN_LABELS, tidy_name
from datapilot.model.measures import JOB_COLUMNS
from datapilot.model.records import OPEN_JOB_STATUSES, Labels
from datapilot.model.units import counted
from datapilot.readers.darshan import log as darshan_log
from datapilot.store import jobs, selection
from datapilot.store.summary import headlines
from datapilot.store.tables import average_cpu_cores
from datapilot.tables.delimited import MISSING, Table
from datapilot.tables.figures import SAMPLED_CELLS, decimal_mark, parser_for
from datapilot.tables.source import Source
from datapilot.tables.untyped import read_any_table
from datapilot.tables.values import MAX_NUMBER, AmbiguousError

MAX_ROWS = 250_000
"""Time grows with the square of the rows, where they have no structure."""
MOST_OVERLONG_SHARE = 0.1
"""With more rows that are longer than the header, the fault is the file's."""

Track = Callable[[Iterable[Any], int], Iterable[Any]]
"""Shows progress through so many items."""


@dataclass
class Dataset:
    """Columns are text, or numbers with NaN for what is missing and infinity for what is malformed."""

    title: str
    places: list[str]
    """Where each row came from."""
    columns: dict[str, Floats | Sequence[str]] = field(default_factory=dict)
    tables: Sequence[Table] = ()
    """Their columns are read when a profile asks for them."""
    profile: str | None = None
    """The built-in profile that suits it."""
    unusable: dict[int, str] = field(default_factory=dict)
    """Why a row must be dropped, whatever the profile."""
    notes: list[str] = field(default_factory=list)
    origins: list[tuple[str, int | None]] = field(default_factory=list)
    """Each row's file and line. The ledger's jobs have none."""

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.columns, *(name for table in self.tables for name in table.names if name)]))

    def texts(self, name: str) -> Sequence[str]:
        """Blank where missing."""
        if self.tables:
            cells = [cell for table in self.tables for cell in table.cells(name)]
            tidy = {cell: "" if cell.strip().lower() in MISSING else tidy_name(cell) for cell in set(cells)}
            return [tidy[cell] for cell in cells]
        column = self.columns[name]
        return ["" if np.isnan(x) else f"{x:.15g}" for x in column] if isinstance(column, np.ndarray) else column

    def is_percent(self, name: str) -> bool:
        cells = [cell for table in self.tables for cell in table.distinct(name, SAMPLED_CELLS)]
        is_named_so = re.search(r"%|(^|[^a-z])(percent(age)?|pct)($|[^a-z])", name) is not None
        return is_named_so or 2 * sum(cell.rstrip().endswith("%") for cell in cells) > len(cells)

    def numbers(self, name: str) -> Floats:
        if name not in self.columns:
            self.columns[name] = np.concatenate([_numbers(table, name) for table in self.tables])
        column = self.columns[name]
        return column if isinstance(column, np.ndarray) else np.full(len(column), np.inf)


def _numbers(table: Table, name: str) -> Floats:
    """NaN where a cell is missing, and infinity where it is no number, so that only its row is dropped."""
    with suppress(ValueError):
        # Most columns are plain, and this is ten times as fast.
        plain = np.array([cell or "nan" for cell in table.cells(name)], dtype=float)
        if decimal_mark(table, name, table.names) != ",":
            return np.where(np.abs(plain) > MAX_NUMBER, np.inf, plain)
    parse = parser_for(table, name)

    def or_infinity(cell: str) -> float:
        try:
            return parse(cell)
        except AmbiguousError:
            # That is the whole column's fault.
            raise
        except ValueError:
            return np.inf

    return np.array(table.column(name, or_infinity), dtype=float)


def from_files(paths: Sequence[Path], named: Sequence[str] = (), track: Track = lambda items, _: items) -> Dataset:
    """Tables or logs. A folder stands for the logs below it. `named` columns help to find a table's header."""
    files = [file for path in paths for file in (_logs_in(path) if path.is_dir() else [path])]
    files = list({os.path.realpath(file): file for file in files}.values())
    is_log = [file.suffix == ".darshan" or (file.is_file() and darshan_log.recognises(Source(file))) for file in files]
    if all(is_log):
        _refuse_too_many(len(files))
        return _from_logs(files, track)
    if any(is_log):
        raise InputError(files[is_log.index(False)], "is not a Darshan log, and tables cannot be clustered with logs")
    return _from_tables([read_any_table(file, named=named, overlong_share=MOST_OVERLONG_SHARE) for file in files])


def _from_tables(found: Sequence[Table]) -> Dataset:
    _refuse_too_many(sum(len(table.rows) for table in found))
    names = [os.path.basename(str(table.path)) for table in found]
    data = Dataset(", ".join(names) if len(names) <= 3 else counted(len(names), "table"), [])
    data.tables = found
    for table in found:
        for line, _ in table.rows:
            if line in table.overlong:
                data.unusable[len(data.places)] = "more cells than the header"
            data.places.append(f"{table.path}, line {line}")
            data.origins.append((str(table.path), line))
    return data


def _refuse_too_many(rows: int) -> None:
    if rows > MAX_ROWS:
        raise DatapilotError(f"{rows:,} jobs are more than the limit of {MAX_ROWS:,}; cluster a part of them")


def _logs_in(folder: Path) -> list[Path]:
    if not (logs := sorted(folder.rglob("*.darshan"))):
        raise InputError(folder, "holds no file named *.darshan; name tables one by one")
    return logs


def _from_logs(paths: Sequence[Path], track: Track) -> Dataset:
    data = Dataset("Darshan logs", [str(path) for path in paths], profile="darshan")
    data.origins = [(place, None) for place in data.places]
    texts: list[dict[str, str]] = []
    figures: list[dict[str, float]] = []
    seen: set[str] = set()
    partial = 0
    for row, log in enumerate(track(darshan_log.read_many(paths), len(paths))):
        if isinstance(log, InputError):
            data.unusable[row] = f"the file {log.cause}" if log.cause[0].islower() else log.cause
            texts.append({})
            figures.append({})
            continue
        if log.digest in seen or not log.posix:
            data.unusable[row] = "a copy of another log" if log.digest in seen else "no POSIX records"
        seen.add(log.digest)
        partial += log.partial
        texts.append(
            {"log": paths[row].name, "user": log.user, "application": log.application, "job_id": str(log.job_id)}
        )
        figures.append({"processes": log.processes, "run_seconds": log.run_seconds, **log.posix})
    data.columns |= {name: [row.get(name, "") for row in texts] for name in ("log", "user", "application", "job_id")}
    for name in dict.fromkeys(name for row in figures for name in row):
        data.columns[name] = np.array([row.get(name, np.nan) for row in figures], dtype=float)
    if partial:
        data.notes.append(f"In {counted(partial, 'log')}, Darshan ran out of memory, so the volumes are too low.")
    return data


def from_ledger(db: sqlite3.Connection, filters: Mapping[str, str]) -> Dataset:
    """Every attempt of the newest runs, under the names that `export` gives them."""
    data = Dataset("The ledger", [], profile="ledger")
    texts: dict[str, list[str]] = {name: [] for name in (*RUN_LABELS, "job", "step", "status", "node", "user")}
    figures = [np.empty((0, len(JOB_COLUMNS)))]
    for run, labels in _newest_that_fit(db, filters, data.notes):
        rows = []
        for attempt in link_attempts(jobs.of_run(db, run)):
            job = attempt.job
            if job.status in OPEN_JOB_STATUSES:
                data.unusable[len(data.places)] = "not finished yet"
            label = attempt.label if attempt.number == 1 else f"{attempt.label}, attempt {attempt.number_label}"
            data.places.append(f"{labels.run}: {label}")
            own = (label, job.step, job.status, job.node or "", str((job.details or {}).get("user", "")))
            for column, text in zip(texts.values(), (*labels, *own), strict=True):
                column.append(text)
            measures = {**job.measures, "average_cpu_cores": average_cpu_cores(job.measures)}
            rows.append([measures.get(column) for column in JOB_COLUMNS])
        figures.append(np.array(rows, dtype=float).reshape(-1, len(JOB_COLUMNS)))
    data.columns |= texts
    data.columns |= dict(zip(JOB_COLUMNS, np.vstack(figures).T, strict=True))
    return data


def _newest_that_fit(db: sqlite3.Connection, filters: Mapping[str, str], notes: list[str]) -> list[tuple[int, Labels]]:
    """Oldest first."""
    ids, room = selection.newest(db, filters), MAX_ROWS
    taken: list[tuple[int, Labels]] = []
    for run in ids:
        labels, _, job_count, _ = headlines(db, [run])[run]
        if (room := room - job_count) < 0:
            if not taken:
                _refuse_too_many(job_count)
            older = counted(len(ids) - len(taken), "run")
            notes.append(f"To stay within {MAX_ROWS:,} jobs, the oldest {older} were left out.")
            break
        taken.append((run, labels))
    return taken[::-1]
