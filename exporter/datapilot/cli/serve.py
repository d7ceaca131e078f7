"""datapilot serve"""

import click

from datapilot.cli import options
from datapilot.metrics.folding import Limits
from datapilot.server import listener
from datapilot.server.app import create_app
from datapilot.server.service import Service


@click.command("serve")
@click.option(
    "--web.listen-address",
    "address",
    envvar="DATAPILOT_LISTEN_ADDRESS",
    default=listener.DEFAULT_ADDRESS,
    show_default=True,
    metavar="HOST:PORT",
    help="Where to listen.",
)
@options.limits
@options.place
def command(address: str, limits: Limits, place: options.Place) -> None:
    """Run the Prometheus exporter, until SIGTERM or Ctrl-C."""
    wanted = listener.parse_address(address)
    service = Service(place.data_dir, place.spool_dir, limits)
    try:
        server = listener.listen(create_app(service), wanted)
        service.start()
        listener.serve_until_signalled(server)
    finally:
        service.stop()
