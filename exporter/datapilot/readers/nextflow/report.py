"""Nextflow's execution report (ReportObserver.groovy), which has every field in raw units."""

import contextlib
import html
import json
import re
from pathlib import Path
from typing import Any

from datapilot.errors import InputError
from datapilot.model.labels import MAX_LABEL_LENGTH, tidy_name
from datapilot.model.records import Job, Launch, Remarks, Run
from datapilot.model.tags import VERSION
from datapilot.readers.nextflow import fields
from datapilot.readers.nextflow import trace as nextflow_trace
from datapilot.readers.nextflow.version import version_of
from datapilot.tables.delimited import Table, check_row_count
from datapilot.tables.instants import Instants
from datapilot.tables.source import ReadOptions, Source

FORMAT = "Nextflow report"
_DATA = re.compile(r'window\.data\s*=\s*(?=\{\s*"trace"\s*:)')
_RUN_NAME = re.compile(r"<samp>\[([^<\]]{1,200})\]</samp>|<title>\[([^<\]]{1,200})\]")
_CARBON_TITLE = re.compile(r"<title>[^<]{0,300}Footprint Report", re.IGNORECASE)
_SESSION = re.compile(r"Workflow session</dt>\s*<dd[^>]{0,100}>\s*<code>([^<]{1,100})</code>")
_REVISION = re.compile(r"revision <code>([^<]{0,200})</code> \(commit hash <code>([^<]{1,100})</code>")
_SCRIPT_ID = re.compile(r"Script ID</dt>\s*<dd[^>]{0,100}>\s*<code>([^<]{1,100})</code>")
_OUTCOME = re.compile(r"Workflow execution completed (un)?successfully")


def recognises(source: Source) -> bool:
    head = source.head.lower()
    is_report = head.lstrip().startswith("<") and ("nextflow workflow report" in head or bool(_DATA.search(head)))
    return is_report and not is_carbon_report(source)


def is_carbon_report(source: Source) -> bool:
    """The nf-co2footprint plugin's page is made from a copy of Nextflow's."""
    is_named_so = source.path.name.startswith("co2footprint_report")
    return source.head.lstrip().startswith("<") and (is_named_so or _CARBON_TITLE.search(source.head) is not None)


def read(source: Source, options: ReadOptions) -> list[Launch]:
    text = source.text
    start = max((match.end() for match in _DATA.finditer(text)), default=None)
    if start is None:
        cause = "is a Nextflow report without its task data; it may have been cut short"
        raise source.error(cause, text.count("\n") + 1)
    page, line = text[:start], text.count("\n", 0, start) + 1
    tasks = _tasks(source, text[start:], line)

    named, session, outcome = _RUN_NAME.search(page), _SESSION.search(page), _OUTCOME.search(page)
    run_name = tidy_name(html.unescape(named[1] or named[2]))[:MAX_LABEL_LENGTH] if named else ""
    run = Run(
        status=("failed" if outcome[1] else "succeeded") if outcome else None,
        launch=launch_identity(session[1] if session else "", run_name) if run_name else None,
    )
    if tasks is None:
        jobs, notes = _jobs_of_trace_beside(source, options, line)
    else:
        jobs, notes = _jobs(source, tasks, line)
    if not jobs:
        run = run._replace(**_page_times(page, options))
    name = run_name or nextflow_trace.name_from_path(Path(source.location))
    return [Launch(source.location, FORMAT, name, jobs, run, shortfalls=notes, remarks=_remarks(page))]


def _remarks(page: str) -> Remarks:
    revision, script = _REVISION.search(page), _SCRIPT_ID.search(page)
    version = version_of(*revision.groups()) if revision else version_of(None, script and script[1])
    return Remarks({VERSION: version} if version else {})


def launch_identity(session: str, run_name: str) -> str:
    """A resumed launch keeps the session and gets a new name."""
    return tidy_name(f"{session.strip()}/{run_name}")


def _tasks(source: Source, script: str, line: int) -> Any:
    # JavaScript allows \' and JSON does not. Going pair by pair leaves \\' alone.
    document = re.sub(r"\\(.)", lambda pair: "'" if pair[1] == "'" else pair[0], script)
    try:
        return json.JSONDecoder(strict=False).raw_decode(document)[0]["trace"]
    except json.JSONDecodeError as error:
        raise source.error(f"its task data is damaged or cut short ({error.msg})", line + error.lineno - 1) from None
    except (RecursionError, ValueError):
        raise source.error("its task data is nested too deeply, or holds an endless number", line) from None


def _jobs(source: Source, tasks: object, line: int) -> tuple[list[Job], list[str]]:
    if not isinstance(tasks, list) or not all(isinstance(task, dict) for task in tasks):
        raise source.error("its task data is not a list of tasks", line)
    check_row_count(source, len(tasks), line)
    # Nextflow writes all tasks on the line after the assignment.
    rows = [(line + 1, [str(task.get(name, "-")) for name in fields.WITH_EVIDENCE]) for task in tasks]
    table = Table(
        source.path, fields.WITH_EVIDENCE, [(n, ["-" if c == "None" else c for c in cells]) for n, cells in rows]
    )
    instants = fields.instants_of(table, None)
    jobs, _ = fields.distinct(fields.jobs_from(table, instants))
    return jobs, [*fields.advice(fields.READ, jobs), *instants.notes()] if jobs else []


def _jobs_of_trace_beside(source: Source, options: ReadOptions, line: int) -> tuple[list[Job], list[str]]:
    """Above report.maxTasks a report lists no tasks, but it still knows the run's name and outcome."""
    stem = re.sub(r"\.html?(\.gz)?$", "", source.path.name).replace("report", "trace")
    for suffix in (".txt", ".tsv", ".csv", ".txt.gz"):
        trace = Source(source.path.with_name(stem + suffix))
        if trace.path.is_file() and nextflow_trace.recognises(trace):
            (launch,) = nextflow_trace.read(trace, options)
            return list(launch.jobs), [
                f"It lists no tasks, so they were read from {trace.path.name}.",
                *launch.notes,
                *launch.shortfalls,
            ]
    cause = "lists no tasks, because the run had more than Nextflow's report.maxTasks. Import its trace instead"
    raise InputError(source.path, cause, line)


def _page_times(page: str, options: ReadOptions) -> dict[str, Any]:
    """Only for a run without tasks: with tasks, wall time follows from them as it does in a trace."""
    times = {}
    for field, span in (("started_at", "workflow_start"), ("ended_at", "workflow_complete")):
        if found := re.search(rf'<span id="{span}">([^<]{{1,100}})</span>', page):
            # NXF_DATE_FORMAT allows any spelling.
            with contextlib.suppress(ValueError):
                times[field] = Instants(options.timezone).seconds(found[1].strip())
    return times
