"""One imported file as JSON, for `datapilot import --server`. Nothing that arrives is trusted."""

import io
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

from datapilot.errors import InputError, excerpt
from datapilot.model.labels import MAX_LABEL_LENGTH, UNKNOWN, tidy_name
from datapilot.model.records import Job, Labels, Launch, Receipt, Remarks, Run, RunTable
from datapilot.model.slurm import LISTING_FORMAT
from datapilot.model.tags import checked_note
from datapilot.wire import codec, format1, spool
from datapilot.wire.body import Body
from datapilot.wire.json_stream import JsonStream

MAX_LAUNCHES_BYTES = 128 * 2**20
MAX_LAUNCHES = 10_000
MAX_SOURCE_LENGTH = 4096

Kind = TypeVar("Kind")


class ImportedFile(NamedTuple):
    """The arguments of `write_file`."""

    launches: Sequence[Launch]
    labels: Labels
    growing: bool


def _stated(record: Job | Run | RunTable) -> dict[str, object]:
    return {name: value for name, value in codec.fields_of(record).items() if value is not None}


def encode(file: ImportedFile) -> bytes:
    # A launch's notes and shortfalls are for the user, and stay on their side.
    launches = [
        {
            "source": launch.source,
            "format": launch.format,
            "suggested_name": launch.suggested_name,
            "fragment": launch.fragment,
            "labels": launch.labels.known(),
            "remarks": launch.remarks._asdict(),
            "given_tags": launch.given_tags,
            "run": _stated(launch.run),
            "jobs": [_stated(job) for job in launch.jobs],
            "table": launch.table and _stated(launch.table) | {"run_id": launch.run_id},
        }
        for launch in file.launches
    ]
    document = {"format": spool.FORMAT, "labels": file.labels.known(), "growing": file.growing, "launches": launches}
    return json.dumps(document, separators=(",", ":")).encode()


def _field(fields: object, name: str, kind: type[Kind]) -> Kind:
    if not isinstance(fields, dict) or not isinstance(value := fields.get(name), kind):
        raise ValueError(f"{name} is missing, or is not of type {kind.__name__}")
    return value


def _fields(stream: JsonStream, names: Collection[str], listed: str, read_list: Callable[[], object]) -> dict[str, Any]:
    """An object's fields. All but its one long list are small."""
    fields = {}
    for name in stream.keys():  # noqa: SIM118 - not a dictionary
        if name in fields or name not in names:
            raise ValueError(f"the field {excerpt(name)} is unknown, or is there twice")
        fields[name] = read_list() if name == listed else stream.value()
    return fields


def _jobs_from(stream: JsonStream) -> list[Job]:
    jobs: dict[str, Job] = {}
    for _ in stream.items():
        try:
            job = format1.upgraded(codec.record_from(Job, stream.value()))
        except ValueError as error:
            raise ValueError(f"job {len(jobs) + 1}: {error}") from None
        if jobs.setdefault(job.id, job) is not job:
            raise ValueError("two jobs have the same id")
    return list(jobs.values())


def _launches_from(stream: JsonStream) -> list[Launch]:
    launches = []
    for _ in stream.items():
        launches.append(_launch_from(_fields(stream, Launch._fields, "jobs", lambda: _jobs_from(stream))))
        if len(launches) > MAX_LAUNCHES:
            raise ValueError(f"it holds more than {MAX_LAUNCHES:,} runs")
    return launches


def _launch_from(fields: dict[str, Any]) -> Launch:
    launch = Launch(
        _field(fields, "source", str)[:MAX_SOURCE_LENGTH].encode(errors="replace").decode(),
        tidy_name(_field(fields, "format", str)),
        tidy_name(_field(fields, "suggested_name", str))[:MAX_LABEL_LENGTH] or UNKNOWN,
        _field(fields, "jobs", list),
        codec.record_from(Run, _field(fields, "run", dict)),
        fragment=_field(fields, "fragment", bool) or _field(fields, "format", str) == LISTING_FORMAT,
        labels=codec.labels_from(_field(fields, "labels", dict)),
    )
    if "remarks" in fields:
        said = _field(fields, "remarks", dict)
        note = checked_note(_field(said, "note", str)) if said.get("note") else None
        remarks = Remarks(codec.tags_from(_field(said, "tags", dict)), note, _field(said, "excluded", bool))
        launch = launch._replace(remarks=remarks, given_tags=codec.tags_from(_field(fields, "given_tags", dict)))
    return with_table(launch, _field(fields, "table", dict)) if fields.get("table") else launch


def with_table(launch: Launch, stated: Mapping[str, Any]) -> Launch:
    """Check what a table says about its run, and give that to the launch. A later version may say more."""
    table = codec.record_from(RunTable, {name: value for name, value in stated.items() if name in RunTable._fields})
    run = codec.record_from(Run, {name: stated.get(name) for name in ("launch", "exit_code", "upload_seconds")})
    run_id, first_job = (
        codec.record_from(Run, {"launch": stated.get(name)}).launch for name in ("run_id", "first_job")
    )
    if table.totals is not None and not table.job_key:
        table = table._replace(job_key=format1.key_in(first_job) if first_job else "")
    run = launch.run._replace(**{name: value for name, value in _stated(run).items() if name != "sequence"})  # type: ignore[arg-type]
    return launch._replace(run=run, run_id=run_id, table=table)


def decode(body: Body) -> ImportedFile:
    stream = JsonStream(io.TextIOWrapper(body.stream(), encoding="utf-8"), codec.MAX_LINE_BYTES)  # type: ignore[type-var]
    try:
        document = _fields(stream, ("format", *ImportedFile._fields), "launches", lambda: _launches_from(stream))
        stream.end()
        if (version := document.get("format")) not in range(1, spool.FORMAT + 1):
            raise ValueError(f"format {excerpt(version)} is not known here; use one Datapilot version on both sides")
        labels = codec.labels_from(_field(document, "labels", dict))
        return ImportedFile(_field(document, "launches", list), labels, _field(document, "growing", bool))
    except ValueError as error:
        raise InputError("the request", str(error)) from None


def receipt_fields(receipt: Receipt) -> dict[str, Any]:
    return receipt._asdict() | {"labels": receipt.labels._asdict()}


def receipt_from(fields: dict[str, Any]) -> Receipt:
    receipt = Receipt._make(fields[name] for name in Receipt._fields)
    return receipt._replace(labels=Labels(**fields["labels"]))
