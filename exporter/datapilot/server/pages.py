"""Pages for people."""

import gzip
from functools import cache

from flask import Blueprint, Response, abort, request
from werkzeug.exceptions import HTTPException

from datapilot.report import comparison_page, rendering, run_page
from datapilot.report.run_jobs import Wanted
from datapilot.server import reading
from datapilot.server.service import Service

ASSET_TYPES = {".js": "text/javascript", ".css": "text/css"}


def blueprint(service: Service) -> Blueprint:
    pages = Blueprint("pages", __name__)

    @pages.get("/")
    def home() -> Response:
        filters = reading.filters()
        with reading.own_view(service.data_dir) as db:
            if reading.has_edition(comparison_page.edition(db)):
                return _unchanged()
            page = comparison_page.render(
                db, root="./", filters=filters, keep_steps=service.limits.keep_steps, memory=service.rankings
            )
        return _page(page.html)

    @pages.get("/runs/<name:name>", merge_slashes=False)
    def run(name: str) -> Response:
        wanted = Wanted(reading.parameter("job"), reading.parameter("jobs.search") or "")
        with reading.own_view(service.data_dir) as db:
            found = reading.run_called(db, reading.path_after_runs())
            if reading.has_edition(run_page.edition(found)):
                return _unchanged()
            html = run_page.render(db, found, reading.root(), wanted)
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


def wrong_address(error: HTTPException) -> Response | None:
    """A page with a way back, if a person's browser asked. Programs get the bare sentence."""
    if request.method != "GET" or error.code not in (400, 404) or "text/html" not in request.accept_mimetypes.values():
        return None
    message = error.description if request.url_rule else "The exporter has no page at this address."
    response = _page(rendering.notice(reading.root(), "Nothing here", message or error.name))
    response.status_code = error.code
    return response


def _unchanged() -> Response:
    return Response(status=204, headers={"Cache-Control": "no-store"})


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
