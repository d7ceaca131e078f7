"""The route behind `datapilot import --server`."""

import threading
from typing import Any

from flask import Blueprint

from datapilot.server.bodies import read_body
from datapilot.server.service import Service
from datapilot.store.files import write_file
from datapilot.store.ledger import Ledger
from datapilot.wire import launch_codec


def blueprint(service: Service) -> Blueprint:
    routes = Blueprint("launches", __name__, url_prefix="/api/v1")
    # Parsed, a body takes several times its size in memory.
    one_at_a_time = threading.Lock()

    @routes.post("/launches")
    def launches() -> dict[str, Any]:
        body = read_body(launch_codec.MAX_LAUNCHES_BYTES)
        # Its own connection: scrapes go on reading while a large file is stored.
        with one_at_a_time, Ledger(service.data_dir) as ledger:
            with service.counting_refusals():
                file = launch_codec.decode(body)
            with ledger.writing() as db:
                receipts = write_file(db, file.launches, file.labels, growing=file.growing)
        return {"receipts": [launch_codec.receipt_fields(receipt) for receipt in receipts]}

    return routes
