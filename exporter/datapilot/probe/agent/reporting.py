"""Get the agent's reports on their way."""

import json
import logging
from concurrent.futures import Future, ThreadPoolExecutor

from datapilot.model.records import Report
from datapilot.probe.context import Context
from datapilot.probe.delivery import Delivery
from datapilot.wire import spool

MAX_UNDELIVERED = 2_000
"""Ended jobs that are kept in memory while neither the spool nor the exporter takes them."""
CATCH_UP_SECONDS = 1

log = logging.getLogger(__name__)


def _line(report: Report) -> bytes:
    """What `wire.encode` writes, ten times as fast: a hundred timelines are a lot of numbers."""
    envelope = {"labels": report.labels.known(), "process": report.process, "lost_after": report.lost_after}
    document = {"format": spool.FORMAT, "kind": "job", **envelope, "record": report.record._asdict()}
    return json.dumps(document, separators=(",", ":")).encode() + b"\n"


class Reporter:
    """Delivers in a thread of its own, so that a slow spool or exporter costs no sample."""

    def __init__(self, context: Context) -> None:
        self._delivery = Delivery(context)
        self._worker = ThreadPoolExecutor(1)
        self._sending: Future[None] | None = None
        self._undelivered: list[bytes] = []
        self._problem: str | None = None

    def send(self, reports: list[Report], *, heartbeat: bool = False) -> None:
        if not (heartbeat and self._sending and not self._sending.done()):
            self._sending = self._worker.submit(self._deliver, reports, heartbeat)

    def _deliver(self, reports: list[Report], heartbeat: bool) -> None:
        if not heartbeat:
            self._undelivered = [*self._undelivered, *map(_line, reports)][-MAX_UNDELIVERED:]
        if self._undelivered and self._delivery.deliver(b"".join(self._undelivered)):
            self._undelivered = []
        if heartbeat and reports:
            self._delivery.deliver(b"".join(map(_line, reports)), heartbeat=True)
        self._delivery.catch_up(CATCH_UP_SECONDS)
        if self._delivery.problem not in (None, self._problem) and "backing off" not in str(self._delivery.problem):
            log.warning("%s", self._delivery.problem)
            self._problem = self._delivery.problem

    def close(self) -> None:
        self._worker.shutdown()
