"""What the pages and the JSON API share: a view of the ledger, and the parts of an address."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from flask import abort, request
from werkzeug.routing import PathConverter

from datapilot.errors import excerpt
from datapilot.model.labels import RUN_LABELS, checked_label
from datapilot.model.records import RUN_STATUSES
from datapilot.model.tags import parsed_tags, prefixed
from datapilot.store import runs
from datapilot.store.ledger import Ledger
from datapilot.store.settle import settled
from datapilot.store.summary import RunSummary, summary_of

FILTERS = (*RUN_LABELS, "tag", "status")
EDITION_HEADER = "Datapilot-Edition"


class AnyName(PathConverter):
    """Unlike a path, a run's name may start with a slash."""

    regex = ".+"
    part_isolating = False


@contextmanager
def own_view(data_dir: Path) -> Iterator[sqlite3.Connection]:
    """On a connection of its own, so that a long read delays no scrape."""
    with Ledger(data_dir) as ledger, settled(ledger) as db:
        ledger.shrink_cache()
        yield db


def has_edition(edition: str) -> bool:
    """Whether a live page asks for itself again, and already shows this."""
    return request.headers.get(EDITION_HEADER) == edition


def root() -> str:
    """The way back to `/`. Links are relative, so that they work under a proxy's prefix."""
    return "../" * (urlsplit(request.environ["REQUEST_URI"]).path.count("/") - 1) or "./"


def path_after_runs() -> str:
    """Still encoded. Cheroot decodes all of a path but %2F, which would confuse the names a/b and a%2Fb."""
    path: str = urlsplit(request.environ["REQUEST_URI"]).path
    return path.partition("/runs/")[2]


def run_called(db: sqlite3.Connection, encoded: str) -> RunSummary:
    name = unquote(encoded).strip()
    if (run := runs.named(db, name)) is None:
        abort(404, f"No run is called {excerpt(name)}.")
    return summary_of(db, run)


def parameter(name: str) -> str | None:
    if len(values := request.args.getlist(name)) > 1:
        abort(400, f"The parameter {name} is given more than once.")
    return values[0] if values else None


def one_of(name: str, choices: tuple[str, ...]) -> str | None:
    if (value := parameter(name)) is not None and value.lower() not in choices:
        abort(400, f"The parameter {name} must be one of {', '.join(choices)}, not {excerpt(value)}.")
    return value and value.lower()


def filters() -> dict[str, str]:
    """The labels, tags and status that the address asks for."""
    try:
        found = {name: checked_label(name, value) for name in RUN_LABELS if (value := parameter(name)) is not None}
    except ValueError as error:
        abort(400, f"The parameter {error}.")
    try:
        found |= prefixed(parsed_tags(request.args.getlist("tag")))
    except ValueError as error:
        abort(400, f"In the parameter tag, {error}.")
    status = one_of("status", RUN_STATUSES)
    return found | ({"status": status} if status else {})
