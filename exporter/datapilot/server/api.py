"""The read-only JSON API. Its rows are those of `datapilot export` and `datapilot compare`."""

import base64
import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from flask import Blueprint, Response, abort, request
from werkzeug.exceptions import BadRequest

from datapilot.analysis import answers
from datapilot.analysis.comparison import Workload
from datapilot.analysis.contests import Survey, checked_by, column_of
from datapilot.analysis.energy import Estimator, configured_estimator
from datapilot.analysis.prices import configured_prices
from datapilot.analysis.run_values import COST, CRITERIA, WALL, Criterion, RunValues
from datapilot.errors import InputError, excerpt
from datapilot.export import rows
from datapilot.export.rows import Row
from datapilot.export.table_files import table_lines
from datapilot.model.labels import RUN_LABELS
from datapilot.server import reading
from datapilot.store import job_pages, selection

DEFAULT_LIMIT, MAX_LIMIT = 1000, 10_000
LINES_PER_CHUNK = 200
TABLE_TYPES = {"csv": "text/csv", "tsv": "text/tab-separated-values"}
FAULTY_CONFIG = "The exporter's datapilot.yaml has a fault. `datapilot compare` says what it is."
"""The file's path and content are not for every reader."""
_PAGING = ("format", "limit", "after")
Keyed = tuple[tuple[str, ...], Row]
"""A row of a ranking, after its place among the pages."""


def blueprint(data_dir: Path) -> Blueprint:
    routes = Blueprint("api", __name__, url_prefix="/api/v1")
    routes.add_url_rule("/runs", "runs", partial(_runs, data_dir))
    routes.add_url_rule("/runs/<name:name>", "run", partial(_run, data_dir), merge_slashes=False)
    routes.add_url_rule("/comparisons", "comparisons", partial(_comparisons, data_dir))
    return routes


def _streamed(data_dir: Path, rows_in: Callable[[sqlite3.Connection], Iterable[Row]]) -> Iterator[Row]:
    with reading.own_view(data_dir) as db:
        yield from rows_in(db)


def _estimator() -> Estimator:
    try:
        return configured_estimator()
    except InputError:
        abort(503, FAULTY_CONFIG)


def _runs(data_dir: Path) -> Response:
    _accept_only(*reading.FILTERS, *_PAGING)
    filters, limit, (after,) = reading.filters(), _limit(), _cursor(int) or (0,)
    estimator = _estimator()
    if table_format := _table_format():
        found = _streamed(
            data_dir, lambda db: (rows.run_row(db, run, estimator) for run in selection.matching(db, filters))
        )
        return _table(found, rows.RUN_KEYS, table_format)
    with reading.own_view(data_dir) as db:
        ids = selection.arrived_after(db, filters, after, limit + 1)
        page = [rows.run_row(db, run, estimator) for run in selection.one_by_one(db, ids[:limit])]
    return _page(page, rows.RUN_KEYS, [ids[limit - 1]] if len(ids) > limit else None)


def _run(data_dir: Path, name: str) -> Response:
    name = reading.path_after_runs()
    if name.endswith("/jobs"):
        return _jobs(data_dir, name.removesuffix("/jobs"))
    _accept_only("format")
    with reading.own_view(data_dir) as db:
        row = rows.run_row(db, reading.run_called(db, name), _estimator())
    if table_format := _table_format():
        return _table([row], rows.RUN_KEYS, table_format)
    return _json({"data": {key: row[key] for key in rows.RUN_KEYS}})


def _jobs(data_dir: Path, name: str) -> Response:
    _accept_only(*_PAGING)
    limit, after, estimator = _limit(), _cursor(str, str), _estimator()
    with reading.own_view(data_dir) as db:
        run = reading.run_called(db, name)
        if table_format := _table_format():
            found = _streamed(data_dir, lambda db: rows.job_rows(db, run, rows.attempts_of(db, run), estimator))
            return _table(found, rows.JOB_KEYS, table_format)
        keys = job_pages.keys_after(db, run.id, after, limit + 1)
        page = list(rows.job_rows(db, run, job_pages.Attempts(db, run.id).at(keys[:limit], timelines=True), estimator))
    return _page(page, rows.JOB_KEYS, keys[limit - 1] if len(keys) > limit else None)


