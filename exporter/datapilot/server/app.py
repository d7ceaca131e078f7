"""The exporter's routes."""

from collections.abc import Callable

from flask import Flask, Response, request
from prometheus_client.exposition import gzip_accepted
from werkzeug.exceptions import HTTPException

from datapilot.errors import DatapilotError
from datapilot.metrics.exporter import plain
from datapilot.server import api, cluster_page, ingest, launches, pages, runbook
from datapilot.server.reading import AnyName
from datapilot.server.service import Service
from datapilot.store.ledger import LedgerError
from datapilot.wire.body import TooLargeError

# Every Prometheus reads this version, whatever else it offers to accept.
TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"


def text_response(text: str, status: int = 200) -> Response:
    return Response(f"{text}\n", status, mimetype="text/plain")


def create_app(service: Service, guard: Callable[[], None]) -> Flask:
    """The guard sees every request, whatever its route, and raises to refuse it."""
    app = Flask(__name__, static_folder=None)
    app.before_request(guard)
    app.url_map.converters["name"] = AnyName
    app.register_blueprint(api.blueprint(service.data_dir))
    app.register_blueprint(pages.blueprint(service))
    app.register_blueprint(ingest.blueprint(service))
    app.register_blueprint(launches.blueprint(service))
    app.register_blueprint(cluster_page.blueprint(service.data_dir))
    app.add_url_rule("/runbook", "runbook", runbook.page)

    @app.get("/metrics")
    def metrics() -> Response:
        members = service.scrape()
        if gzip_accepted(request.headers.get("Accept-Encoding", "")):
            return Response(b"".join(members), content_type=TEXT_FORMAT, headers={"Content-Encoding": "gzip"})
        return Response(plain(members), content_type=TEXT_FORMAT)

    @app.get("/-/healthy")
    def healthy() -> Response:
        return text_response("Datapilot is healthy.")

    @app.get("/-/ready")
    def ready() -> Response:
        if service.problem is not None:
            return text_response(f"Datapilot is not ready: {service.problem}", 503)
        return text_response("Datapilot is ready.")

    @app.errorhandler(DatapilotError)
    def refused(error: DatapilotError) -> Response:
        return text_response(
            str(error), 503 if isinstance(error, LedgerError) else 413 if isinstance(error, TooLargeError) else 400
        )

    @app.errorhandler(HTTPException)
    def not_served(error: HTTPException) -> Response:
        if (page := pages.wrong_address(error)) is not None:
            return page
        response = text_response(error.description or error.name, error.code or 500)
        response.headers.extend(header for header in error.get_headers() if header[0] != "Content-Type")
        return response

    @app.after_request
    def with_browser_rules(response: Response) -> Response:
        response.headers["X-Content-Type-Options"] = "nosniff"
        # Pages with scripts bring a policy of their own.
        response.headers.setdefault("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
        return response

    return app
