"""Routes that take records in. Each answers only once they are on disk."""

from collections.abc import Callable

from flask import Blueprint, request

from datapilot.errors import InputError
from datapilot.model.labels import tidy_name
from datapilot.model.records import Report
from datapilot.readers.nextflow import weblog as nextflow_weblog
from datapilot.server.bodies import read_body
from datapilot.server.service import Service
from datapilot.wire import codec


def blueprint(service: Service) -> Blueprint:
    routes = Blueprint("ingest", __name__, url_prefix="/api/v1")

    def take(decode: Callable[[bytes], list[Report]]) -> dict[str, int]:
        with service.counting_refusals():
            reports = decode(read_body().whole())
            service.take(reports)
        return {"stored": len(reports)}

    @routes.post("/records")
    def records() -> dict[str, int]:
        return take(lambda body: codec.decode(body, "the request"))

    @routes.post("/weblog")
    def weblog() -> dict[str, int]:
        return take(_weblog_reports)

    return routes


def _weblog_reports(body: bytes) -> list[Report]:
    try:
        labels = codec.labels_from({name: value for name, value in request.args.items() if name != "run_id"})
        event = codec.load_json(body)
    except ValueError as error:
        raise InputError(nextflow_weblog.SOURCE, str(error)) from None
    return nextflow_weblog.reports_from(event, labels, tidy_name(request.args.get("run_id", "")) or None)