def _comparisons(data_dir: Path) -> Response:
    _accept_only(*RUN_LABELS, "tag", "measure", "by", *_PAGING)
    filters, limit, after = reading.filters(), _limit(), _cursor(str, str, str, str)
    criterion = CRITERIA[reading.one_of("measure", tuple(CRITERIA)) or WALL.key]
    try:
        prices = configured_prices()
    except InputError:
        abort(503, FAULTY_CONFIG)
    if criterion == COST and prices is None:
        abort(400, "The parameter measure cannot be cost, because the exporter's datapilot.yaml has no prices.")
    table_format, by = _table_format(), _by()
    with reading.own_view(data_dir) as db:
        survey = Survey(RunValues(db, prices, _estimator()), filters, by)
        if problem := survey.missing_tag():
            abort(400, f"The parameter by cannot be used: {problem}.")
        if table_format:
            whole = [row for contest in survey.in_order() for row in answers.ranking_rows(contest, criterion)]
            return _table(whole, answers.ranking_keys(by), table_format)
        found = _rankings_from(survey, criterion, after, limit)
    page, cursor = _rankings_after(found, after, limit)
    return _page(page, answers.ranking_keys(by), cursor)


def _by() -> str | None:
    try:
        return None if (key := reading.parameter("by")) is None else checked_by(key)
    except ValueError as error:
        abort(400, f"The parameter by cannot be used: {error}.")


def _rankings_from(survey: Survey, criterion: Criterion, after: Sequence[str] | None, limit: int) -> list[Keyed]:
    """Whole rankings, from the cursor's on, until there is a row for the next page. No other is worked out."""
    found: list[Keyed] = []
    passed = 0
    for tried in survey.workloads:
        if len(found) - passed > limit:
            break
        if after is None or tried[0][:2] >= tuple(after[:2]):
            for row in answers.ranking_rows(survey.contest(tried), criterion):
                own = (row[column_of(survey.by)], "") if survey.by else (row["compute"], row["storage"])
                found.append(((*tried[0][:2], *own), row))
            if after and tried[0][:2] == tuple(after[:2]):
                passed = len(found)
    return sorted(found, key=lambda keyed: Workload(*keyed[0][:2]).order())


def _rankings_after(
    found: list[Keyed], after: Sequence[str] | None, limit: int
) -> tuple[list[Row], Sequence[str] | None]:
    """A new run can change ranks, but not labels. So labels decide the page, and ranks only the order within it."""
    keys = sorted(key for key, _ in found if after is None or key > tuple(after))
    taken = set(keys[:limit])
    return [row for key, row in found if key in taken], keys[limit - 1] if len(keys) > limit else None


def _accept_only(*names: str) -> None:
    """A mistyped filter would otherwise give every row, as if they all matched."""
    for name in request.args:
        if name not in names:
            abort(400, f"There is no parameter {excerpt(name)} here. This route takes {', '.join(names)}.")


def _table_format() -> str | None:
    chosen = reading.one_of("format", ("json", *TABLE_TYPES))
    return None if chosen == "json" else chosen


def _limit() -> int:
    if (text := reading.parameter("limit")) is None:
        return DEFAULT_LIMIT
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_LIMIT):
        abort(400, f"The parameter limit must be a whole number from 1 to {MAX_LIMIT}, not {excerpt(text)}.")
    return int(text)


def _cursor(*types: type) -> list[Any] | None:
    """The key of the last row that was given. Unlike a count of rows, it holds its place while others come and go."""
    if (text := reading.parameter("after")) is None:
        return None
    with suppress(ValueError, TypeError, RecursionError):
        key: list[Any] = json.loads(base64.urlsafe_b64decode(text))
        if tuple(map(type, key)) == types and all(abs(p) < 2**63 if type(p) is int else p.isprintable() for p in key):
            return key
    raise BadRequest("The parameter after is not one that this route gave. Take it from `next` as it is.")


def _page(found: Iterable[Row], keys: Sequence[str], cursor: Sequence[Any] | None) -> Response:
    return _json({"data": [{key: row[key] for key in keys} for row in found], "next": cursor and _next(cursor)})


def _next(cursor: Sequence[Any]) -> str:
    """At the address that the client used, which a proxy tells in its headers."""

    def forwarded(part: str, own: str) -> str:
        return request.headers.get(f"X-Forwarded-{part}", own).partition(",")[0].strip()

    root = (
        f"{forwarded('Proto', request.scheme)}://{forwarded('Host', request.host)}{forwarded('Prefix', '').rstrip('/')}"
    )
    after = base64.urlsafe_b64encode(json.dumps(cursor).encode()).decode()
    query = urlencode(request.args.to_dict(flat=False) | {"after": [after]}, doseq=True)
    return f"{root}{urlsplit(request.environ['REQUEST_URI']).path}?{query}"


def _json(document: object) -> Response:
    return Response(json.dumps(document) + "\n", mimetype="application/json", headers={"Cache-Control": "no-store"})


def _table(found: Iterable[Row], keys: Sequence[str], table_format: str) -> Response:
    lines = table_lines(found, keys, table_format)
    chunks = iter(lambda: "".join(islice(lines, LINES_PER_CHUNK)), "")
    return Response(chunks, mimetype=TABLE_TYPES[table_format], headers={"Cache-Control": "no-store"})
