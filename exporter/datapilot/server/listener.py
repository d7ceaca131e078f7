"""Serve the routes in the background."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cheroot import wsgi
from flask import Flask

from datapilot.addresses import Address, why_unavailable
from datapilot.errors import DatapilotError

THREADS = 16
CLIENT_TIMEOUT_SECONDS = 10
MAX_HEADER_BYTES = 64 * 1024


@contextmanager
def listening(app: Flask, address: Address) -> Iterator[Address]:
    """Yield the address that was bound. Requests under way are answered before it closes."""
    # Cheroot would bury the cause in one message for all of a host's addresses.
    if cause := why_unavailable(address):
        raise DatapilotError(f"cannot listen on {address}: {cause}. Choose another with --web.listen-address.")
    server = wsgi.Server(
        tuple(address),
        app,
        numthreads=THREADS,
        server_name="Datapilot",
        request_queue_size=256,
        timeout=CLIENT_TIMEOUT_SECONDS,
    )
    server.max_request_header_size = MAX_HEADER_BYTES
    server.prepare()
    serving = threading.Thread(target=server.serve, name="listener")
    serving.start()
    try:
        yield address._replace(port=server.bind_addr[1])
    finally:
        server.stop()
        serving.join()
