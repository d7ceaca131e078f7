"""Serve the routes until told to stop."""

import errno
import logging
import signal
import socket
import threading
from typing import NamedTuple

from cheroot import wsgi
from flask import Flask

from datapilot.errors import DatapilotError, excerpt

DEFAULT_ADDRESS = "127.0.0.1:10470"
THREADS = 16
CLIENT_TIMEOUT_SECONDS = 10
MAX_HEADER_BYTES = 64 * 1024

log = logging.getLogger(__name__)


class Address(NamedTuple):
    """Where to listen."""

    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    """HOST:PORT. As with other exporters, :PORT means every interface."""
    host, colon, port = text.strip().rpartition(":")
    if not colon or not port.isdecimal() or len(port) > 5 or int(port) > 65535:
        raise DatapilotError(f"{excerpt(text)} is no address to listen on; give one like {DEFAULT_ADDRESS}")
    return Address(host.strip("[]") or "0.0.0.0", int(port))


def _check_free(address: Address) -> None:
    # Cheroot would bury the cause in one message for all of a host's addresses.
    try:
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        socket.create_server(address, family=family).close()
    except OSError as error:
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise DatapilotError(
            f"cannot listen on {address}: {cause}. Choose another with --web.listen-address."
        ) from None


def listen(app: Flask, address: Address) -> wsgi.Server:
    _check_free(address)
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
    log.info("listening on http://%s", address._replace(port=server.bind_addr[1]))
    return server


def serve_until_signalled(server: wsgi.Server) -> None:
    """Return after SIGTERM or SIGINT, once the requests under way have been answered."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    serving = threading.Thread(target=server.serve, name="listener")
    serving.start()
    while serving.is_alive() and not stopping.wait(1):
        pass
    server.stop()
    serving.join()
