"""A campaign's manifest: a table of paths, each with the labels of its run."""

import glob
import os
from collections.abc import Mapping
from datetime import tzinfo
from pathlib import Path
from typing import NamedTuple

from datapilot.importing import patterns
from datapilot.model.labels import RUN_LABELS, UNKNOWN, checked_label
from datapilot.model.records import Labels
from datapilot.tables import cells
from datapilot.tables.delimited import Table, check_header, find_header, read_table
from datapilot.tables.instants import timezone_named
from datapilot.tables.source import Source

PATH_COLUMNS = ("path", "file", "trace", "folder")
COLUMNS = (*PATH_COLUMNS, *RUN_LABELS, "tags", "timezone")


class Entry(NamedTuple):
    """A file or folder to import."""

    path: Path
    labels: Labels = Labels()
    timezone: tzinfo | None = None
    origin: str = ""
    """The manifest and line that named it, for messages."""
    tags: tuple[tuple[str, str], ...] = ()

    def with_defaults(self, labels: Labels, tags: Mapping[str, str], timezone: tzinfo | None) -> "Entry":
        return self._replace(
            labels=labels._replace(**self.labels.known()),
            tags=tuple(sorted({**tags, **dict(self.tags)}.items())),
            timezone=self.timezone or timezone,
        )


def entries_at(path: Path) -> list[Entry]:
    if not patterns.is_pattern(path):
        return [Entry(path)]
    return [Entry(found, labels, tags=tuple(tags.items())) for found, labels, tags in patterns.matches(path)]


class Manifest(NamedTuple):
    """A manifest's entries, and the columns that were not read."""

    entries: list[Entry]
    unread_columns: list[str]


def _known_columns(names: list[str]) -> int:
    return len(set(COLUMNS).intersection(names)) if set(PATH_COLUMNS).intersection(names) else 0


def read_manifest(path: Path) -> Manifest:
    source = Source(path)
    source.refuse_other_containers()
    header = find_header(source.text, _known_columns)
    if header is None:
        raise source.error(f"needs a header with a path column, and any of {', '.join(RUN_LABELS)}, tags, timezone", 1)
    check_header(source, header, COLUMNS)
    table = read_table(source, header)
    path_column = next(name for name in PATH_COLUMNS if name in header.names)
    labels = zip(*(_labels(source, table, name) for name in RUN_LABELS), strict=True)
    zones = table.column("timezone", timezone_named)
    columns = (table.rows, table.cells(path_column), labels, table.column("tags", cells.tags), zones)

    entries: list[Entry] = []
    for (line, _), cell, given, tags, zone in zip(*columns, strict=True):
        if not cell.strip():
            raise source.error(f"the {path_column} cell is blank", line)
        entries += (
            entry._replace(origin=f"{path}, line {line}").with_defaults(Labels(*given), tags or {}, zone)
            for named in _paths(path.parent, cell.strip())
            for entry in entries_at(named)
        )
    if not entries:
        raise source.error("has a header but no rows", header.line)
    read = (path_column, *RUN_LABELS, "tags", "timezone")
    return Manifest(entries, [name for name in header.names if name and name not in read])


def _labels(source: Source, table: Table, name: str) -> list[str]:
    labels = []
    for (line, _), cell in zip(table.rows, table.cells(name), strict=True):
        blank = cell.strip().upper() in ("-", "NA", "N/A", "#N/A", "NULL", "NAN")
        try:
            labels.append(UNKNOWN if blank else checked_label(name, cell))
        except ValueError as error:
            raise source.error(str(error), line) from None
    return labels


def _paths(folder: Path, text: str) -> list[Path]:
    """Paths are relative to the manifest, and may be patterns or use Windows' backslashes."""
    text = os.path.expanduser(text.replace("\0", ""))
    for spelling in (text, text.replace("\\", "/").replace("\N{NO-BREAK SPACE}", " ")):
        if os.path.exists(folder / spelling):
            return [folder / spelling]
    return [folder / match for match in sorted(glob.glob(text, root_dir=folder))] or [folder / text]
