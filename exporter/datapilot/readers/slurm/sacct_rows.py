"""Cut sacct's text into cells. It quotes nothing, not even text that holds the delimiter or a line break."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import NamedTuple

from datapilot.model.slurm import STATUSES
from datapilot.tables.delimited import (
    MAX_LINES_ABOVE_HEADER,
    MAX_ROWS,
    MISSING,
    Header,
    Row,
    check_row_count,
    find_header,
    is_filler,
    quoted_rows,
    without_blank_tail,
)
from datapilot.tables.source import Source

READ = (
    *("jobid", "jobidraw", "jobname", "cluster", "comment", "workdir", "state", "exitcode", "nodelist"),
    *("submit", "start", "end", "elapsed", "elapsedraw", "totalcpu", "usercpu", "systemcpu"),
    *("alloccpus", "ncpus", "reqcpus", "reqmem", "nnodes", "allocnodes", "ntasks", "alloctres", "reqtres"),
    *("maxrss", "maxvmsize", "maxdiskread", "maxdiskwrite", "tresusageintot", "tresusageouttot"),
    "consumedenergyraw",
)
JOB_ID = re.compile(
    r"(?P<job>\d{1,10})(?:_(?P<task>\d{1,10})|_\[(?P<waiting>[^\]]*)\]|\+(?P<part>\d{1,4}))?(?:\.(?P<step>[\w+]+))?",
    re.ASCII,
)
MAX_SPARE_CELLS = 500
SECTION_LENGTH = 2**16
"""In characters. All that is made from so few stays in a core's cache."""
FEWEST_SECTIONS = 8

_MULTILINE = ("comment", "submitline", "admincomment", "systemcomment", "extra")
_FREE_TEXT = (*_MULTILINE, "jobname", "workdir", "constraints", "stdin", "stdout", "stderr")
_COMMA_LISTS = ("jobid", "nodelist", "flags")
_STATE = re.compile(rf"(?:{'|'.join(STATUSES)}|\w+\+)(?: by .*)?", re.IGNORECASE)
_FIGURE = re.compile(r"\d[^=]*|INVALID")
_SHAPES = {
    **dict.fromkeys(("submit", "start", "end"), re.compile(r"[^=]*\d[^=]*")),
    **dict.fromkeys(("exitcode", "elapsed", "elapsedraw", "totalcpu", "alloccpus", "ncpus", "reqcpus"), _FIGURE),
    **dict.fromkeys(("nnodes", "reqmem", "maxrss", "maxvmsize"), _FIGURE),
    **dict.fromkeys(("jobid", "jobidraw"), JOB_ID),
    "state": _STATE,
    "nodelist": re.compile(r"(?:[\w.-]|\[[\d,-]+\]|,(?=[a-z]))+|None assigned", re.IGNORECASE),
}
_TRES = re.compile(r"[^=,]+=[^=,]*(?:,[^=,]+=[^=,]*)*")
_EVERYDAY = frozenset(("jobid", "cluster", "comment", "workdir", "submit", "start", "end", "elapsed"))
_RULE = re.compile(r" *-{2,}(?: +-{2,})+ *")
_SPILLED = re.compile(rb"[\d:.-]*")
_ROW_OF_JOB = re.compile(r"\n *0*(\d{1,10})(?:[_+]\d+|_\[[^\]\n]*\])? *\|", re.ASCII)


class Stretch(NamedTuple):
    """Some whole lines of a text."""

    first_line: int
    start: int
    end: int


def names_of(cells: list[str]) -> list[str]:
    return [name.replace("_", "") for name in cells]


def _known_columns(names: list[str]) -> int:
    known = set(READ).intersection(names_of(names))
    is_listing = known & {"jobid", "jobidraw"} and len(known) > 2 and known - _EVERYDAY
    # Snakemake's benchmarks and Datapilot's own tables share a few of these names, and so does a pasted command.
    is_other = {"h:m:s", "cpu_time", "mean_load", "step"} & set(names) or "sacct" in names[0]
    return len(known) if is_listing and not is_other else 0


def any_own_field(names: list[str]) -> int:
    """A looser test of a header, for one that lacks what a listing needs."""
    return len(set(READ).intersection(names_of(names)) - _EVERYDAY - {"state"}) if len(names) > 1 else 0


