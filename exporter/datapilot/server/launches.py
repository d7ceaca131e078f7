"""The route behind `datapilot import --server`."""

import pickle
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from flask import Blueprint

from datapilot.errors import DatapilotError, InputError
from datapilot.server.bodies import read_body
from datapilot.server.service import Service
from datapilot.store.files import write_file
from datapilot.store.ledger import Ledger, LedgerError
from datapilot.wire import launch_codec
from datapilot.wire.body import Body, TooLargeError

LARGEST_IN_PLACE_BYTES = 256 * 1024
"""A larger file is stored by a process of its own. In a thread it would slow every scrape, and keep its memory."""
Answer = list[dict[str, Any]] | str
"""The receipts, or why the ledger would not take the file."""


def blueprint(service: Service) -> Blueprint:
    routes = Blueprint("launches", __name__, url_prefix="/api/v1")
    one_at_a_time = threading.Lock()

    @routes.post("/launches")
    def launches() -> dict[str, Any]:
        with service.counting_refusals():
            body = read_body(launch_codec.MAX_LAUNCHES_BYTES)
            with one_at_a_time:
                store = _store if len(body.sent) <= LARGEST_IN_PLACE_BYTES else _store_elsewhere
                answer = store(service.data_dir, body)
        # A sound file that conflicts with the ledger is its sender's to settle, and is worth no alert.
        if isinstance(answer, str):
            raise DatapilotError(answer)
        return {"receipts": answer}

    return routes


def _store(data_dir: Path, body: Body) -> Answer:
    file = launch_codec.decode(body)
    try:
        with Ledger(data_dir) as ledger, ledger.writing() as db:
            receipts = write_file(db, file.launches, file.labels, growing=file.growing)
    except InputError as conflict:
        return str(conflict)
    return list(map(launch_codec.receipt_fields, receipts))


def _store_elsewhere(data_dir: Path, body: Body) -> Answer:
    command = [sys.executable, "-P", "-c", f"import {__name__} as route; route.store_for_parent()"]
    worker = subprocess.run(command, input=pickle.dumps((data_dir, body)), stdout=subprocess.PIPE, check=False)
    if worker.returncode:
        raise LedgerError("the process that stored the file was killed; nothing of it was kept")
    refusal, answer = pickle.loads(worker.stdout)
    if refusal:
        raise refusal(answer)
    return answer if isinstance(answer, str) else list(answer)


def store_for_parent() -> None:
    answer: tuple[type[DatapilotError] | None, object]
    try:
        answer = (None, _store(*pickle.load(sys.stdin.buffer)))
    except DatapilotError as error:
        answer = (next(k for k in (LedgerError, TooLargeError, DatapilotError) if isinstance(error, k)), str(error))
    pickle.dump(answer, sys.stdout.buffer)
