"""One task's .command.trace (command-trace.txt in Nextflow), with the files that lie beside it."""

import contextlib
import re
import zlib
from pathlib import Path

from datapilot.errors import InputError, excerpt
from datapilot.model.records import Launch, Quality
from datapilot.readers.nextflow import fields
from datapilot.readers.nextflow.trace import name_from_path
from datapilot.tables import values
from datapilot.tables.delimited import Table
from datapilot.tables.instants import Instants
from datapilot.tables.source import ReadOptions, Source

FORMAT = "Nextflow task trace"
FILE_NAME = ".command.trace"
TASK_FOLDER = re.compile(r"(?:.*/)?([0-9a-f]{2}/[0-9a-f]{6})[0-9a-f]{24}")
_KIBIBYTES = ("rss", "vmem", "peak_rss", "peak_vmem")
_TASK_NAME = re.compile(r"^(?:# NEXTFLOW TASK: (.+)|### name: '(.+)')$", re.MULTILINE)
_SHORTFALL = (
    "Task traces have no submit, start or end time, failed tasks leave none, and a work folder may hold several"
    " launches. Import the run's trace or report if there is one."
)

Cells = dict[str, tuple[int, str]]
"""Each field's line and text."""


def recognises(source: Source) -> bool:
    return source.head.lstrip().startswith(("nextflow.trace/v2", "pid state %cpu"))


def read(source: Source, options: ReadOptions) -> list[Launch]:
    lines = [(n, line.strip()) for n, line in enumerate(source.text.split("\n"), 1) if line.strip()]
    is_current = lines[0][1].startswith("nextflow.trace")
    cells = _key_values(source, lines[1:]) if is_current else _legacy(source, lines)
    row = {}
    for field in ("realtime", "%cpu", *fields.SIZES, *fields.COUNTS):
        if cells.get(field, (0, ""))[1]:
            # The current format counts CPU in tenths of a percent; the old one has what ps printed.
            scale = 1024 if field in _KIBIBYTES else 0.1 if field == "%cpu" and is_current else 1
            row[field] = f"{_figure(source, field, *cells[field]) * scale:.1f}"
    if not row:
        raise source.error("holds no figures; the task is still running, or failed", lines[-1][0])

    folder = Path(source.location).parent
    in_work_folder = TASK_FOLDER.fullmatch(str(folder))
    row |= _from_neighbours(folder) if source.path.name == FILE_NAME else {}
    row.setdefault("name", "task")
    if in_work_folder:
        row["hash"] = in_work_folder[1]
    (job,) = fields.jobs_from(Table(source.path, list(row), [(1, list(row.values()))]), Instants(options.timezone))
    if not in_work_folder:
        likeness = f"{zlib.crc32(repr(sorted(row.items())).encode()):08x}"
        job = job._replace(id=f"~{likeness}", likeness=likeness)
    # All tasks of one work folder make one run. A trace of the same run knows more, and outranks them.
    origin = folder.parent.parent if in_work_folder else Path(source.location)
    name = name_from_path(origin.parent / "trace" if origin.name in ("work", FILE_NAME) else origin)
    job = job._replace(quality=int(Quality.PARTIAL), provisional=True)
    return [Launch(str(origin), FORMAT, name, [job], shortfalls=[_SHORTFALL], fragment=True)]


def _figure(source: Source, field: str, line: int, text: str) -> float:
    try:
        return values.percent(text) if field == "%cpu" else values.count(text)
    except ValueError as error:
        raise source.error(f"{field} {excerpt(text)} {error}", line) from None


def _key_values(source: Source, lines: list[tuple[int, str]]) -> Cells:
    cells = {}
    for number, line in lines:
        key, equals, value = line.partition("=")
        if not equals:
            raise source.error(f"{excerpt(line)} is not of the form key=value", number)
        cells[key.strip().lower()] = (number, value.strip())
    return cells


def _legacy(source: Source, lines: list[tuple[int, str]]) -> Cells:
    """Before Nextflow 19.01: names, values, elapsed milliseconds."""
    names = lines[0][1].split()
    if len(lines) < 2 or len(lines[1][1].split()) != len(names):
        raise source.error(f"needs a line of {len(names)} values below its header", lines[0][0] + 1)
    cells = {name: (lines[1][0], value) for name, value in zip(names, lines[1][1].split(), strict=True)}
    return cells | ({"realtime": lines[2]} if len(lines) > 2 else {})


def _from_neighbours(folder: Path) -> dict[str, str]:
    found = {}
    with contextlib.suppress(InputError):
        if name := _TASK_NAME.search(Source(folder / ".command.run").head):
            found["name"] = name[1] or name[2]
    with contextlib.suppress(InputError):
        if re.fullmatch(r"\d{1,3}", code := Source(folder / ".exitcode").head.strip()):
            found["exit"] = code
    return found
