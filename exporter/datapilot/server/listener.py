"""Serve the routes in the background, with limits on what one client can hold up."""

import contextlib
import logging
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cheroot import wsgi
from cheroot.server import HTTPConnection, HTTPRequest
from flask import Flask

from datapilot.addresses import Address, why_unavailable
from datapilot.errors import DatapilotError
from datapilot.server.webconfig import WebConfigFile
from datapilot.wire.launch_codec import MAX_LAUNCHES_BYTES

THREADS = 32
SILENCE_SECONDS = 10
HEADER_SECONDS = 10
REQUEST_SECONDS = 300
MAX_HEADER_BYTES = 64 * 1024

log = logging.getLogger(__name__)


@contextmanager
def _cut_off_after(seconds: float, connection: socket.socket) -> Iterator[None]:
    """A socket's own timeout starts again with every byte, so it never ends a trickle."""

    def cut_off() -> None:
        with contextlib.suppress(OSError):
            # SSLSocket's own method would drop the TLS state under the thread that is reading.
            socket.socket.shutdown(connection, socket.SHUT_RDWR)

    timer = threading.Timer(seconds, cut_off)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


class _Request(HTTPRequest):
    def parse_request(self) -> None:
        self.scheme = b"https" if isinstance(self.conn.socket, ssl.SSLSocket) else b"http"
        with _cut_off_after(HEADER_SECONDS, self.conn.socket):
            super().parse_request()

    def respond(self) -> None:
        with _cut_off_after(REQUEST_SECONDS, self.conn.socket):
            super().respond()

    def send_headers(self) -> None:
        # A refused client hears why only if its body is read. Cheroot would hold all of it in memory.
        while getattr(self.rfile, "remaining", 0) > 0:
            if not self.rfile.read(min(self.rfile.remaining, 64 * 1024)):
                self.close_connection = True
                break
        super().send_headers()


class _Connection(HTTPConnection):
    """Shakes hands in a worker. Cheroot's own TLS does so while accepting, where one silent client stops all."""

    RequestHandlerClass = _Request

    def __init__(self, server: "_Server", sock: socket.socket, *more: Any) -> None:
        context = server.web_config.current()[0].tls
        self._needs_handshake = context is not None
        if context is not None:
            sock = context.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        super().__init__(server, sock, *more)

    def communicate(self) -> bool:
        if self._needs_handshake:
            self._needs_handshake = False
            try:
                with _cut_off_after(HEADER_SECONDS, self.socket):
                    self.socket.do_handshake()
            except OSError as error:
                if isinstance(error, ssl.SSLError) and error.reason == "HTTP_REQUEST":
                    self._refuse_plain_http()
                return False
        return bool(super().communicate())  # type: ignore[no-untyped-call]

    def _refuse_plain_http(self) -> None:
        # Not 400, which tells a client that its records are invalid and need not be kept.
        head = b"HTTP/1.0 426 Upgrade Required\r\nServer: Datapilot\r\n\r\n"
        with contextlib.suppress(OSError):
            socket.socket.sendall(self.socket, head + b"This exporter speaks TLS: use https://.\n")
            socket.socket.shutdown(self.socket, socket.SHUT_WR)
            with _cut_off_after(HEADER_SECONDS, self.socket):
                while socket.socket.recv(self.socket, MAX_HEADER_BYTES):
                    pass


class _Server(wsgi.Server):
    ConnectionClass = _Connection
    max_request_header_size = MAX_HEADER_BYTES
    max_request_body_size = MAX_LAUNCHES_BYTES
    web_config: WebConfigFile

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        # Below ERROR these are clients that went away.
        if level >= logging.ERROR:
            log.error("%s", msg, exc_info=traceback)


@contextmanager
def listening(app: Flask, address: Address, web_config: WebConfigFile) -> Iterator[Address]:
    """Yield the address that was bound. Requests under way are answered before it closes."""
    # Cheroot would bury the cause in one message for all of a host's addresses.
    if cause := why_unavailable(address):
        raise DatapilotError(f"cannot listen on {address}: {cause}. Choose another with --web.listen-address.")
    server = _Server(
        tuple(address),
        app,
        numthreads=THREADS,
        server_name="Datapilot",
        request_queue_size=256,
        timeout=SILENCE_SECONDS,
    )
    server.web_config = web_config
    server.prepare()
    serving = threading.Thread(target=server.serve, name="listener")
    serving.start()
    try:
        yield address._replace(port=server.bind_addr[1])
    finally:
        server.stop()
        serving.join()
