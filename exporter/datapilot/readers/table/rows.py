"""From the rows of a run or job table to launches. docs/reference/formats.md describes the columns."""

import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from typing import Any

from datapilot.errors import InputError, excerpt
from datapilot.identity.failures import evident_reason
from datapilot.model.labels import MAX_LABEL_LENGTH, RUN_LABELS, UNKNOWN, checked_label, tidy_name
from datapilot.model.measures import DAEMON_MEASURES, EFFICIENCY, JOB_COLUMNS, JOB_MEASURES, RUN_TOTALS, Measure
from datapilot.model.records import (
    FAILURE_ACTIONS,
    FAILURE_REASONS,
    JOB_STATUSES,
    PROGRESS_KEYS,
    ROLES,
    RUN_STATUSES,
    Job,
    Labels,
    Launch,
    Remarks,
    Run,
)
from datapilot.model.tags import checked_note
from datapilot.tables import cells
from datapilot.tables.delimited import MISSING, Table
from datapilot.tables.figures import Parser, decimal_mark, measure_parser
from datapilot.tables.instants import Instants
from datapilot.tables.source import ReadOptions, Source
from datapilot.tables.values import MAX_NUMBER, integer_between, not_negative
from datapilot.wire import codec, format1, launch_codec

_JOB_TIMES = ("submitted_at", "started_at", "ended_at")
_RUN_FACTS = ("status", "started_at", "ended_at", "jobs", "origin", "tags", "note", "excluded")
_JOB_COUNTS = tuple(f"{status}_jobs" for status in JOB_STATUSES)
_RCLONE = tuple(measure._replace(column=f"rclone_{measure.column}") for measure in DAEMON_MEASURES)
_WALL = Measure("wall_seconds", "Wall", "seconds", "sum", "fact", "")
_UPLOAD = _WALL._replace(column="upload_seconds")
_FILES = (
    *(Measure(f"{role}_bytes", role, "bytes", "sum", "fact", "") for role in ROLES),
    *(Measure(f"{role}_files", role, "count", "sum", "fact", "") for role in ROLES),
)
_RUN_FIGURES = (*RUN_TOTALS, *_RCLONE, *_FILES, _WALL, _UPLOAD, *EFFICIENCY)

FIGURES = frozenset((*JOB_COLUMNS, *(measure.column for measure in _RUN_FIGURES)))
JOB_TABLE = frozenset(
    (
        *(*RUN_LABELS, "job", "step", "attempt", "status", "exit_code", "node", *_JOB_TIMES, *JOB_COLUMNS),
        *("on_failure", "failure_reason", "details", "timeline", "origin", *(f"run_{name}" for name in _RUN_FACTS)),
    )
)
RUN_TABLE = frozenset(
    (*RUN_LABELS, *_RUN_FACTS, *_JOB_COUNTS, "retried_jobs", "compared", "caveats", *(m.column for m in _RUN_FIGURES))
).union(PROGRESS_KEYS)

_SUCCESS = ("completed", "complete", "succeeded", "success", "successful", "ok", "done", "finished")
_FAILURE = dict.fromkeys(("fail", "failure", "error", "timeout"), "failed")
_job_status = cells.one_of(
    JOB_STATUSES, dict.fromkeys(_SUCCESS, "completed") | _FAILURE | dict.fromkeys(("cancelled", "canceled"), "aborted")
)
_run_status = cells.one_of(RUN_STATUSES, dict.fromkeys(_SUCCESS, "succeeded") | _FAILURE)
_yes_or_no = cells.one_of(("true", "false"), {"yes": "true", "1": "true", "no": "false", "0": "false"})
_count = integer_between(0, MAX_NUMBER)
_SHORTENED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")
ORIGIN_FIELDS = (
    *("id", "name", "task_id", "fingerprint", "likeness", "quality", "sequence"),
    *("scheduler_job", "array_task", "cluster", "nodes", "watched_by", "provisional"),
)
"""The fields of a job that have no column."""


def is_job_table(names: Sequence[str]) -> bool:
    return "step" in names or "job" in names


def launches_from(table: Table, source: Source, options: ReadOptions, format_name: str) -> list[Launch]:
    """One launch for each run of the table."""
    of_jobs = is_job_table(table.names)
    if of_jobs and "step" not in table.names:
        raise source.error("has no step column, which names each job's process or rule")
    notes = []
    if unread := [name for name in table.names if name and name not in (JOB_TABLE if of_jobs else RUN_TABLE)]:
        notes.append(f"These columns are not read: {tidy_name(', '.join(unread))}.")
    if "origin" not in table.names or not all(table.cells("origin")):
        table, left_out = table.without_added_rows()
        notes += left_out
    if "origin" in table.names:
        table = _with_literal_text(table)
    if any(_SHORTENED.fullmatch(cell) for name in FIGURES.intersection(table.names) for cell in table.cells(name)):
        notes.append("Some figures look like 1.2E+11. If a spreadsheet wrote them so, they have lost digits.")
    times = chain.from_iterable(table.cells(name) for name in table.names if name.endswith("_at"))
    instants = Instants(options.timezone, list(times))
    name = tidy_name(source.path.name.partition(".")[0])[:MAX_LABEL_LENGTH] or "table"
    blank = Launch(source.location, format_name, name, [])
    launches = (_from_job_table if of_jobs else _from_run_table)(table, instants, blank)
    notes += instants.notes()
    return [launch._replace(notes=notes) for launch in launches]


