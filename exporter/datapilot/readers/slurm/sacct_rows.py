"""Cut sacct's text into cells. It quotes nothing, not even a job name that holds the delimiter."""

import re
from collections.abc import Iterator
from itertools import pairwise

from datapilot.readers.slurm.entries import state_named
from datapilot.tables.delimited import (
    MAX_LINES_ABOVE_HEADER,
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
)
_FREE_TEXT = ("jobname", "comment", "workdir", "constraints", "submitline", "admincomment", "systemcomment")
_NUMERIC = ("jobid", "jobidraw", "exitcode", "submit", "start", "elapsed", "elapsedraw", "totalcpu", "alloccpus")
_EVERYDAY = frozenset(("jobid", "cluster", "comment", "workdir", "submit", "start", "end", "elapsed"))
_RULE = re.compile(r" *-{2,}(?: +-{2,})+ *")


def _plain(names: list[str]) -> list[str]:
    return [name.replace("_", "") for name in names]


def _known_columns(names: list[str]) -> int:
    known = set(READ).intersection(_plain(names))
    is_listing = known & {"jobid", "jobidraw"} and len(known) > 2 and known - _EVERYDAY
    # Snakemake's benchmarks and Datapilot's own tables share a few of these names.
    return len(known) if is_listing and not {"h:m:s", "cpu_time", "mean_load", "step"} & set(names) else 0


def header_of(text: str) -> tuple[Header, list[slice]] | None:
    """The header, and for output in columns where each one lies."""
    lines = text[: 2**16].split("\n", MAX_LINES_ABOVE_HEADER + 2)[:-1]
    for number, (above, line) in enumerate(pairwise(lines), 1):
        if _RULE.fullmatch(line):
            spans = [slice(*dashes.span()) for dashes in re.finditer("-+", line)]
            names = [_whole_name(above[span].strip().lower()) for span in spans]
            end = sum(len(earlier) + 1 for earlier in lines[: number + 1])
            return (Header(names, " ", number + 1, end), spans) if _known_columns(names) else None
    header = find_header(text, _known_columns)
    return None if header is None else (header, [])


def _whole_name(name: str) -> str:
    """A narrow column cuts its heading without a mark."""
    fitting = [known for known in READ if len(name) > 7 and known.startswith(name)]
    return fitting[0] if len(fitting) == 1 else name


def names_of(header: Header) -> list[str]:
    return _plain(header.names)


def rows_of(source: Source, header: Header, spans: list[slice]) -> Iterator[Row]:
    if not spans and _is_quoted(source, header):
        cut = quoted_rows(source, header)
    else:
        cut = _unquoted_rows(source, header, spans)
    names = names_of(header)
    for line, given in cut:
        cells = _rejoined(source, names, given, header.separator, line) if len(given) > len(names) else given
        if len(cells) < len(names):
            # Spreadsheets drop the empty cells at a row's end. sacct never does.
            if header.separator == "|" or (line > source.text.count("\n") and not source.text.endswith("\n")):
                raise source.error(f"has {len(cells)} fields, but the header has {len(names)}", line)
            cells += [""] * (len(names) - len(cells))
        yield line, cells


def _is_quoted(source: Source, header: Header) -> bool:
    """Whether a spreadsheet has been through it."""
    return len(header.separator) == 1 and (header.separator in ",;\t" or '"' in source.text[: header.end])


def _unquoted_rows(source: Source, header: Header, spans: list[slice]) -> Iterator[Row]:
    for count, text in enumerate(source.text[header.end :].split("\n"), 1):
        check_row_count(source, count, header.line + count)
        if spans:
            # Widths are in bytes.
            encoded = text.encode(errors="replace")
            cells = [encoded[span].decode(errors="ignore").strip() for span in spans]
        else:
            cells = text.split(header.separator)
        if not (is_filler(cells, header) or _RULE.fullmatch(text)):
            yield header.line + count, cells


def _rejoined(source: Source, names: list[str], cells: list[str], separator: str, line: int) -> list[str]:
    """Give the spare cells to the one text column with which the rest of the row makes sense."""
    spare = len(cells) - len(names)
    # A job's row often ends with blank cells, so these are padding only where a spreadsheet may have added them.
    unpadded = without_blank_tail(cells, len(names))
    if separator != "|" and len(unpadded) == len(names) and all(map(_fits, names, unpadded)):
        return unpadded
    readings = [
        [*cells[:at], separator.join(cells[at : at + spare + 1]), *cells[at + spare + 1 :]]
        for at, name in enumerate(names)
        if name in _FREE_TEXT
    ]
    sound = [reading for reading in readings if all(map(_fits, names, reading))]
    if len(sound) != 1:
        cause = f"has {len(cells)} fields, but the header has {len(names)}"
        raise source.error(f"{cause}; if a name or comment holds {separator!r}, give sacct another --delimiter", line)
    return sound[0]


def _fits(name: str, cell: str) -> bool:
    if name == "state":
        try:
            state_named(cell.strip())
        except ValueError:
            return False
    return name not in _NUMERIC or cell[:1].isdigit() or cell.lower() in (*MISSING, "unknown")
