"""Workflow Run RO-Crates (w3id.org/ro/wfrun): Datapilot's own, and those of other tools."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from datapilot.errors import excerpt
from datapilot.model.labels import MAX_LABEL_LENGTH, tidy_name
from datapilot.model.records import Job, Launch, Quality, Run
from datapilot.readers.crate import terms
from datapilot.readers.crate.graph import (
    METADATA_NAME,
    Entity,
    Graph,
    RunActions,
    job_id_of,
    last_part,
    nextflow_hash_of,
    text_of,
)
from datapilot.readers.table import rows as table_rows
from datapilot.tables.cells import cell_of
from datapilot.tables.delimited import Table
from datapilot.tables.instants import Instants
from datapilot.tables.source import ReadOptions, Source

FORMAT = "RO-Crate"
_CONTEXT = re.compile(r"w3id\.org\\?/ro\\?/crate\\?/")
_JOB_STATUSES = {"FailedActionStatus": "failed", "ActiveActionStatus": "running", "PotentialActionStatus": "pending"}
_RUN_STATUSES = {"CompletedActionStatus": "succeeded", "FailedActionStatus": "failed"}
_DOCUMENTS = ("details", "timeline", "origin", "tags")


def recognises(source: Source) -> bool:
    head = source.head
    is_graph = head.lstrip().startswith("{") and '"@graph"' in head
    return is_graph and (_CONTEXT.search(head) is not None or source.path.name.endswith(METADATA_NAME))


def read(source: Source, options: ReadOptions) -> list[Launch]:
    graph = Graph.read(source)
    folder_or_file = source.path.absolute().parent.name if source.path.name == METADATA_NAME else source.path.stem
    name = tidy_name(folder_or_file.removesuffix("-ro-crate-metadata"))[:MAX_LABEL_LENGTH] or "crate"
    blank = Launch(source.location, FORMAT, name, [])
    try:
        launches = [
            _own(graph, run.whole, run.jobs, source, options)
            if run.whole and "run" in graph.own_terms(run.whole)
            else _foreign(graph, run, blank, Instants(options.timezone))
            for run in graph.runs()
        ]
    except ValueError as error:
        raise source.error(str(error)) from None
    return launches


def _own(graph: Graph, whole: Entity, actions: Sequence[Entity], source: Source, options: ReadOptions) -> Launch:
    """Our terms are the columns of the run and job tables."""

    def launch_of(rows: Sequence[dict[str, str]]) -> Launch:
        names = list(dict.fromkeys(name for row in rows for name in row))
        cells = ([_cell(name, row.get(name, "")) for name in names] for row in rows)
        # A line would mean nothing here, and 0 leaves it out of messages.
        table = Table(source.path, names, [(0, row) for row in cells])
        return table_rows.launches_from(table, source, options, FORMAT)[0]

    of_run = {name: value for name, value in graph.own_terms(whole).items() if name in table_rows.RUN_TABLE}
    run = launch_of([of_run])
    described = [(action, row) for action in actions if (row := graph.own_terms(action))]
    if not described:
        return run
    rows = [row for _, row in described]
    of_jobs = launch_of([{name: value for name, value in row.items() if name in table_rows.JOB_TABLE} for row in rows])
    stated = run.table and run.table._replace(totals=None, job_key=None, jobs=sum(run.table.jobs_by_status.values()))
    others = len(actions) - len(rows)
    notes = [f"Actions that are not jobs of this run were left out: {others}."] if others else []
    jobs = [
        _with_added_terms(job, terms.KEPT_KEY, graph.linked(action, "resourceUsage"))
        for job, (action, _) in zip(of_jobs.jobs, described, strict=True)
    ]
    keeper = next((i for i, job in enumerate(jobs) if terms.KEPT_OF_RUN_KEY in (job.details or {})), 0)
    # Where a crate's whole run became one job, that job holds the run's terms already.
    held = {term["@id"] for term in terms.kept_terms(jobs[keeper].details, terms.KEPT_KEY)}
    of_whole = (term for term in graph.linked(whole, "resourceUsage") if term["@id"] not in held)
    jobs[keeper] = _with_added_terms(jobs[keeper], terms.KEPT_OF_RUN_KEY, of_whole)
    return run._replace(jobs=jobs, table=stated, notes=notes)


def _with_added_terms(job: Job, key: str, usage: Iterable[Entity]) -> Job:
    """Other tools may have given the action terms that the job's details do not hold yet."""
    kept, _ = terms.to_keep(usage)
    if len(terms.kept_terms({key: kept}, key)) <= len(terms.kept_terms(job.details, key)):
        return job
    return job._replace(details={**(job.details or {}), key: kept})


