"""A running exporter, as commands on other hosts reach it."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from datapilot.cli import options
from datapilot.errors import DatapilotError, InputError
from datapilot.model.records import Labels, Launch, Receipt
from datapilot.probe.push import RefusedError, Server, UnreachableError
from datapilot.store.ledger import LedgerError
from datapilot.wire import launch_codec

TIMEOUT_SECONDS = 300


class Remote(NamedTuple):
    """Where the exporter is, if anywhere, and how to trust and satisfy it."""

    server: str | None
    token_file: str | None
    ca_file: str | None

    def connect(self) -> Server:
        # Otherwise this would pass for a server that is down.
        if self.ca_file and not os.access(self.ca_file, os.R_OK):
            raise DatapilotError(f"cannot read the certificate authority's file {self.ca_file}")
        return Server(self.server or "", self.token_file, self.ca_file)


server_options = options.bundle(
    "remote",
    Remote,
    {
        "server": options.setting("server", "A running exporter, such as http://host:10470.", metavar="URL"),
        "token_file": options.setting("token_file", "Its ingest token.  [default: DATAPILOT_TOKEN]", metavar="FILE"),
        "ca_file": options.setting("ca_file", "The authority that signed its certificate.", metavar="FILE"),
    },
)


class RemoteLedger(NamedTuple):
    """Files are read here, and only their records travel: no script or command line leaves this host."""

    server: Server

    def batch(self) -> AbstractContextManager[object]:
        return nullcontext()

    def store(self, launches: Sequence[Launch], labels: Labels, *, growing: bool) -> list[Receipt]:
        source = launches[0].source
        body = launch_codec.encode(launch_codec.ImportedFile(launches, labels, growing))
        if len(body) > (limit := launch_codec.MAX_LAUNCHES_BYTES):
            raise InputError(source, f"its records exceed {limit >> 20} MiB; import it on the exporter's host")
        try:
            answer = self.server.post("launches", body, "application/json", timeout=TIMEOUT_SECONDS)
            return [launch_codec.receipt_from(fields) for fields in answer["receipts"]]
        except RefusedError as error:
            raise InputError(source, str(error).removeprefix(f"{source}: ")) from None
        except UnreachableError as error:
            # No fault of this file's, and the next would fare no better.
            raise LedgerError(str(error)) from None
        except (KeyError, TypeError):
            raise LedgerError(f"{self.server.url} does not answer as this version of Datapilot does") from None
