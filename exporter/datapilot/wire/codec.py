"""Records as JSON, for the spool and for HTTP. Nothing that arrives is trusted.

msgspec decodes a record in 10 µs to our 34, of 77 to store it. It would need a second definition of every record.
"""

import io
import json
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from datapilot.errors import InputError, excerpt
from datapilot.model.labels import RUN_LABELS, UNKNOWN, checked_label, tidy_name
from datapilot.model.measures import DAEMON_MEASURES, EFFICIENCY, JOB_MEASURES, Measure
from datapilot.model.records import (
    FAILURE_ACTIONS,
    FAILURE_REASONS,
    JOB_STATUSES,
    ROLES,
    RUN_STATUSES,
    TIMELINE_COLUMNS,
    Daemon,
    FileSet,
    Job,
    Labels,
    Quality,
    Record,
    Report,
    Run,
    RunTable,
)
from datapilot.model.tags import checked_tags
from datapilot.wire import format1, spool

MAX_LINE_BYTES = 256 * 1024
MAX_DETAILS_BYTES, MAX_DETAILS_DEPTH = 64 * 1024, 8
MAX_JSON_VALUES = 500_000
"""Each takes up to 200 bytes once parsed. The largest weblog events, with a pipeline's parameters, have thousands."""
MAX_TIMELINE_POINTS = 1000
MAX_NUMBER = 2**62
LAST_TIMESTAMP = 32_503_680_000  # the year 3000

Check = Callable[[Any], Any]
Shape = TypeVar("Shape", Run, Job, Daemon, FileSet, RunTable)


def _text(value: object) -> str:
    if not isinstance(value, str) or not (tidy := tidy_name(value)):
        raise ValueError("must be text")
    return tidy


def _between(low: float, high: float, *kinds: type) -> Check:
    def check(value: Any) -> Any:
        if type(value) not in kinds or not low <= value <= high:
            kind = "number" if float in kinds else "whole number"
            raise ValueError(f"must be a {kind} from {low:g} to {high:g}")
        return value

    return check


def _one_of(choices: tuple[object, ...]) -> Check:
    def check(value: object) -> object:
        if value not in choices:
            raise ValueError(f"must be one of {', '.join(map(str, choices))}")
        return value

    return check


_count = _between(0, MAX_NUMBER, int)
_amount = _between(0, MAX_NUMBER, int, float)
_signed = _between(-MAX_NUMBER, MAX_NUMBER, int, float)
_timestamp = _between(0, LAST_TIMESTAMP, int, float)
_exit_code = _between(-(2**31), 2**32, int)
_flag = _one_of((True, False))


def _measures(table: Iterable[Measure]) -> Check:
    # Clock rounding makes some spans negative, and they are kept so.
    checks = {m.column: _signed if m.unit == "seconds" and m.kind == "gauge" else _amount for m in table}

    def check(given: object) -> object:
        # Nearly all are sound, and that is seen many times faster than what is wrong with one.
        if (
            isinstance(given, dict)
            and given.keys() <= checks.keys()
            and all(type(value) in (int, float) and 0 <= value <= MAX_NUMBER for value in given.values())
        ):
            return given
        return _checked_fields(given, checks)

    return check


def _texts(value: object) -> list[str]:
    if not isinstance(value, list):
        raise ValueError("must be a list")
    return list(map(_text, value))


def _counts(is_key: Check) -> Check:
    def check(value: object) -> dict[str, int]:
        if not isinstance(value, dict) or not all(map(is_key, value)):
            raise ValueError("must be an object of counts")
        return {key: _count(count) for key, count in value.items()}

    return check


def _times(value: object) -> dict[str, float]:
    if not isinstance(value, dict):
        raise ValueError("must be an object of times")
    return {_text(key): _timestamp(moment) for key, moment in value.items()}


def tags_from(given: object) -> dict[str, str]:
    """Check a run's tags. Raises ValueError."""
    if not isinstance(given, dict) or not all(isinstance(value, str) for value in given.values()):
        raise ValueError("must be an object of text values")
    return checked_tags(given.items())