def _cell(name: str, value: str) -> str:
    if name in table_rows.FIGURES:
        # In a crate, unlike a table, a point never groups digits.
        with suppress(ValueError):
            return cell_of(float(value))
    return value if name in _DOCUMENTS else cell_of(value)


def _foreign(graph: Graph, actions: RunActions, blank: Launch, instants: Instants) -> Launch:
    whole = actions.whole or {}
    count = len(actions.jobs)
    if whole:
        actions = actions._replace(jobs=[action for action in actions.jobs if not graph.is_housekeeping(action)])
    jobs: list[Job] = []
    left_out = 0
    for action in actions.jobs or ([whole] if whole else []):
        usage = list(graph.linked(action, "resourceUsage"))
        kept, lost = terms.to_keep(usage)
        details = {terms.KEPT_KEY: kept, "image": _image(graph, action)}
        if actions.jobs and not jobs:
            details[terms.KEPT_OF_RUN_KEY], lost_of_run = terms.to_keep(graph.linked(whole, "resourceUsage"))
            left_out += lost_of_run
        left_out += lost
        jobs.append(_job(graph, action, terms.measures_of(usage), details, instants))
    if not jobs:
        raise ValueError("records no run: it has no CreateAction")
    if not any(job.measures or (job.details or {}).keys() - {"image"} for job in jobs):
        raise ValueError("has nothing to measure: its actions have neither start and end times nor resourceUsage")

    run = Run(_RUN_STATUSES.get(_status(whole)), *_times(whole, instants))
    notes = instants.notes()
    if housekeeping := count - len(actions.jobs):
        notes.append(f"Actions that have no times and belong to no step were left out: {housekeeping}.")
    if not actions.jobs:
        notes.append("It records no single jobs, so the whole run is one job.")
    if left_out:
        notes.append(f"Terms past the limit of {terms.MAX_KEPT_BYTES:,} bytes an action were not kept: {left_out}.")
    is_bare = all(job.measures.keys() <= {"work_seconds"} for job in jobs)
    shortfalls = ["It gives only Work, from each action's start to its end."] if is_bare else []
    return blank._replace(jobs=jobs, run=run, notes=notes, shortfalls=shortfalls)


def _status(action: Entity) -> str:
    return last_part(text_of(action.get("actionStatus"))).rpartition(":")[2]


def _times(action: Entity, instants: Instants) -> tuple[float | None, float | None]:
    def moment(key: str) -> float | None:
        # The profile allows a date alone, which is no time to measure by.
        if ":" not in (text := text_of(action.get(key)).strip()):
            return None
        try:
            return instants.seconds(text)
        except ValueError as error:
            raise ValueError(f"the {key} {excerpt(text)} of {excerpt(action['@id'])} {error}") from None

    began, ended = moment("startTime"), moment("endTime")
    if began and ended and ended < began:
        raise ValueError(f"the action {excerpt(action['@id'])} ends before it starts")
    return began, ended


def _image(graph: Graph, action: Entity) -> str | None:
    for image in graph.linked(action, "containerImage"):
        name, registry, tag = (text_of(image.get(key)) for key in ("name", "registry", "tag"))
        return tidy_name(f"{registry}/{name}:{tag}".strip("/:") if name else image["@id"])
    return None


def _job(graph: Graph, action: Entity, measures: dict[str, float], details: dict[str, Any], instants: Instants) -> Job:
    began, ended = _times(action, instants)
    if "work_seconds" not in measures and began and ended:
        measures["work_seconds"] = round(ended - began, 6)
    step, job_id = graph.step_of(action), job_id_of(action)
    return Job(
        job_id,
        tidy_name(text_of(action.get("name"))) or step,
        step,
        _JOB_STATUSES.get(_status(action), "completed"),
        measures,
        started_at=began,
        ended_at=ended,
        fingerprint=(fingerprint := nextflow_hash_of(action)),
        likeness=None if fingerprint else job_id,
        # An engine's own trace knows more, and its figures stand where both are imported.
        quality=int(Quality.ROUNDED),
        details={key: value for key, value in details.items() if value} or None,
    )
