"""What `cwl-metrics fetch` prints (github.com/inutano/cwl-metrics): JSON or TSV, in its 2018 or its later form.

Each figure is the maximum over samples of a container's cgroup. A step too short for one has null or 0.
"""

from collections.abc import Iterator
from typing import Any

from datapilot.model.labels import MAX_LABEL_LENGTH, UNKNOWN, tidy_name
from datapilot.model.records import Job, Labels, Launch, Run
from datapilot.tables import json_document, values
from datapilot.tables.delimited import Table, check_row_count, checked_header, find_header, read_table
from datapilot.tables.instants import Instants
from datapilot.tables.source import ReadOptions, Source

FORMAT = "CWL-metrics table"
JSON_KEY = "CWL-metrics"
SHORT_ID_LENGTH = 12
"""The TSV's length of a container's id."""
REQUIRED = ("container_id", "stepname", "workflow_id")
TEXTS = (*REQUIRED, "workflow_name", "hostname", "instance_type", "tool_status", "container_image", "container_name")
SIZES = ("memory_max_usage", "memory_cache", "blkio_total_bytes", "total_inputfile_size")
AMOUNTS = ("cpu_total_percent", "container_elapsed_sec", "elapsed_time")
TIMES = ("docker_start_date", "docker_end_date", "workflow_start_date", "workflow_end_date")
COLUMNS = (*TEXTS, *SIZES, *AMOUNTS, *TIMES, "container_exit_code")
JSON_NAMES = {
    "container_image": "docker_image",
    "container_elapsed_sec": "docker_elapsed_sec",
    "container_exit_code": "docker_exit_code",
}
STATUSES = {"success": "completed", "failed": "failed", "permanentfail": "failed", "temporaryfail": "failed"}
SHORTFALL = (
    "CWL-metrics has peak CPU but no CPU time, and does not tell reads from writes. Peak memory is its"
    " memory_max_usage less memory_cache. `datapilot cwl` measures more."
)

Row = dict[str, Any]


def _score(names: list[str]) -> int:
    return len(set(COLUMNS) & set(names)) if set(REQUIRED) <= set(names) else 0


def _is_json(source: Source) -> bool:
    return "".join(source.head[:200].split()).startswith(f'{{"{JSON_KEY}":')


def recognises(source: Source) -> bool:
    return _is_json(source) or ("stepname" in source.head.lower() and find_header(source.head, _score) is not None)


def read(source: Source, options: ReadOptions) -> list[Launch]:
    if _is_json(source):
        table = _json_table(source)
    else:
        table, _ = read_table(source, checked_header(source, _score, COLUMNS)).without_added_rows()
    instants = Instants(options.timezone)
    parsers = (
        (TEXTS, tidy_name),
        (SIZES, values.count),
        (AMOUNTS, values.percent),
        (TIMES, instants.seconds),
        (("container_exit_code",), values.integer_between(-(2**31), 2**31 - 1)),
    )
    records = table.records({name: parse for names, parse in parsers for name in names})
    workflows: dict[str, dict[str, Row]] = {}
    for (line, _), record in zip(table.rows, records, strict=True):
        row: Row = dict.fromkeys(COLUMNS) | record
        for name in ("workflow_id", "container_id"):
            if not row[name]:
                raise source.error(f"a step has no {name}", line)
        if row["tool_status"] is None and row["container_exit_code"] is None:
            raise source.error("a step has no tool_status; the file may have been cut short", line)
        workflows.setdefault(row["workflow_id"], {})[row["container_id"][:SHORT_ID_LENGTH]] = row
    return [_launch(source, steps, instants.notes()) for steps in workflows.values()]


def _json_table(source: Source) -> Table:
    rows: list[tuple[int, list[str]]] = []
    try:
        for fields in _steps(json_document.parse(source, source.text)[JSON_KEY]):
            check_row_count(source, len(rows) + 1, 0)
            # The document is one line, so there is none to name.
            rows.append((0, [json_document.as_cell(fields.get(JSON_NAMES.get(name, name))) for name in COLUMNS]))
    except (TypeError, KeyError, AttributeError, OverflowError, ValueError):
        raise source.error(f"{JSON_KEY} is not a list of workflows, each with its steps by container id") from None
    return Table(source.path, COLUMNS, rows)


def _steps(workflows: Any) -> Iterator[Row]:
    for workflow in workflows:
        for container, step in workflow["steps"].items():
            sizes = list((step.get("input_files") or {}).values())
            own = {
                "container_id": container,
                "total_inputfile_size": sum(map(float, sizes)) if sizes and None not in sizes else None,
            }
            yield workflow | (workflow.get("platform") or {}) | step | (step.get("metrics") or {}) | own


def _launch(source: Source, steps: dict[str, Row], notes: list[str]) -> Launch:
    first = next(iter(steps.values()))
    pipeline = (first["workflow_name"] or "").rpartition("/")[2].removesuffix(".cwl")[: MAX_LABEL_LENGTH - 10].strip()
    return Launch(
        source.location,
        FORMAT,
        f"{pipeline or 'cwl'}-{first['workflow_id'][:8]}".strip(),
        [_job(container, row) for container, row in steps.items()],
        Run(started_at=first["workflow_start_date"], ended_at=first["workflow_end_date"], launch=first["workflow_id"]),
        notes,
        [SHORTFALL],
        labels=Labels(pipeline=pipeline or UNKNOWN, compute=(first["instance_type"] or UNKNOWN)[:MAX_LABEL_LENGTH]),
    )


def _job(container: str, row: Row) -> Job:
    usage, cache = row["memory_max_usage"], row["memory_cache"]
    measures = {
        # The 2018 form counts the time between samples, so its 0 means that there was just one.
        "work_seconds": row["elapsed_time"] or None
        if row["container_elapsed_sec"] is None
        else row["container_elapsed_sec"],
        "peak_cpu_cores": row["cpu_total_percent"] / 100 if row["cpu_total_percent"] else None,
        "peak_resident_memory_bytes": usage - cache if usage and cache is not None and usage > cache else None,
        "input_bytes": row["total_inputfile_size"],
    }
    details = {
        "image": row["container_image"] or row["container_name"],
        "instance_type": row["instance_type"],
        **{name: int(row[name]) for name in SIZES[:3] if row[name]},
    }
    by_exit_code = "completed" if row["container_exit_code"] == 0 else "failed"
    return Job(
        container,
        row["stepname"] or UNKNOWN,
        row["stepname"] or UNKNOWN,
        STATUSES.get((row["tool_status"] or "").lower(), by_exit_code),
        {column: value for column, value in measures.items() if value is not None},
        attempt=1,
        exit_code=row["container_exit_code"],
        node=row["hostname"],
        started_at=row["docker_start_date"],
        ended_at=row["docker_end_date"],
        fingerprint=container,
        details={name: value for name, value in details.items() if value} or None,
    )