def _with_literal_text(table: Table) -> Table:
    """An export leaves what is unknown blank, so there NA is a name whose apostrophe a spreadsheet took off."""
    for place, name in enumerate(table.names):
        if name in ("run", "pipeline", "compute", "storage", "node"):
            for _, row in table.rows:
                if row[place].lower() in MISSING:
                    row[place] = cells.cell_of(row[place])
    return Table(table.path, table.names, table.rows)


def _figures(table: Table, measures: Iterable[Measure]) -> list[dict[str, float]]:
    def parser(measure: Measure) -> Parser:
        parse = measure_parser(measure, decimal_mark(table, measure.column, FIGURES.intersection(table.names)))
        # An export is taken back as it is. In a typed table, only clock rounding can excuse a negative time.
        if "origin" in table.names or measure.column in ("setup_seconds", "pending_seconds"):
            return parse
        return lambda cell: not_negative(parse(cell))

    return table.records({measure.column: parser(measure) for measure in measures if measure.column in table.names})


def _rows_by_run(table: Table) -> dict[Labels, list[int]]:
    def label(name: str) -> Callable[[str], str]:
        def parse(cell: str) -> str:
            try:
                return checked_label(name, cells.unguarded(cell))
            except ValueError as error:
                raise ValueError(f"is no label: {error}") from None

        return parse

    columns = ([value or UNKNOWN for value in table.column(name, label(name))] for name in RUN_LABELS)
    by_name: dict[object, Labels] = {}
    indexes: dict[object, list[int]] = {}
    for index, labels in enumerate(map(Labels, *columns)):
        key = labels if labels.run == UNKNOWN else labels.run
        line = table.rows[index][0]
        if by_name and (labels.run == UNKNOWN) != (next(iter(by_name.values())).run == UNKNOWN):
            raise InputError(table.path, "some rows name their run and others do not; fill in the run column", line)
        if (before := by_name.setdefault(key, labels)) != labels:
            for name, value in labels.known().items():
                if (other := getattr(before, name)) not in (UNKNOWN, value):
                    cause = f"the run {excerpt(key)} has the {name} {excerpt(value)} here, and {excerpt(other)} above"
                    raise InputError(table.path, cause, line)
            by_name[key] = before._replace(**labels.known())
        indexes.setdefault(key, []).append(index)
    return {by_name[key]: found for key, found in indexes.items()}


def _run_facts(table: Table, instants: Instants, prefix: str) -> list[dict[str, Any]]:
    parsers: tuple[Callable[[str], Any], ...]
    parsers = (_run_status, cells.instant(instants), cells.instant(instants), _count, cells.document(dict))
    parsers += (cells.tags, lambda cell: checked_note(cells.unguarded(cell)), lambda cell: _yes_or_no(cell) == "true")
    return table.records({prefix + name: parse for name, parse in zip(_RUN_FACTS, parsers, strict=True)})


def _from_job_table(table: Table, instants: Instants, blank: Launch) -> list[Launch]:
    fields = table.records(
        {
            "attempt": integer_between(1, 1_000_000),
            "status": _job_status,
            "exit_code": integer_between(-(2**31), 2**32),
            "node": lambda cell: cells.text(cell) or None,
            **dict.fromkeys(_JOB_TIMES, cells.instant(instants)),
            "on_failure": cells.one_of(FAILURE_ACTIONS, {"ignored": "ignore", "retried": "retry"}),
            "failure_reason": cells.one_of(FAILURE_REASONS, {"oom": "out_of_memory", "timeout": "time_limit"}),
            **dict.fromkeys(("details", "origin"), cells.document(dict)),
            "timeline": cells.document(list),
        },
    )
    figures, run_facts = _figures(table, JOB_MEASURES), _run_facts(table, instants, "run_")
    # A step may be called none or NA, so these two columns have no word for missing.
    steps, names = (list(map(cells.text, table.cells(column))) for column in ("step", "job"))
    launches = []
    for labels, indexes in _rows_by_run(table).items():
        jobs: dict[str, Job] = {}
        facts: dict[str, Any] = {}
        namesakes: Counter[tuple[str, object]] = Counter()
        for index in indexes:
            line = table.rows[index][0]
            if not (step := steps[index]):
                raise InputError(table.path, "step is blank", line)
            namesakes[key := (names[index] or step, fields[index].get("attempt", 1))] += 1
            try:
                job = _job(key[0], step, figures[index], fields[index], namesakes[key])
            except ValueError as error:
                raise InputError(table.path, f"the job {excerpt(key[0])}: {error}", line) from None
            if jobs.setdefault(job.id, job) is not job:
                raise InputError(table.path, f"the job {excerpt(job.name)} has the same origin as a row above", line)
            for name, value in run_facts[index].items():
                if facts.setdefault(name.removeprefix("run_"), value) != value:
                    raise InputError(table.path, f"{name} differs from that of the same run above", line)
        stated = {"jobs": facts.get("jobs"), "typed": not any("origin" in fields[index] for index in indexes)}
        launches.append(_launch(blank._replace(jobs=list(jobs.values()), labels=labels), facts, stated))
    return launches


