"""The files of Snakemake's `benchmark:` directive, as TSV or JSON lines, plain or extended.

A file is one job, with a row for each repeat. Sizes are MiB. It has no start time, host or exit code.
"""

import ast
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from datapilot.model.labels import MAX_LABEL_LENGTH, UNKNOWN, tidy_name
from datapilot.model.records import Job, Launch
from datapilot.tables import json_document, values
from datapilot.tables.delimited import MISSING, Table, check_row_count, checked_header, find_header, read_table
from datapilot.tables.source import ReadOptions, Source

FORMAT = "Snakemake benchmark"
BENCHMARK_FOLDER = re.compile(r"bench(mark(s|ing)?)?", re.IGNORECASE)
MIB = 2**20
FIRST_SAMPLE_SECONDS = 0.5
"""Before this, Snakemake has looked only at the moment of the start."""
MAX_LITERAL_LENGTH = 100_000
SIZES = {
    "max_rss": "peak_resident_memory_bytes",
    "max_vms": "peak_virtual_memory_bytes",
    # psutil's read_bytes and write_bytes, which leave out the page cache.
    "io_in": "disk_read_bytes",
    "io_out": "disk_written_bytes",
}
FIGURES = ("s", *SIZES, "mean_load", "cpu_time", "threads")
TEXTS = ("rule_name", "rule", "node", "wildcards", "resources", "input_size_mb")
SHORTFALL = (
    "Snakemake samples every 0.5 s, and later every 30 s, so its CPU, memory and IO figures run low. It writes nothing"
    " for a failed job or a rule without `benchmark:`, and no times of day. `datapilot snakemake` measures more."
)
_UNREAD = ("h:m:s", "max_uss", "max_pss", "jobid", "params", "cpu_usage", "")
_WRITTEN = frozenset((*FIGURES, *TEXTS, *_UNREAD)) - {"rule", "node"}
"""The columns that Snakemake writes."""
_ENDINGS = re.compile(r"(\.(txt|[tc]sv|jsonl?|log|gz|bench(marks?)?|bmk?))+$", re.IGNORECASE)


def _score(names: list[str]) -> int:
    return len({*FIGURES, "h:m:s"} & set(names)) if {"s", "max_rss"} <= set(names) else 0


def _is_json(source: Source) -> bool:
    return source.head.lstrip().startswith("{")


def recognises(source: Source) -> bool:
    if "max_rss" not in source.head.lower().replace(" ", "_").replace("-", "_"):
        return False
    if _is_json(source):
        return all(f'"{key}"' in source.head.lstrip().partition("\n")[0] for key in ("h:m:s", "max_rss"))
    return find_header(source.head, _score) is not None


def read(source: Source, options: ReadOptions) -> list[Launch]:
    return [read_run(source.path.parent, [source])]


def read_run(folder: Path, sources: Iterable[Source]) -> Launch:
    """All these files, which lie below the folder, as one run."""
    folder = Path(os.path.abspath(folder))
    jobs: list[Job] = []
    seen: Counter[str] = Counter()
    notes: dict[str, None] = {}
    homes = set()
    tables = {source: _json_table(source) if _is_json(source) else _text_table(source) for source in sources}
    for source, table in _without_copied_rows(tables).items():
        if len(table.rows) < len(tables[source].rows):
            notes[f"{source.path.name} joins the files beside it. The rows that repeat them were counted once."] = None
            if not table.rows:
                continue
        home, path = _split(folder, source)
        homes.add(home)
        if len(table.rows) > 1:
            notes["Some files have several rows, as repeat() writes. Each row counts as a job."] = None
        if {"rule_name", "rule"}.isdisjoint(table.names):
            notes["Steps are named after the files' paths. With --benchmark-extended they are the rules."] = None
        for job in _jobs(source, table, path):
            seen[job.id] += 1
            jobs.append(job._replace(id=f"{job.id}-{seen[job.id]}", likeness=job.id))
        check_row_count(source, len(jobs), 1)
    if len(homes - {folder}) > 1:
        notes["Its several benchmark folders were read as one run. If each is a run, import them apart."] = None
    named_after = folder.parent if BENCHMARK_FOLDER.fullmatch(folder.name) else folder
    name = tidy_name(named_after.name)[:MAX_LABEL_LENGTH] or "snakemake"
    return Launch(Source(folder).location, FORMAT, name, jobs, notes=list(notes), shortfalls=[SHORTFALL])


def _without_copied_rows(tables: dict[Source, Table]) -> dict[Source, Table]:
    """People join a folder's files into one table, and leave it there. Short jobs can have equal rows by chance."""
    edited = {source for source, table in tables.items() if not _WRITTEN.issuperset(table.names)}
    holders: dict[tuple[float | None, ...], list[Source]] = {}
    kept = dict(tables)
    for source in sorted(tables, key=lambda source: (len(tables[source].rows), source in edited)):
        table = tables[source]
        figures = list(zip(table.column("s", _amount), table.column("max_rss", _amount), strict=True))
        copied = [row for row in figures if row in holders]
        if source in edited:
            is_joined = 2 * len(copied) >= len(figures) and (len(figures) > 1 or len(edited) == 1)
        else:
            origins = {holder for row in copied for holder in holders[row][:2]}
            is_joined = len(copied) == len(figures) and len(origins) > 1 and len({r for r in copied if r[1]}) > 1
        if is_joined:
            kept[source] = table.where(row not in holders for row in figures)
        for row in figures:
            holders.setdefault(row, []).append(source)
    return kept


