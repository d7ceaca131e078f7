"""Nextflow's trace file (TraceFileObserver.groovy), in raw or human units."""

import re
from pathlib import Path

from datapilot.model.labels import MAX_LABEL_LENGTH, tidy_name
from datapilot.model.records import Launch, Quality
from datapilot.readers.nextflow import fields
from datapilot.readers.nextflow.rows import is_multiline, split_rows
from datapilot.tables.delimited import MISSING, TOTAL, Header, Row, Table, checked_header, find_header
from datapilot.tables.source import ReadOptions, Source

FORMAT = "Nextflow trace"
_KNOWN = frozenset((*fields.READ, *fields.UNREAD))
_EVERYDAY = frozenset(("name", "status", "start", "time", "memory", "cpus", "queue", "read_bytes", "attempt"))
_IDENTIFYING = frozenset(("task_id", "hash", "native_id", "name", "process", "tag", "status", "workdir"))
_GENERIC_FOLDERS = ("pipeline_info", "results", "reports", "stats", "out", "output", "logs")
_ENDS_WHOLE = re.compile(r"-|.*[B%]|.*\dm?s")
_ENDS_SHORT = re.compile(r".*[ .,KMGTP]|.*[a-z] [\d.,]+|(?:[6-9]\d|\d{3})m")
_WHOLE_SHAPES = {
    **dict.fromkeys(fields.INSTANTS, re.compile(r".*:\d\d\.\d{3}|\d{13}|0")),
    "hash": re.compile(r"\w\w/\w{6,}"),
    "status": re.compile("|".join(fields.STATUSES), re.IGNORECASE),
    "error_action": re.compile("|".join(fields.ACTIONS), re.IGNORECASE),
}


def _known_columns(names: list[str]) -> int:
    known = _KNOWN.intersection(names)
    # Other tables share some of these names. A trace has few columns of its own, or names its tasks.
    is_trace = len(known) > 1 and known - _EVERYDAY and (known & _IDENTIFYING or len(known) == len(names))
    is_list_of_launches = {"timestamp", "run_name", "session_id"} <= set(names)
    return len(known) if is_trace and not is_list_of_launches else 0


def header_of(text: str) -> Header | None:
    return find_header(text, _known_columns)


def recognises(source: Source) -> bool:
    return header_of(source.head) is not None


def read(source: Source, options: ReadOptions) -> list[Launch]:
    header = checked_header(source, _known_columns, fields.READ)
    rows = split_rows(source, header)
    notes, doubtful = [], False
    has_open_line = bool(source.text[source.text.rfind("\n") + 1 :].strip())
    if rows and (has_open_line or is_multiline(header)):
        line, cells = rows[-1]
        # A script's own line ends do not finish its row.
        if len(cells) < len(header.names) or (has_open_line and (options.growing or _is_cut(rows, header))):
            rows.pop()
            notes.append(f"Line {line} is unfinished, and was left out. Import again when it is written.")
        elif doubtful := has_open_line and _may_be_cut(cells[-1].strip(), header.names[-1]):
            notes.append(f"Line {line} has no line end. If it is still being written, import again later.")
    for line, cells in rows:
        if len(cells) != len(header.names):
            raise source.error(f"has {len(cells)} fields, but the header has {len(header.names)}", line)
    if added := _added_lines(source, header, rows):
        doubtful = doubtful and rows[-1][0] not in added
        rows = [row for row in rows if row[0] not in added]
        notes.append(f"Lines of totals or units were left out: {', '.join(map(str, sorted(added)[:10]))}.")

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


def _added_lines(source: Source, header: Header, rows: list[Row]) -> set[int]:
    """Rows of totals or units that someone added in a spreadsheet. As jobs they would double the sums."""
    stated = [header.names.index(name) for name in ("status", "task_id", "hash") if name in header.names]
    if not stated:
        return {line for line, cells in rows[-1:] if TOTAL.fullmatch(cells[0].strip())}
    # Nextflow gives every task all three, so the first that the file has tells a task from anything else.
    key, added = stated[0], set()
    strays = {
        cell
        for cell in {cells[key] for _, cells in rows}
        if cell.strip().lower() in MISSING or TOTAL.fullmatch(cell.strip())
    }
    for line, cells in rows if strays else ():
        if cells[key] in strays:
            if any(TOTAL.fullmatch(cell.strip()) for cell in cells) or not re.search(r"\d", "".join(cells)):
                added.add(line)
            elif cells[key].strip() != "-":
                raise source.error(f"has no {header.names[key]}, which every task has; fill it in or delete it", line)
    return added


def _may_be_cut(last: str, name: str) -> bool:
    if name not in fields.READ or name in _WHOLE_SHAPES:
        return False
    return name in fields.TEXTS or not _ENDS_WHOLE.fullmatch(last[-64:])


def _is_cut(rows: list[Row], header: Header) -> bool:
    """Whether a last row without a line end is plainly unfinished. Editors save whole rows that way too."""
    cells, name = rows[-1][1], header.names[-1]
    last = cells[-1].strip()[-64:]
    if len(cells) > len(header.names) or name not in fields.READ or last == "-":
        return False
    above = [cell for _, row in rows[:-1] if (cell := row[-1].strip()) not in ("-", "0")]
    if not last:
        return "" not in above
    if shape := _WHOLE_SHAPES.get(name):
        # A spreadsheet may have spelled the whole column in another way.
        return not shape.fullmatch(last) and not any(len(c) <= len(last) and not shape.fullmatch(c) for c in above)
    if name in fields.TEXTS or name in ("exit", "attempt", "cpus") or last == "0" or _ENDS_WHOLE.fullmatch(last):
        return False
    if _ENDS_SHORT.fullmatch(last):
        return True
    # Bare digits under figures that all have a unit are the start of another such figure.
    return last[-1].isdigit() and bool(above) and not any(cell[-1:].isdigit() for cell in above)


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
