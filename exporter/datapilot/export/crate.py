"""Write runs as an RO-Crate. A new crate is an empty one that then gains their usage, as any other may."""

import json
import os
import re
import shutil
import sqlite3
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rocrate.model import ComputerLanguage, ContextEntity
from rocrate.rocrate import ROCrate

from datapilot.analysis.energy import configured_estimator
from datapilot.errors import DatapilotError, InputError, excerpt
from datapilot.export import crate_files, rows
from datapilot.export.crate_usage import Usage
from datapilot.model.units import counted
from datapilot.readers.crate.graph import METADATA_NAME, Entity, Graph
from datapilot.store import jobs
from datapilot.store.summary import RunSummary
from datapilot.tables.source import Source

MAX_RUNS = 2000
MAX_JOBS = 40_000
"""Each job is up to 50 entities, and `import` must be able to read them back."""
NO_LICENCE = "No licence is stated."
PROFILES = {
    "Process Run Crate": "https://w3id.org/ro/wfrun/process/0.5",
    "Workflow Run Crate": "https://w3id.org/ro/wfrun/workflow/0.5",
    "Provenance Run Crate": "https://w3id.org/ro/wfrun/provenance/0.5",
    "Workflow RO-Crate": "https://w3id.org/workflowhub/workflow-ro-crate/1.0",
}
_LIBRARY_LANGUAGES = {".cwl": "cwl", ".nf": "nextflow", ".smk": "snakemake", "snakefile": "snakemake", ".ga": "galaxy"}
_OTHER_LANGUAGES = {".sh": "Shell", ".bash": "Shell", ".sbatch": "Shell", ".py": "Python", ".wdl": "WDL"}


def write(
    db: sqlite3.Connection,
    runs: Sequence[RunSummary],
    folder: Path,
    *,
    workflow: Path | None = None,
    trace: Path | None = None,
    licence: str | None = None,
) -> list[str]:
    """Return what the user should hear. Whatever can be refused is refused before a file is written."""
    absences = {run.id: why for run in runs if (why := _why_no_jobs(db, run))}
    job_count = sum(run.job_count for run in runs if run.id not in absences)
    if job_count > MAX_JOBS or len(runs) > MAX_RUNS:
        raise DatapilotError(f"a crate holds at most {MAX_RUNS:,} runs and {MAX_JOBS:,} jobs; export a table instead")
    is_several, metadata, crate = len(runs) > 1, folder / METADATA_NAME, None
    content, notes = counted(job_count, "job"), list(absences.values())
    if is_several:
        content = f"{len(runs):,} runs and {content}"
        notes = [f"The ledger has only the totals of {counted(len(absences), 'run')}."] if absences else []
    elif absences:
        content = "the whole run"
    if os.path.exists(metadata):
        if is_several:
            raise DatapilotError(f"{folder} is a crate already; several runs need a new folder")
        if workflow or licence:
            raise DatapilotError(f"{folder} is a crate already, and keeps its own workflow and licence")
        graph = Graph.read(Source(metadata))
        done = f"Added the usage of {content} to the crate {folder}."
    else:
        _require_room(folder)
        workflow = workflow or _shared_workflow(db, runs)
        # Only an engine's own action could tie the steps of a Provenance Run Crate to one of several runs.
        with_workflow = "Provenance Run Crate" if job_count and not is_several else "Workflow Run Crate"
        profile = with_workflow if workflow else "Process Run Crate"
        crate = _new_crate(runs, profile, workflow, licence)
        crate.description = " ".join([crate.description, *notes])
        graph = Graph(crate.metadata.generate())
        done = f"Wrote a {profile} of {content} to {folder}."
        done += (
            f" It holds a copy of {workflow}." if workflow else f" With --workflow FILE it would be a {with_workflow}."
        )

    usage = Usage(graph, of_several=is_several)
    traces, said = _add_runs(db, runs, usage, trace, metadata)
    try:
        if crate is not None:
            folder.mkdir(parents=True, exist_ok=True)
            for entity in crate.data_entities:
                entity.write(folder)
        for file, whole in traces:
            usage.attach(name := _copy_into(folder, file), whole)
            said.append(f"Attached {file} as {name}.")
        _save(graph.document, metadata)
    except OSError as error:
        raise DatapilotError(f"cannot write the crate {folder}: {error}") from None
    return [*said, *notes, done]