def _split(folder: Path, source: Source) -> tuple[Path, Path]:
    """The benchmark folder that a file lies in, and its path from there."""
    parts = Path(os.path.relpath(source.path, folder)).parts
    start = max((n + 1 for n, part in enumerate(parts[:-1]) if BENCHMARK_FOLDER.fullmatch(part)), default=0)
    return folder.joinpath(*parts[:start]), Path(*parts[start:])


def _text_table(source: Source) -> Table:
    header = checked_header(source, _score, (*FIGURES, *TEXTS))
    table = read_table(source, header)
    # Snakemake fills every cell, so one that is blank at the end of the file was cut off.
    if table.rows and not source.text.endswith("\n") and not table.rows[-1][1][-1] and header.names[-1]:
        raise source.error("ends in the middle of a row", table.rows[-1][0])
    return table.without_added_rows()[0]


def _json_table(source: Source) -> Table:
    rows: list[tuple[int, dict[str, Any]]] = []
    for number, line in enumerate(source.text.split("\n"), 1):
        if line.strip():
            check_row_count(source, len(rows) + 1, number)
            if not isinstance(fields := json_document.parse(source, line, number), dict):
                raise source.error("is not a JSON object", number)
            rows.append((number, fields))
    names = [name for name in (*FIGURES, *TEXTS) if any(name in fields for _, fields in rows)]
    return Table(source.path, names, [(n, [json_document.as_cell(f.get(name)) for name in names]) for n, f in rows])


def _amount(text: str) -> float:
    if (value := values.not_negative(values.number(text))) > values.MAX_NUMBER / MIB:
        raise ValueError("is too large")
    return value


def _mapping(text: str) -> dict[Any, Any] | None:
    """JSON, or in a TSV a Python literal. That may hold objects of any class, and is then unknown."""
    for parse in (json.loads, ast.literal_eval) if len(text) <= MAX_LITERAL_LENGTH else ():
        try:
            found = parse(text.replace("\N{NO-BREAK SPACE}", " "))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return found if isinstance(found, dict) else None
    return None


def _amount_in(value: object) -> float | None:
    """Snakemake also writes such things as <TBD> for a resource."""
    try:
        return _amount(str(value))
    except ValueError:
        return None


def _jobs(source: Source, table: Table, path: Path) -> Iterator[Job]:
    parsers = dict.fromkeys(FIGURES, _amount) | dict.fromkeys(("wildcards", "resources", "input_size_mb"), _mapping)
    stem = _ENDINGS.sub("", path.name) or path.name
    for (line, _), record in zip(table.rows, table.records(parsers, ("rule_name", "rule", "node")), strict=True):
        row = dict.fromkeys((*FIGURES, *TEXTS)) | record
        if row["s"] is None:
            raise source.error("s, the job's seconds, is missing", line)
        rule = tidy_name(row["rule_name"] or row["rule"] or "")
        wildcards = ", ".join(f"{name}={value}" for name, value in (row["wildcards"] or {}).items())
        name = (f"{rule} ({wildcards})" if wildcards else rule) if rule else str(path.with_name(stem))
        step = rule or (str(path.parent) if path.parent.name else stem.partition(".")[0])
        node = tidy_name(row["node"] or "")
        identity = ascii([stem, *(row[figure] for figure in FIGURES)])
        yield Job(
            hashlib.blake2b(identity.encode(), digest_size=8).hexdigest(),
            tidy_name(name) or UNKNOWN,
            tidy_name(step) or UNKNOWN,
            "completed",
            {"work_seconds": row["s"]} | _usage(row) | _facts(row),
            attempt=1,
            node=None if node.lower() in MISSING else node,
        )


def _usage(row: dict[str, Any]) -> dict[str, float]:
    # A job that ended before it was sampled is written as zeros.
    if not row["max_rss"] or row["s"] < FIRST_SAMPLE_SECONDS:
        return {}
    usage = {column: round(row[name] * MIB) for name, column in SIZES.items() if row[name] is not None}
    if not row["max_vms"]:
        usage.pop(SIZES["max_vms"], None)
    # Some versions write 0 in both CPU columns for every rule.
    if row["cpu_time"]:
        usage["cpu_seconds"] = row["cpu_time"]
    elif row["mean_load"]:
        usage["cpu_seconds"] = min(round(row["mean_load"] / 100 * row["s"], 3), values.MAX_NUMBER)
    return usage


def _facts(row: dict[str, Any]) -> dict[str, float]:
    facts = dict.fromkeys(("cpus", "threads"), row["threads"]) if row["threads"] is not None else {}
    resources, inputs = row["resources"] or {}, row["input_size_mb"]
    for name, unit in (("mem_mb", 10**6), ("mem_mib", MIB)):
        if (amount := _amount_in(resources.get(name))) is not None:
            facts["memory_bytes"] = round(amount * unit)
    sizes = [None] if inputs is None else list(map(_amount_in, inputs.values()))
    if None not in sizes and (total := _amount_in(sum(filter(None, sizes)))) is not None:
        facts["input_bytes"] = round(total * MIB)
    return facts