def _job(name: str, step: str, figures: dict[str, float], given: dict[str, Any], namesake: int) -> Job:
    fields = {"status": "failed" if given.get("exit_code") else "completed", **given}
    # Kept as if a source had stated it, this would stand in the way of a scheduler's better reason.
    if fields.get("failure_reason") == evident_reason(fields["status"], fields.get("exit_code")):
        fields.pop("failure_reason", None)
    if (origin := fields.pop("origin", None)) is not None:
        derived = origin["derived"] if isinstance(origin.get("derived"), list) else ()
        kept = {key: origin[key] for key in ORIGIN_FIELDS if key in origin}
        kept["id"] = str(origin.get("id", f"{name}:{namesake}"))
        figures = {column: value for column, value in figures.items() if column not in derived}
        fields = {key: value for key, value in fields.items() if key not in derived} | kept
        return _checked({"name": name, **fields}, step, figures)
    cpu, work = figures.get("cpu_seconds"), figures.get("work_seconds")
    # `runs show` works this one out.
    if cpu is not None and work and figures.get("average_cpu_cores") == round(cpu / work, 6):
        del figures["average_cpu_cores"]
    job_id = _digest(name, fields.get("attempt", 1), namesake)
    likeness = _digest(name, fields.get("started_at"), sorted(figures.items()))
    return _checked({"id": job_id, "name": name, "likeness": likeness, **fields}, step, figures)


def _checked(fields: dict[str, Any], step: str, figures: dict[str, float]) -> Job:
    """People edit these files, so what their JSON cells give is held to the rules for live records."""
    job = codec.record_from(Job, {**fields, "step": step, "measures": {}, "copied": True})
    return format1.upgraded(job._replace(measures=figures))


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=8).hexdigest()


def _launch(launch: Launch, facts: Mapping[str, Any], stated: Mapping[str, Any]) -> Launch:
    run = Run(facts.get("status"), facts.get("started_at"), facts.get("ended_at"))
    launch = launch._replace(run=run, remarks=Remarks(**{n: facts[n] for n in Remarks._fields if n in facts}))
    try:
        return launch_codec.with_table(launch, {**facts.get("origin", {}), **stated})
    except ValueError as error:
        raise InputError(launch.source, f"the run {excerpt(launch.labels.run)}: {error}") from None


def _from_run_table(table: Table, instants: Instants, blank: Launch) -> list[Launch]:
    figures, run_facts = _figures(table, _RUN_FIGURES), _run_facts(table, instants, "")
    others = table.records({**dict.fromkeys(_JOB_COUNTS, _count), "caveats": cells.text})
    launches = []
    for labels, (index, *repeats) in _rows_by_run(table).items():
        if labels.run == UNKNOWN:
            raise InputError(table.path, "run is blank", table.rows[index][0])
        if repeats:
            cause = f"the run {excerpt(labels.run)} has a row above; a table of jobs needs a step column"
            raise InputError(table.path, cause, table.rows[repeats[0]][0])
        row, facts = figures[index], {"status": "succeeded", **run_facts[index]}
        if "wall_seconds" in row and "started_at" in facts:
            facts["ended_at"] = facts["started_at"] + row["wall_seconds"]
        elif "wall_seconds" in row and "ended_at" in facts:
            facts["started_at"] = facts["ended_at"] - row["wall_seconds"]
        elif "wall_seconds" in row:
            raise InputError(table.path, "wall_seconds needs started_at or ended_at beside it", table.rows[index][0])
        counts = {status: count for status in JOB_STATUSES if (count := others[index].get(f"{status}_jobs"))}
        if facts.get("jobs") == 0 and facts.get("origin", {}).get("jobs_unknown"):
            del facts["jobs"]
        stated = {
            "jobs": facts.get("jobs"),
            "upload_seconds": row.get("upload_seconds"),
            "totals": {m.column: row[m.column] for m in RUN_TOTALS if m.column in row},
            "jobs_by_status": counts or ({"completed": facts["jobs"]} if facts.get("jobs") else {}),
            "rclone": {m.column.removeprefix("rclone_"): row[m.column] for m in _RCLONE if m.column in row},
            "efficiency": {m.column: row[m.column] for m in EFFICIENCY if m.column in row},
            "files": {m.column: round(row[m.column]) for m in _FILES if m.column in row},
            "caveats": others[index].get("caveats", "").split(),
        }
        launches.append(_launch(blank._replace(labels=labels), facts, stated))
    return launches
