"""What `sacct` prints: parsable, in columns, or as JSON. See sacct(1)."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from datapilot import parallel
from datapilot.errors import InputError
from datapilot.model import slurm
from datapilot.model.labels import UNKNOWN
from datapilot.model.measures import BY_COLUMN
from datapilot.model.records import SCHEDULER, Job, Labels, Launch, Quality
from datapilot.readers.slurm import sacct_json, sacct_text
from datapilot.readers.slurm.entries import Entry, doubts_about
from datapilot.readers.slurm.sharing import drop_shared_energy
from datapilot.tables.delimited import MAX_ROWS, Row, Table
from datapilot.tables.instants import Instants
from datapilot.tables.source import ReadOptions, Source

FORMAT = slurm.LISTING_FORMAT
why_not_read = sacct_text.why_not_read
FIELDS_FOR = {
    "work_seconds": "ElapsedRaw",
    "pending_seconds": "Submit,Start",
    "cpu_seconds": "TotalCPU",
    **dict.fromkeys(("peak_resident_memory_bytes", "read_bytes"), "TRESUsageInTot"),
    "written_bytes": "TRESUsageOutTot",
}
MOST_NOTES = 10
_INTERRUPTED = ("REQUEUED", "NODE_FAIL", "PREEMPTED", "RESIZING")
"""States after which the same job can have another row."""

RunKey = tuple[tuple[str | None, str] | None, Labels]
"""The cluster and name of a run that nobody named, and the labels."""


class Part(NamedTuple):
    """Some of a listing's jobs, by run."""

    runs: dict[RunKey, list[Job]]
    notes: list[str]
    node_lists: dict[str, str]
    """By job id, where the job holds only the start of its list."""


def recognises(source: Source) -> bool:
    return sacct_json.recognises(source) or sacct_text.recognises(source)


def read(source: Source, options: ReadOptions) -> list[Launch]:
    if sacct_json.recognises(source):
        return _launches(source, [_part(source, sacct_json.entries(source), Instants(None))])
    listing = sacct_text.Listing(source, options.timezone)
    return _launches(source, _in_sections(source, listing) or [_part(source, *listing.entries())])


def _in_sections(source: Source, listing: sacct_text.Listing) -> list[Part]:
    """Empty if a section is refused or repeats another's job. Only the whole text can then tell what is right."""
    parts: list[Part] = []
    ids: set[str] = set()
    with suppress(InputError):
        with parallel.mapped(lambda section: _part(source, *listing.entries(section)), listing.sections()) as read:
            for part in read:
                own = [job.id for jobs in part.runs.values() for job in jobs]
                if not ids.isdisjoint(own) or len(ids) + len(own) > MAX_ROWS:
                    return []
                ids.update(own)
                parts.append(part)
        return parts
    return []


def extract_launches(
    source: Source, format_name: str, fields: Sequence[str], rows: Sequence[Row], shortfall: str
) -> list[Launch]:
    """For tools that print an extract of Slurm's accounting, given as rows of sacct's fields. sacct outranks them."""
    entries = sacct_text.entries_in(Table(source.path, fields, rows), Instants(None))
    return [
        launch._replace(
            format=format_name,
            jobs=[job._replace(quality=int(Quality.PARTIAL)) for job in launch.jobs],
            notes=[],
            shortfalls=[shortfall],
        )
        for launch in _launches(source, [_part(source, entries, Instants(None))])
    ]


def _part(source: Source, entries: Sequence[Entry], instants: Instants, remarks: Sequence[str] = ()) -> Part:
    """One run for each that a comment or Snakemake names, and one for each other job or array."""
    runs: dict[RunKey, list[Job]] = {}
    faults: list[str] = []
    node_lists = {}
    labels_in = cache(slurm.labels_in)
    for attempts in _attempts_by_job(source, entries):
        first = attempts[0].allocation
        # Accounting has the comment only once a job has ended, and so may have it for one attempt alone.
        comment = first.comment or next(filter(None, [entry.allocation.comment for entry in attempts]), "")
        labels, wrong = labels_in(comment)
        faults += wrong[:1]
        if labels.run == UNKNOWN and (launch := slurm.snakemake_run(first.name)):
            labels = labels._replace(run=launch)
        own = (first.cluster, slurm.own_run_name(first.key)) if labels.run == UNKNOWN else None
        jobs = runs.setdefault((own, labels), [])
        for entry in attempts:
            job = slurm.job_from(entry.outcome(), entry.usage(), SCHEDULER, zoneless=instants.saw_zoneless)
            jobs.append(instants.without_backward_times(job))
            if job.node != (entry.allocation.nodes or None):
                node_lists[job.id] = entry.allocation.nodes or ""
    refused = (f"In the comment of a job, {fault}; that label was left out." for fault in dict.fromkeys(faults))
    return Part(runs, [*instants.notes(), *remarks, *doubts_about(entries), *refused], node_lists)


