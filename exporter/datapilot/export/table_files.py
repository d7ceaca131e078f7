"""Write rows as they come, so that memory holds one run at a time."""

import csv
import io
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

from datapilot.export.rows import Row
from datapilot.tables.cells import cell_of


def write_table(file: IO[str], rows: Iterable[Row], keys: Sequence[str], table_format: str) -> int:
    """Return the number of rows."""
    count = 0
    if table_format == "json":
        file.write("[")
        for row in rows:
            file.write((",\n" if count else "\n") + json.dumps({key: row[key] for key in keys}))
            count += 1
        file.write("\n]\n")
        return count
    lines = table_lines(rows, keys, table_format)
    file.write(next(lines))
    for line in lines:
        file.write(line)
        count += 1
    return count


def table_lines(rows: Iterable[Row], keys: Sequence[str], table_format: str) -> Iterator[str]:
    """The header and then each row, as CSV or TSV."""
    written = io.StringIO()
    writer = csv.writer(written, delimiter="," if table_format == "csv" else "\t", lineterminator="\n")

    def line(cells: Sequence[object]) -> str:
        written.seek(0)
        written.truncate()
        writer.writerow(cells)
        return written.getvalue()

    yield line(keys)
    # A count of samples is a number, and no spreadsheet changes a time that names its zone.
    as_they_are = {key for key in keys if key == "samples" or key.endswith("_at")}
    for row in rows:
        yield line([row[key] if key in as_they_are else cell_of(row[key]) for key in keys])
