"""Pages for people."""

import gzip
from functools import cache

from flask import Blueprint, Response, abort, request

from datapilot.report import comparison_page, rendering, run_page
from datapilot.server import reading
from datapilot.server.service import Service

ASSET_TYPES = {".js": "text/javascript", ".css": "text/css"}


def blueprint(service: Service) -> Blueprint:
    pages = Blueprint("pages", __name__)

    @pages.get("/")
    def home() -> Response:
        with reading.own_view(service.data_dir) as db:
            page = comparison_page.render(db, root="./", keep_steps=service.limits.keep_steps)
        return _page(page.html)

    @pages.get("/runs/<name:name>", merge_slashes=False)
    def run(name: str) -> Response:
        as_sent = reading.path_after_runs()
        with reading.own_view(service.data_dir) as db:
            html = run_page.render(db, reading.run_called(db, as_sent), root="../" * (1 + as_sent.count("/")))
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
