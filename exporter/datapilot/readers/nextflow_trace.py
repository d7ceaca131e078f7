"""Nextflow's trace file (TraceFileObserver.groovy), in raw or human units."""

import re
from pathlib import Path

from datapilot.labels import MAX_LABEL_LENGTH, tidy_name
from datapilot.readers import nextflow_fields as fields
from datapilot.readers.nextflow_rows import split_rows
from datapilot.readers.source import ReadOptions, Source
from datapilot.readers.table import Header, Row, Table, check_header, find_header
from datapilot.records import Launch, Quality

FORMAT = "Nextflow trace"
_KNOWN = frozenset((*fields.READ, *fields.UNREAD))
_EVERYDAY = frozenset(("name", "status", "start", "time", "memory", "cpus", "queue", "read_bytes", "attempt"))
_IDENTIFYING = frozenset(("task_id", "hash", "native_id", "name", "process", "tag", "status", "workdir"))
_GENERIC_FOLDERS = ("pipeline_info", "results", "reports", "stats", "out", "output", "logs")
_ENDS_WHOLE = re.compile(r"-|.*[B%]|[\d.,]+ms|.*[\d.,]s|.*:\d\d\.\d{3}|\d{13}")


def _known_columns(names: list[str]) -> int:
    known = _KNOWN.intersection(names)
    # Other tables share some of these names. A trace has few columns of its own, or names its tasks.
    is_trace = len(known) > 1 and known - _EVERYDAY and (known & _IDENTIFYING or len(known) == len(names))
    return len(known) if is_trace else 0


def recognises(source: Source) -> bool:
    return find_header(source.head, _known_columns) is not None


def read(source: Source, options: ReadOptions) -> list[Launch]:
    header = find_header(source.text, _known_columns)
    if header is None:
        raise source.error("has no header of a Nextflow trace", 1)
    check_header(source, header, fields.READ)
    rows = split_rows(source, header)
    notes, doubtful = [], False
    if rows and not source.text.rstrip(" ").endswith("\n") and source.text.rpartition("\n")[2].strip():
        line = rows[-1][0]
        if options.growing or _is_cut(rows, header):
            rows.pop()
            notes.append(f"Line {line} is unfinished, and was left out. Import again when it is written.")
        elif doubtful := _may_be_cut(rows[-1][1][-1], header.names[-1]):
            notes.append(f"Line {line} has no line end. If it is still being written, import again later.")
    for line, cells in rows:
        if len(cells) != len(header.names):
            raise source.error(f"has {len(cells)} fields, but the header has {len(header.names)}", line)

    table = Table(source.path, header.names, rows)
    instants = fields.instants_of(table, options.timezone)
    jobs = fields.jobs_from(table, instants)
    if doubtful:
        jobs[-1] = jobs[-1]._replace(quality=int(Quality.DOUBTFUL))
    jobs, repeats = fields.distinct(jobs)
    if repeats:
        notes.append(f"Rows that repeat another row's task, hash and figures were counted once: {repeats}.")
    if len({job.task_id for job in jobs if job.task_id}) < sum(1 for job in jobs if job.task_id):
        notes.append("Task ids repeat, so it pools several launches. They count as one run; split it to compare them.")
    shortfalls = [*fields.advice(header.names, jobs), *instants.notes()]
    name = name_from_path(Path(source.location))
    return [Launch(source.location, FORMAT, name, jobs, notes=notes, shortfalls=shortfalls)]


def _may_be_cut(cell: str, name: str) -> bool:
    return name in fields.READ and name != "status" and not _ENDS_WHOLE.fullmatch(cell.strip()[-64:])


def _is_cut(rows: list[Row], header: Header) -> bool:
    """Whether a last row without a line end is plainly unfinished. Editors save whole rows that way too."""
    cells, name = rows[-1][1], header.names[-1]
    if len(cells) != len(header.names):
        return len(cells) < len(header.names)
    last = cells[-1].strip()
    above = [cell for _, row in rows[:-1] if (cell := row[-1].strip()) not in ("-", "0")]
    if name not in fields.READ or last == "-":
        return False
    if not last:
        return "" not in above
    if name in ("status", "error_action"):
        return last.lower() not in (*fields.STATUSES, *fields.ACTIONS)
    if name in fields.TEXTS or name in ("exit", "attempt", "cpus") or last == "0" or _ENDS_WHOLE.fullmatch(last):
        return False
    if name in fields.INSTANTS or re.fullmatch(r".*[ .,KMGTP]|.*[a-z] [\d.,]+", last):
        return True
    # Bare digits are the start of a figure with a unit, or shorter than every figure above them.
    return not last[-1].isalpha() and bool(above) and all(not c[-1:].isdigit() or len(c) > len(last) for c in above)


def name_from_path(path: Path) -> str:
    """A readable run name: the file's own, or its folder's where the file is just called trace."""
    stem = re.sub(r"\.(txt|csv|tsv|html?)\b|\.gz$", "", path.name, flags=re.IGNORECASE)
    own = re.sub(r"^(execution[_-])?(trace|report)([_.-]|$)", "", stem, flags=re.IGNORECASE)
    if own and not own[0].isdigit():
        name = own
    else:
        folders = [part for part in path.parent.parts[1:] if part.lower() not in _GENERIC_FOLDERS]
        # Repeats are often kept in folders called 1, 2 and 3.
        telling = folders[-2:] if folders and folders[-1].isdigit() else folders[-1:]
        name = "-".join([*telling, *([own] if own else [])])
    return tidy_name(name)[:MAX_LABEL_LENGTH].strip() or "trace"
