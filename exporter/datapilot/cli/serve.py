"""datapilot serve"""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import click

from datapilot.addresses import DEFAULT_ADDRESS, Address, parse_address
from datapilot.cli import options
from datapilot.metrics.folding import Limits
from datapilot.server import listener
from datapilot.server.app import create_app
from datapilot.server.service import Service

log = logging.getLogger(__name__)

web_options = click.option(
    "--web.listen-address",
    "address",
    envvar="DATAPILOT_LISTEN_ADDRESS",
    default=DEFAULT_ADDRESS,
    show_default=True,
    metavar="HOST:PORT",
    help="Where the exporter listens.",
)


def stop_signal() -> threading.Event:
    """An event that Ctrl-C, SIGTERM or the terminal's closing sets."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # Under nohup a hang-up stays ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: stopping.set())
    return stopping


@contextmanager
def exporter(address: str, limits: Limits, place: options.Place) -> Iterator[Address]:
    wanted = parse_address(address)
    service = Service(place.data_dir, place.spool_dir, limits)
    try:
        with listener.listening(create_app(service), wanted) as bound:
            service.start()
            yield bound
    finally:
        service.stop()


@click.command("serve")
@web_options
@options.limits
@options.place
def command(address: str, limits: Limits, place: options.Place) -> None:
    """Run the Prometheus exporter, until SIGTERM or Ctrl-C."""
    stopping = stop_signal()
    with exporter(address, limits, place) as bound:
        log.info("listening on http://%s", bound)
        stopping.wait()