def _details(value: object) -> object:
    if not isinstance(value, dict) or _depth(value) > MAX_DETAILS_DEPTH:
        raise ValueError(f"must be an object, nested at most {MAX_DETAILS_DEPTH} deep")
    if len(json.dumps(value, allow_nan=False)) > MAX_DETAILS_BYTES:
        raise ValueError(f"are longer than {MAX_DETAILS_BYTES:,} bytes")
    return value or None


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while nested := [v for v in level if isinstance(v, dict | list)]:
        depth += 1
        level = [inner for v in nested for inner in (v.values() if isinstance(v, dict) else v)]
    return depth


def _timeline(points: object) -> object:
    width = 1 + len(TIMELINE_COLUMNS)
    if not isinstance(points, list) or len(points) > MAX_TIMELINE_POINTS:
        raise ValueError(f"must be a list of at most {MAX_TIMELINE_POINTS:,} points")
    for point in points:
        if not isinstance(point, list) or len(point) != width or point[0] is None:
            raise ValueError(f"must have points of {width} numbers")
        for value in point:
            if value is not None:
                _amount(value)
    return points or None


CHECKS: dict[type, dict[str, Check]] = {
    Run: {
        "status": _one_of(RUN_STATUSES),
        **dict.fromkeys(("started_at", "ended_at"), _timestamp),
        "exit_code": _exit_code,
        "launch": _text,
        "upload_seconds": _amount,
        "sequence": _count,
    },
    Job: {
        **dict.fromkeys(("id", "name", "step", "node", "task_id", "fingerprint", "likeness"), _text),
        **dict.fromkeys(("scheduler_job", "array_task", "cluster", "watched_by"), _text),
        **dict.fromkeys(("provisional", "copied"), _flag),
        "nodes": _between(1, 2**31, int),
        "failure_reason": _one_of(FAILURE_REASONS),
        **dict.fromkeys(("submitted_at", "started_at", "ended_at"), _timestamp),
        "status": _one_of(JOB_STATUSES),
        "measures": _measures(JOB_MEASURES),
        "attempt": _between(1, 1_000_000, int),
        "exit_code": _exit_code,
        "on_failure": _one_of(FAILURE_ACTIONS),
        "quality": _between(min(Quality), max(Quality), int),
        "details": _details,
        "timeline": _timeline,
        "sequence": _count,
    },
    Daemon: {
        **dict.fromkeys(("id", "node", "job", "mount_point"), _text),
        **dict.fromkeys(("started_at", "taken_at"), _timestamp),
        "pid": _count,
        "measures": _measures(DAEMON_MEASURES),
        **dict.fromkeys(("owned", "used", "shared"), _flag),
    },
    RunTable: {
        **dict.fromkeys(("typed", "is_status_chosen"), _flag),
        "edit_times": _times,
        "jobs": _count,
        "jobs_by_status": _counts(JOB_STATUSES.__contains__),
        "retried_jobs": _counts(lambda key: key.isdecimal() and len(key) < 8),
        "totals": _measures(JOB_MEASURES),
        "rclone": _measures(DAEMON_MEASURES),
        "efficiency": _measures(EFFICIENCY),
        "files": _counts(bool),
        **dict.fromkeys(("caveats", "same_jobs_as"), _texts),
        "job_key": lambda value: value and _text(value),
    },
    FileSet: {
        "role": _one_of(ROLES),
        "taken_at": _timestamp,
        **dict.fromkeys(("size_bytes", "files"), _count),
        "complete": _flag,
    },
}
KINDS: dict[str, Any] = {"run": Run, "job": Job, "daemon": Daemon, "files": FileSet}
KIND_NAMES = {shape: name for name, shape in KINDS.items()} | {RunTable: "table"}
ENVELOPE_CHECKS: dict[str, Check] = {
    **dict.fromkeys(("run_id", "process", "excluded_because"), _text),
    "lost_after": _amount,
    "tags": tags_from,
    "version": lambda value: checked_label("version", _text(value)),
}


