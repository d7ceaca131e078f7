"""The trace of the nf-co2footprint plugin (TraceFileCreator.groovy): its estimates, for tasks that Nextflow ran."""

import re
from pathlib import Path

from datapilot.model.records import Launch, Quality
from datapilot.readers.nextflow import fields
from datapilot.readers.nextflow.trace import name_from_path
from datapilot.tables import values
from datapilot.tables.delimited import Table, checked_header, find_header, quoted_rows
from datapilot.tables.instants import Instants
from datapilot.tables.source import ReadOptions, Source

FORMAT = "nf-co2footprint trace"
HEAD_JOB = "-1"
"""The task id that the plugin gives to Nextflow's own process."""
_ESTIMATES = {
    "energy_consumption": ("estimated_energy_joules", values.joules),
    "co2e": ("co2e_grams", values.grams),
}
_OF_TASK = ("task_id", "name", "status", "realtime", "%cpu", "cpus", "memory")
_EARLIER_NAMES = {"time": "realtime", "cpu_usage": "%cpu", "requested_memory": "memory"}
_DAYS = re.compile(r"(?<=\d) ?days?")
_ALONE = (
    "It has no times of day, and its CPUs and memory are those that the plugin assumed."
    " Import Nextflow's own trace or report too: the two become one run."
)


def _known_columns(names: list[str]) -> int:
    is_carbon_trace = {"task_id", "name"} <= set(names) and not _ESTIMATES.keys().isdisjoint(names)
    # A trace to which someone has joined these columns is Nextflow's own still.
    return len(names) if is_carbon_trace and {"hash", *fields.INSTANTS}.isdisjoint(names) else 0


def recognises(source: Source) -> bool:
    return find_header(source.head, _known_columns) is not None


def read(source: Source, options: ReadOptions) -> list[Launch]:
    header = checked_header(source, _known_columns, (*_OF_TASK, *_ESTIMATES))
    names = [
        name if _EARLIER_NAMES.get(name) in header.names else _EARLIER_NAMES.get(name, name) for name in header.names
    ]
    rows, notes, last_line = [], [], source.text.count("\n") + 1
    for line, cells in quoted_rows(source, header):
        if cells[names.index("task_id") :][:1] == [HEAD_JOB]:
            notes.append("The plugin's row for Nextflow itself is no task, and was left out.")
        elif line == last_line and (len(cells) < len(names) or options.growing):
            notes.append(f"Line {line} is unfinished, and was left out. Import again when it is written.")
        elif len(cells) == len(names):
            rows.append((line, cells))
        # A task that never ended has only its id and a dash.
        elif [cell.strip() for cell in cells[1:]] != ["-"]:
            raise source.error(f"has {len(cells)} fields, but the header has {len(names)}", line)
    if "realtime" in names:
        for _, cells in rows:
            cells[names.index("realtime")] = _DAYS.sub("d", cells[names.index("realtime")])
    table = Table(source.path, [name if name in (*_OF_TASK, *_ESTIMATES) else "" for name in names], rows)
    jobs = [job._replace(quality=int(Quality.PARTIAL)) for job in fields.jobs_from(table, Instants(None))]
    estimates = {column: table.column(name, parse) for name, (column, parse) in _ESTIMATES.items()}
    for place, job in enumerate(jobs):
        measures = {**job.measures, **{column: own[place] for column, own in estimates.items()}}
        # The plugin rounds a small request down to 0 GB.
        known = {c: value for c, value in measures.items() if value or (value == 0 and c != "memory_bytes")}
        jobs[place] = job._replace(measures=known)
    name = name_from_path(Path(source.location))
    return [Launch(source.location, FORMAT, name, fields.distinct(jobs)[0], notes=notes, shortfalls=[_ALONE])]