def _add_runs(
    db: sqlite3.Connection, runs: Sequence[RunSummary], usage: Usage, trace: Path | None, metadata: Path
) -> tuple[list[tuple[Path, Entity]], list[str]]:
    """Return the traces to attach, each with its run's action, and why others are not."""
    traces, said, estimator = [], [], configured_estimator()
    for run in runs:
        attempts = rows.attempts_of(db, run)
        own_trace, objections = (trace, []) if trace else crate_files.trace_of(db, run)
        try:
            job_rows = list(rows.job_rows(db, run, attempts, estimator))
            whole = usage.add(rows.run_row(db, run, estimator), attempts, job_rows)
        except ValueError as error:
            raise InputError(metadata, f"cannot take the run {excerpt(run.labels.run)}: {error}") from None
        traces += [(own_trace, whole)] if own_trace else []
        said += objections
    if len(runs) > 1 and said:
        said = [f"No trace that is fit to be published is known of {counted(len(said), 'run')}."]
    return traces, said


def _shared_workflow(db: sqlite3.Connection, runs: Sequence[RunSummary]) -> Path | None:
    workflow, *others = {crate_files.workflow_of(db, run) for run in runs}
    return None if others else workflow


def _why_no_jobs(db: sqlite3.Connection, run: RunSummary) -> str | None:
    """A crate without actions for the jobs must not pass for that of a run which had none."""
    if "pruned" in run.caveats:
        cause = "were pruned from the ledger"
    elif not run.itemised and jobs.first_that_ran(db, run.id) is None:
        cause = "were not in the table or crate that it was imported from"
    else:
        return None
    return f"The run had {counted(run.job_count, 'job')}. Their single records {cause}, so only its totals are given."


def _require_room(folder: Path) -> None:
    try:
        if os.path.lexists(folder) and os.listdir(folder):
            raise DatapilotError(f"{folder} is neither empty nor a crate; name another folder")
    except OSError as error:
        raise DatapilotError(f"cannot write a crate to {folder}: {error.strerror}") from None


def _new_crate(runs: Sequence[RunSummary], profile: str, workflow: Path | None, licence: str | None) -> Any:
    # Version 0.5 of the profiles builds on RO-Crate 1.1.
    crate = ROCrate(version="1.1")
    first, *others = (run.labels.known() | dict(run.tags) for run in runs)
    shared = {name: value for name, value in first.items() if all(own.get(name) == value for own in others)}
    labels = ", ".join(f"{name} {value}" for name, value in shared.items())
    crate.name = f"A campaign of {len(runs):,} runs" if others else f"Run {runs[0].labels.run}"
    crate.description = f"Resource usage recorded by Datapilot{labels and f': {labels}'}."
    crate.license = licence or NO_LICENCE
    claimed = ["Process Run Crate"]
    if workflow is not None:
        claimed = list(dict.fromkeys([*claimed, "Workflow Run Crate", profile, "Workflow RO-Crate"]))
        title = shared.get("pipeline", workflow.name)
        language = _language(crate, workflow)
        crate.add_workflow(workflow, _plain_name(workflow), main=True, lang=language, properties={"name": title})
    for name in claimed:
        described = {"@type": "CreativeWork", "name": name, "version": PROFILES[name].rpartition("/")[2]}
        crate.root_dataset.append_to("conformsTo", crate.add(ContextEntity(crate, PROFILES[name], described)))
    return crate


def _language(crate: Any, workflow: Path) -> Any:
    kind = (workflow.suffix or workflow.name).lower()
    if kind in _LIBRARY_LANGUAGES:
        return _LIBRARY_LANGUAGES[kind]
    return crate.add(ComputerLanguage(crate, "#language", {"name": _OTHER_LANGUAGES.get(kind, "Not stated")}))


def _plain_name(file: Path) -> str:
    """A name that is also its own id, which has to be a URL, and that no crate keeps for itself."""
    name = re.sub(r"[^\w.-]", "_", file.name, flags=re.ASCII)
    return f"_{name}" if name.startswith("ro-crate-") else name


def _copy_into(folder: Path, file: Path) -> str:
    """Return the copy's name. No file of the crate is replaced."""
    content, name, number = file.read_bytes(), _plain_name(file), 1
    while os.path.lexists(copy := folder / name):
        if copy.is_file() and copy.read_bytes() == content:
            return name
        name = f"{(number := number + 1)}-{_plain_name(file)}"
    copy.write_bytes(content)
    return name


def _save(document: dict[str, Any], metadata: Path) -> None:
    """The library would write a crate that it loaded without that crate's own contexts."""
    unfinished = metadata.with_name(f".{metadata.name}.{os.getpid()}")
    try:
        with unfinished.open("w", encoding="utf-8", errors="backslashreplace") as file:
            json.dump(document, file, indent=1, ensure_ascii=False)
            file.write("\n")
        if metadata.exists():
            shutil.copymode(metadata, unfinished)
        unfinished.replace(metadata)
    finally:
        unfinished.unlink(missing_ok=True)