def _checked_fields(fields: object, checks: Mapping[str, Check]) -> dict[str, Any]:
    if not isinstance(fields, dict):
        raise ValueError("must be an object")
    checked = {}
    for name, value in fields.items():
        if name not in checks:
            raise ValueError(f"has the unknown field {excerpt(name)}")
        if value is not None:
            try:
                checked[name] = checks[name](value)
            except ValueError as error:
                raise ValueError(f"{name} {error}") from None
    return checked


def record_from(shape: type[Shape], fields: object) -> Shape:
    """Check one record's fields. Raises ValueError."""
    try:
        checked = _checked_fields(fields, CHECKS[shape])
    except ValueError as error:
        raise ValueError(f"the {KIND_NAMES[shape]} record: {error}") from None
    if missing := [name for name in shape._fields if name not in checked and name not in shape._field_defaults]:
        raise ValueError(f"the {KIND_NAMES[shape]} record lacks {', '.join(missing)}")
    return shape(**checked)


def labels_from(given: object) -> Labels:
    """Check a run's labels. Raises ValueError."""
    if not isinstance(given, dict) or not all(isinstance(value, str) for value in given.values()):
        raise ValueError("labels must be an object of text values")
    if strange := given.keys() - set(RUN_LABELS):
        raise ValueError(f"unknown label {excerpt(min(strange))}")
    return _checked_labels(tuple(given.items()))


@lru_cache(maxsize=256)
def _checked_labels(pairs: tuple[tuple[str, str], ...]) -> Labels:
    return Labels(**{name: checked_label(name, value) for name, value in pairs})


def load_json(content: bytes) -> dict[str, Any]:
    """Parse one JSON object. Raises ValueError."""
    if len(content) > MAX_JSON_VALUES and sum(map(content.count, b",[{")) > MAX_JSON_VALUES:
        raise ValueError(f"the JSON holds more than the limit of {MAX_JSON_VALUES:,} values")
    try:
        document = json.loads(content)
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    except ValueError:
        raise ValueError("not valid JSON") from None
    if not isinstance(document, dict):
        raise ValueError("not a JSON object")
    return document


class NewerFormatError(InputError):
    """Records that a later Datapilot wrote, and can still take in."""


def decode(content: bytes, source: object) -> list[Report]:
    """Read lines of records. One bad line refuses them all."""
    reports = []
    for number, line in enumerate(io.BytesIO(content), 1):
        if not line.strip():
            continue
        try:
            if len(line) > MAX_LINE_BYTES + 1:
                raise ValueError(f"the record is longer than {MAX_LINE_BYTES:,} bytes")
            document = load_json(line)
            version = document.pop("format", None)
            if isinstance(version, int) and version > spool.FORMAT:
                cause = f"record format {excerpt(version)} is newer than this Datapilot; upgrade it"
                raise NewerFormatError(source, cause, number)
            if version not in range(1, spool.FORMAT + 1):
                raise ValueError("the record states no format version")
            reports.append(_report_from(document))
        except ValueError as error:
            raise InputError(source, str(error), number) from None
    return reports


def _report_from(document: dict[str, Any]) -> Report:
    kind = document.pop("kind", None)
    if not isinstance(kind, str) or kind not in KINDS:
        raise ValueError(f"kind must be one of {', '.join(KINDS)}")
    labels = labels_from(document.pop("labels", {}))
    if labels.run == UNKNOWN:
        raise ValueError("the record names no run")
    record = record_from(KINDS[kind], document.pop("record", None))
    record = format1.upgraded(record) if isinstance(record, Job) else record
    return Report(labels, record, **_checked_fields(document, ENVELOPE_CHECKS))


def fields_of(record: Record | RunTable) -> dict[str, object]:
    return {name: dict(v) if isinstance(v, Mapping) else v for name, v in record._asdict().items()}


def encode(reports: Iterable[Report]) -> bytes:
    return b"".join(
        spool.line(
            KIND_NAMES[type(report.record)],
            {"labels": report.labels.known(), **{name: getattr(report, name) for name in ENVELOPE_CHECKS}},
            fields_of(report.record),
        )
        for report in reports
    )
