"""One event of Nextflow's weblog (WebLogObserver.groovy in nf-weblog)."""

from collections.abc import Mapping
from typing import Any

from datapilot.errors import InputError
from datapilot.model.labels import MAX_LABEL_LENGTH, UNKNOWN, tidy_name
from datapilot.model.records import Labels, Record, Report, Run
from datapilot.readers.nextflow import fields
from datapilot.readers.nextflow.report import launch_identity
from datapilot.readers.nextflow.version import version_of
from datapilot.tables.delimited import Table
from datapilot.tables.instants import Instants

SOURCE = "the weblog event"
LOST_AFTER_SECONDS = 48 * 3600
"""A weblog has no heartbeat, and is silent for as long as its longest task runs."""


def reports_from(event: Mapping[str, Any], labels: Labels, run_id: str | None) -> list[Report]:
    """`run_id` names the `datapilot run` around the launch, which then knows the outcome better."""
    kind, name, session = (event.get(key) for key in ("event", "runName", "runId"))
    if not (isinstance(kind, str) and isinstance(name, str) and isinstance(session, str) and tidy_name(name)):
        raise InputError(SOURCE, "lacks one of event, runName and runId")
    name = tidy_name(name)[:MAX_LABEL_LENGTH].strip()
    launch = launch_identity(session, name)
    workflow = _workflow(event.get("metadata"))
    run = Run(launch=launch, status=None if run_id else _status(kind, workflow.get("success")))
    records: list[Record] = [run]
    if kind.startswith("process_"):
        if not isinstance(task := event.get("trace"), dict):
            raise InputError(SOURCE, f"is {kind}, but has no trace")
        row = ["-" if task.get(field) is None else str(task[field]) for field in fields.WITH_EVIDENCE]
        records += fields.jobs_from(Table(SOURCE, fields.WITH_EVIDENCE, [(1, row)]), Instants(None), live=True)
    labels = labels._replace(run=name) if labels.run == UNKNOWN else labels
    silence = None if run_id else LOST_AFTER_SECONDS
    version = version_of(workflow.get("revision"), workflow.get("commitId") or workflow.get("scriptId"))
    report = Report(labels, run, run_id or launch, version=version)
    return [report._replace(record=record, lost_after=silence if record is run else None) for record in records]


def _workflow(metadata: object) -> Mapping[str, Any]:
    workflow = metadata.get("workflow") if isinstance(metadata, dict) else None
    return workflow if isinstance(workflow, dict) else {}


def _status(kind: str, success: object) -> str:
    if kind != "completed":
        return "running"
    if not isinstance(success, bool):
        raise InputError(SOURCE, "is completed, but does not say whether the workflow succeeded")
    return "succeeded" if success else "failed"
