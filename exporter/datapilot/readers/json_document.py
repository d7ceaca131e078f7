"""JSON files, with errors that name the file and line."""

import json
from typing import Any

from datapilot.tables.source import Source


def parse(source: Source, text: str, first_line: int = 1) -> Any:
    """`text` is the whole file, or the part of it that begins on `first_line`."""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise source.error(f"is not valid JSON ({error.msg})", first_line + error.lineno - 1) from None
    except (RecursionError, ValueError):
        raise source.error("is nested too deeply, or holds a number that is too long", first_line) from None


def as_cell(value: object) -> str:
    """A value as a table would hold it, so that both forms of a format share their parsers."""
    if isinstance(value, float):
        return f"{value:.9f}"
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)
