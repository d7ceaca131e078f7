"""datapilot serve"""

import ctypes
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import click

from datapilot.addresses import DEFAULT_ADDRESS, Address, is_loopback, parse_address
from datapilot.cli import options
from datapilot.metrics.folding import Limits
from datapilot.probe.push import read_token
from datapilot.server import listener
from datapilot.server.app import create_app
from datapilot.server.guard import HOW_TO_SET_A_TOKEN, Guard
from datapilot.server.service import Service
from datapilot.server.webconfig import WebConfigFile

SHORTEST_SOUND_TOKEN = 16
_M_ARENA_MAX = -8

log = logging.getLogger(__name__)


class Web(NamedTuple):
    """How the exporter meets the network."""

    address: str
    config_file: str | None
    token_file: str | None


class Exporter(NamedTuple):
    """An exporter that is listening."""

    service: Service
    address: Address
    scheme: str


web_options = options.bundle(
    "web",
    Web,
    {
        "address": click.option(
            "--web.listen-address",
            "address",
            envvar="DATAPILOT_LISTEN_ADDRESS",
            default=DEFAULT_ADDRESS,
            show_default=True,
            metavar="HOST:PORT",
            help="Where the exporter listens. Beyond loopback, writing needs a token.",
        ),
        "config_file": click.option(
            "--web.config.file",
            "config_file",
            envvar="DATAPILOT_WEB_CONFIG_FILE",
            metavar="FILE",
            help="TLS and basic authentication, in the format of other Prometheus exporters.",
        ),
        "token_file": options.setting(
            "token_file", "Holds the token that writers must send.  [default: DATAPILOT_TOKEN]", metavar="FILE"
        ),
    },
)


def stop_signal() -> threading.Event:
    """An event that Ctrl-C, SIGTERM or the terminal's closing sets."""
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        # Under nohup a hang-up stays ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: stopping.set())
    return stopping


def _warn_of_exposure(token: str | None, *, has_tls: bool) -> None:
    if token is None:
        log.warning("listening beyond loopback with no ingest token, so writes are refused. %s", HOW_TO_SET_A_TOKEN)
        return
    if len(token) < SHORTEST_SOUND_TOKEN:
        log.warning("the ingest token is short enough to guess; `openssl rand -hex 24` makes a sound one")
    if not has_tls:
        log.warning("the ingest token crosses the network in the clear; --web.config.file turns on TLS")


@contextmanager
def exporter(web: Web, limits: Limits, place: options.Place) -> Iterator[Exporter]:
    wanted, token, web_config = parse_address(web.address), read_token(web.token_file), WebConfigFile(web.config_file)
    config, _ = web_config.current()
    on_loopback, has_tls = is_loopback(wanted.host), config.tls is not None
    if web.config_file and not (has_tls or config.users):
        log.warning("%s is empty, so neither TLS nor passwords are on", web.config_file)
    if not on_loopback:
        _warn_of_exposure(token, has_tls=has_tls)
    # Requests go to each thread in turn, and glibc would keep for every one the most memory that it ever needed.
    with suppress(AttributeError):
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    service = Service(place.data_dir, place.spool_dir, limits, place.likely_spool_owners())
    try:
        app = create_app(service, Guard(web_config, token, on_loopback=on_loopback))
        with listener.listening(app, wanted, web_config) as bound:
            service.start()
            yield Exporter(service, bound, "https" if has_tls else "http")
    finally:
        service.stop()


@click.command("serve")
@web_options
@options.limits
@options.place
def command(web: Web, limits: Limits, place: options.Place) -> None:
    """Run the Prometheus exporter, until SIGTERM or Ctrl-C."""
    stopping = stop_signal()
    with exporter(web, limits, place) as running:
        log.info("listening on %s://%s", running.scheme, running.address)
        # Any thread may get the signal, but its handler runs only once this one wakes.
        while not stopping.wait(0.2):
            pass