def _launches(source: Source, parts: Sequence[Part]) -> list[Launch]:
    runs: dict[RunKey, list[Job]] = {}
    for part in parts:
        for key, jobs in part.runs.items():
            if (known := runs.setdefault(key, jobs)) is not jobs:
                known += jobs
    notes = list(dict.fromkeys(note for part in parts for note in part.notes))[:MOST_NOTES]
    found = set().union(*[job.measures for jobs in runs.values() for job in jobs])
    if "energy_joules" in found:
        node_lists = {job: nodes for part in parts for job, nodes in part.node_lists.items()}
        if sharing := drop_shared_energy(list(runs.values()), node_lists):
            notes.append(
                f"Jobs whose energy was left out, since they shared a node with another of the listing: {sharing:,}."
            )
    location, missing = source.location, _missing(found)
    return [
        Launch(location, FORMAT, _name_of(jobs[0]), jobs, notes=notes, shortfalls=missing, fragment=True, labels=labels)
        for (_, labels), jobs in runs.items()
    ]


def _name_of(job: Job) -> str:
    return slurm.own_run_name(job.allocation or UNKNOWN)


def _attempts_by_job(source: Source, entries: Sequence[Entry]) -> list[list[Entry]]:
    by_job: dict[tuple[str | None, str], list[Entry]] = defaultdict(list)
    for entry in entries:
        by_job[entry.allocation.cluster, entry.allocation.key].append(entry)
    return [_numbered(source, rows) if len(rows) > 1 else rows for rows in by_job.values()]


def _numbered(source: Source, rows: list[Entry]) -> list[Entry]:
    """A requeue repeats a job's id. So do listings that were joined, and those rows count once."""
    attempts: list[Entry] = []
    for entry in sorted(rows, key=lambda entry: _began(entry.allocation) or 0):
        if not attempts:
            attempts.append(entry)
            continue
        before, now = attempts[-1].allocation, entry.allocation
        if _contradict(before, now):
            advice = "a spreadsheet turns the step 7.0 into the job 7, so use the original file"
            raise source.error(f"job {now.key} has two rows that differ and overlap in time; {advice}", entry.line)
        if _began(now) == _began(before) and (before.state not in _INTERRUPTED or now.state == before.state):
            if now.has_ended or not before.has_ended:
                attempts[-1] = replace(entry, allocation=now._replace(attempt=before.attempt))
        else:
            is_retry = slurm.STATUSES[before.state] != "completed"
            attempts.append(replace(entry, allocation=now._replace(attempt=before.attempt + is_retry)))
    return attempts


def _contradict(before: slurm.Allocation, now: slurm.Allocation) -> bool:
    if not (before.has_ended and now.has_ended) or before.state in _INTERRUPTED:
        return False
    overlap = _began(now) == _began(before) or (_began(now) or 0) < (before.ended_at or 0)
    return overlap and now._replace(attempt=before.attempt) != before


def _began(allocation: slurm.Allocation) -> float | None:
    return allocation.submitted_at or allocation.started_at


def _missing(found: set[str]) -> list[str]:
    if not (missing := [column for column in FIELDS_FOR if column not in found]):
        return []
    titles = ", ".join(BY_COLUMN[column].title for column in missing)
    fields = ",".join(dict.fromkeys(FIELDS_FOR[column] for column in missing))
    return [f"Missing: {titles}. sacct gives them with the fields {fields}, without -X, once a job has ended."]