def header_of(text: str, score: Callable[[list[str]], int] = _known_columns) -> tuple[Header, list[slice]] | None:
    """The header, and for output in columns where each one lies."""
    lines = text[: 2**16].split("\n", MAX_LINES_ABOVE_HEADER + 2)[:-1]
    for number, (above, line) in enumerate(pairwise(lines), 1):
        if _RULE.fullmatch(line):
            spans = [slice(*dashes.span()) for dashes in re.finditer("-+", line)]
            names = [_whole_name(above[span].strip().lower()) for span in spans]
            end = sum(len(earlier) + 1 for earlier in lines[: number + 1])
            return (Header(names, " ", number + 1, end), spans) if score(names) else None
    header = find_header(text, score)
    return None if header is None else (header, [])


def _whole_name(name: str) -> str:
    """A narrow column cuts its heading without a mark."""
    fitting = [known for known in READ if len(name) > 7 and known.startswith(name)]
    return fitting[0] if len(fitting) == 1 else name


def has_row_without_header(text: str) -> bool:
    """Whether one of the first lines has both a job's id and a state."""
    rows = (re.split(r"[|,;\s]+", line.strip()) for line in text.split("\n", 5)[:5])
    states = {state if len(state) <= 10 else f"{state[:9]}+" for state in STATUSES} | STATUSES.keys()
    return any(any(map(JOB_ID.fullmatch, cells)) and not states.isdisjoint(cells) for cells in rows)


