"""Pages for people."""

import gzip
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from urllib.parse import unquote, urlsplit

from flask import Blueprint, Response, abort, request
from werkzeug.routing import PathConverter

from datapilot.errors import excerpt
from datapilot.report import comparison_page, rendering, run_page
from datapilot.server.service import Service
from datapilot.store.ledger import Ledger
from datapilot.store.settle import settled

ASSET_TYPES = {".js": "text/javascript", ".css": "text/css"}


class _AnyName(PathConverter):
    """Unlike a path, a run's name may start with a slash."""

    regex = ".+"
    part_isolating = False


def blueprint(service: Service) -> Blueprint:
    pages = Blueprint("pages", __name__)
    pages.record_once(lambda state: state.app.url_map.converters.update(name=_AnyName))

    @contextmanager
    def own_view() -> Iterator[sqlite3.Connection]:
        with Ledger(service.data_dir) as ledger:
            # Reading inside `settled` could hold the write lock, and a scrape would wait for the page.
            with settled(ledger):
                pass
            with ledger.reading() as db:
                yield db

    @pages.get("/")
    def home() -> Response:
        with own_view() as db:
            page = comparison_page.render(db, root="./", keep_steps=service.limits.keep_steps)
        return _page(page.html)

    @pages.get("/runs/<name:name>", merge_slashes=False)
    def run(name: str) -> Response:
        # Cheroot decodes all of a path but %2F, which would confuse the names a/b and a%2Fb.
        as_sent = urlsplit(request.environ["REQUEST_URI"]).path.partition("/runs/")[2]
        name = unquote(as_sent).strip()
        with own_view() as db:
            html = run_page.render(db, name, root="../" * (1 + as_sent.count("/")))
        if html is None:
            abort(404, f"No run is called {excerpt(name)}.")
        return _page(html)

    @pages.get("/assets/<name>")
    def asset(name: str) -> Response:
        if (path := rendering.assets().get(name)) is None or path.suffix not in ASSET_TYPES:
            abort(404)
        compressed = _accepts_gzip()
        response = _response(_asset_bytes(name, compressed), ASSET_TYPES[path.suffix], compressed)
        response.add_etag()
        response.make_conditional(request)
        return response

    return pages


def _accepts_gzip() -> bool:
    return request.accept_encodings["gzip"] > 0


@cache
def _asset_bytes(name: str, compressed: bool) -> bytes:
    content = rendering.assets()[name].read_bytes()
    return gzip.compress(content, compresslevel=4, mtime=0) if compressed else content


def _response(body: bytes, mimetype: str, compressed: bool) -> Response:
    response = Response(body, mimetype=mimetype, headers={"Vary": "Accept-Encoding", "Cache-Control": "no-cache"})
    if compressed:
        response.content_encoding = "gzip"
    return response


def _page(html: str) -> Response:
    body, compressed = html.encode(), _accepts_gzip()
    response = _response(gzip.compress(body, compresslevel=1) if compressed else body, "text/html", compressed)
    response.headers["Content-Security-Policy"] = rendering.SERVED_POLICY
    return response