def sections(source: Source, header: Header) -> list[list[Stretch]]:
    """A long listing in parts that can be read apart, since all attempts and tasks of a job are in one part.

    There are none unless the text is as `sacct --parsable2` prints it, with the id first.
    """
    text = source.text
    is_parsable = header.separator == "|" and names_of(header.names)[0] == "jobid" and not _is_quoted(source, header)
    if not is_parsable or len(text) < FEWEST_SECTIONS * SECTION_LENGTH:
        return []
    found: dict[int, list[Stretch]] = defaultdict(list)
    section_of: dict[str, int] = {}
    (line, start, _), section = _all_rows(source, header), 0
    for row in _ROW_OF_JOB.finditer(text, header.end - 1):
        if (home := section_of.setdefault(row[1], row.start() // SECTION_LENGTH)) != section:
            found[section].append(Stretch(line, start, row.start()))
            line += text.count("\n", start, row.start() + 1)
            start, section = row.start() + 1, home
    found[section].append(Stretch(line, start, len(text)))
    return list(found.values())


def _is_quoted(source: Source, header: Header) -> bool:
    """A spreadsheet may have been through it."""
    return len(header.separator) == 1 and (header.separator in ",;\t" or '"' in source.text[: header.end])


def _all_rows(source: Source, header: Header) -> Stretch:
    check_row_count(source, source.text.count("\n", header.end) + 1, header.line + MAX_ROWS + 1)
    return Stretch(header.line + 1, header.end, len(source.text))


def rows_of(source: Source, header: Header, spans: list[slice], section: Sequence[Stretch] = ()) -> Iterator[Row]:
    """Of one section, or else of the whole text."""
    names, separator = names_of(header.names), header.separator
    if not spans and _is_quoted(source, header):
        lines = quoted_rows(source, header)
    else:
        lines = _unquoted_rows(source, header, spans, section or [_all_rows(source, header)])
    for line, given in _with_line_breaks(lines, names, separator):
        cells = given
        if len(given) > len(names) and len(readings := _readings(names, given, separator)) == 1:
            (cells,) = readings
        if len(cells) != len(names):
            cause = f"has {len(cells)} fields, but the header has {len(names)}"
            if len(cells) > len(names):
                raise source.error(f"{cause}; if a field holds {separator!r}, give sacct another --delimiter", line)
            # Spreadsheets drop the empty cells at a row's end. sacct never does.
            if separator == "|" or (not source.text.endswith("\n") and line > source.text.count("\n")):
                raise source.error(cause, line)
            cells += [""] * (len(names) - len(cells))
        yield line, cells


def _unquoted_rows(source: Source, header: Header, spans: list[slice], section: Sequence[Stretch]) -> Iterator[Row]:
    numbered = (enumerate(source.text[start:end].split("\n"), first_line) for first_line, start, end in section)
    for line, text in chain.from_iterable(numbered):
        cells = text.split() if spans else text.split(header.separator)
        if text[:1].isdigit() and not spans:
            yield line, cells
        elif not (is_filler(cells, header) or _RULE.fullmatch(text) or (spans and text.startswith("#"))):
            cells = _in_columns(source, text, spans, line) if spans else cells
            if not (spans and is_filler(list(map(_whole_name, map(str.lower, cells))), header)):
                yield line, cells


def _in_columns(source: Source, text: str, spans: list[slice], line: int) -> list[str]:
    """Widths are in bytes. sacct never cuts a span such as 12-19:12:00, which pushes the rest of the row right."""
    encoded, cells, shift = text.encode(errors="replace"), [], 0
    for span in spans:
        start, stop = span.start + shift, span.stop + shift
        if encoded[stop : stop + 1].strip():
            spilled = _SPILLED.match(encoded, start)
            if not spilled or spilled.end() <= stop or encoded[spilled.end() : spilled.end() + 1].strip():
                raise source.error("does not line up with the header's columns; run sacct with --parsable2", line)
            shift, stop = shift + spilled.end() - stop, spilled.end()
        cells.append(encoded[start:stop].decode(errors="ignore").strip())
    return cells


def _with_line_breaks(lines: Iterator[Row], names: list[str], separator: str) -> Iterator[Row]:
    """Join the lines of each row whose comment or command line has several."""
    width = len(names)
    first = next((place for place, name in enumerate(names) if name in _MULTILINE), width)
    key = next((place for place, name in enumerate(names[:first]) if name in ("jobid", "jobidraw", "state")), None)
    ends_open = names[-1] in _MULTILINE

    def continues(row: list[str], cells: list[str]) -> bool:
        if len(row) <= first:
            return False
        if len(row) >= width and not ends_open:
            return not _readings(names, row, separator)
        if key is None:
            return len(row) < width or len(cells) == 1
        return not (len(cells) > key + 1 and _SHAPES[names[key]].fullmatch(cells[key].strip()))

    above: Row | None = None
    for line, cells in lines:
        if above and (len(above[1]) < width or len(cells) < width) and continues(above[1], cells):
            # Only the start of such text is ever used.
            above[1][-1:] = [f"{above[1][-1][:5000]}\n{cells[0]}", *cells[1:]]
            continue
        if above:
            yield above
        above = line, cells
    if above:
        yield above


def _readings(names: list[str], cells: list[str], separator: str) -> list[list[str]]:
    """Up to two ways to give the spare cells to columns that may hold the separator, so that the row makes sense."""
    # A job's row often ends with blank cells, so these are padding only where a spreadsheet may have added them.
    unpadded = without_blank_tail(cells, len(names))
    if separator != "|" and len(unpadded) == len(names) and all(map(_fits, names, unpadded)):
        return [unpadded]
    if (spare := len(cells) - len(names)) > MAX_SPARE_CELLS:
        return []
    by_spare_used: dict[int, list[list[str]]] = {0: [[]]}
    for place, name in enumerate(names):
        stretches = name in _FREE_TEXT or (separator == "," and (name in _COMMA_LISTS or "tres" in name))
        before, by_spare_used = by_spare_used, {}
        for used, readings in before.items():
            for until in range(used, spare + 1 if stretches else used + 1):
                if _fits(name, cell := separator.join(cells[place + used : place + until + 1])):
                    found = by_spare_used.setdefault(until, [])
                    found += ([*reading, cell] for reading in readings[: 2 - len(found)])
    return by_spare_used.get(spare, [])


def _fits(name: str, cell: str) -> bool:
    if (cell := cell.strip()).lower() in (*MISSING, "unknown") and name not in ("jobid", "state"):
        return True
    if name in _MULTILINE or "\n" in cell:
        return name in _MULTILINE
    shape = _TRES if "tres" in name else _SHAPES.get(name)
    return shape is None or shape.fullmatch(cell) is not None
