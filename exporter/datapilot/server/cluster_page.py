"""/clusters. A child process of lower priority does the work, and no request waits for it.

Run as a program with a data directory, this module is that child: it writes the gzipped page to stdout.
"""

import gzip
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

from flask import Blueprint, Response, request

from datapilot import extras
from datapilot.errors import DatapilotError
from datapilot.report import comparison_page, rendering
from datapilot.server import reading
from datapilot.store.ledger import Ledger

ROOT = "./"
REFRESH_SECONDS = 2
GRACE_SECONDS = 30
"""A busy ledger changes during the work. Whoever waited for a page still gets it, if they ask within this time."""
TIME_LIMIT_SECONDS = 3600
NICENESS = 5
"""The exporter comes first, yet a busy host still finishes the page."""


class _Outcome(NamedTuple):
    edition: str
    page: bytes
    """Gzipped."""
    failed: bool
    finished_at: float


class _Clusterer:
    """Keeps the latest page, and runs one child at a time."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir = data_dir
        self._lock = threading.Lock()
        self._is_working = False
        self._is_awaited = False
        self._latest: _Outcome | None = None

    def edition(self) -> str:
        with Ledger(self._data_dir) as ledger, ledger.reading() as db:
            return comparison_page.edition(db)

    def outcome(self, *, is_taken: bool) -> _Outcome | None:
        """The page for the ledger as it is, or None while that is being made. A look at it does not take it."""
        edition = self.edition()
        with self._lock:
            if self._is_working:
                return None
            was_awaited, self._is_awaited = self._is_awaited, self._is_awaited and not is_taken
            if latest := self._latest:
                is_recent = time.monotonic() - latest.finished_at < GRACE_SECONDS
                if (was_awaited and is_recent) or (latest.edition == edition and not latest.failed):
                    return latest
            self._is_working = True
            threading.Thread(target=self._work, args=(edition,), name="clusters", daemon=True).start()
            return None

    def _work(self, edition: str) -> None:
        failed = False
        try:
            page = self._page_from_child()
        except (OSError, subprocess.SubprocessError):
            page, failed = _notice("Clustering failed; the exporter's log may say why. Reload to try again."), True
        with self._lock:
            self._latest = _Outcome(edition, page, failed, time.monotonic())
            self._is_working, self._is_awaited = False, True

    def _page_from_child(self) -> bytes:
        lifeline, held_end = os.pipe()
        try:
            return subprocess.run(
                [sys.executable, "-P", "-m", __name__, self._data_dir],
                stdin=lifeline,
                stdout=subprocess.PIPE,
                env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                timeout=TIME_LIMIT_SECONDS,
                check=True,
                process_group=0,
            ).stdout
        finally:
            os.close(lifeline)
            os.close(held_end)


def blueprint(data_dir: Path) -> Blueprint:
    routes = Blueprint("clusters", __name__)
    clusterer = _Clusterer(data_dir)

    @routes.get("/clusters")
    def clusters() -> Response:
        if reading.EDITION_HEADER in request.headers:
            # An open page only asks whether it is out of date. Its reader decides when to group again.
            return Response(status=204 if reading.has_edition(clusterer.edition()) else 200)
        try:
            extras.require("cluster", "Clustering")
        except DatapilotError as error:
            return _response(_notice(str(error)), 501)
        if (outcome := clusterer.outcome(is_taken=request.method == "GET")) is not None:
            return _response(outcome.page, 500 if outcome.failed else 200)
        waiting = _response(_notice("Grouping the ledger's jobs. The clusters appear here when they are ready."), 202)
        waiting.headers["Refresh"] = str(REFRESH_SECONDS)
        return waiting

    return routes


def _notice(message: str) -> bytes:
    return gzip.compress(rendering.notice(ROOT, "Job clusters", message).encode())


def _response(page: bytes, status: int) -> Response:
    headers = {
        "Vary": "Accept-Encoding",
        "Cache-Control": "no-store",
        "Content-Security-Policy": rendering.SERVED_POLICY,
    }
    if request.accept_encodings["gzip"] > 0:
        return Response(page, status, headers | {"Content-Encoding": "gzip"}, "text/html")
    return Response(gzip.decompress(page), status, headers, "text/html")


def _page(data_dir: Path) -> bytes:
    from datapilot.analysis.clustering import datasets, exploration, profile
    from datapilot.report import cluster_page

    with Ledger(data_dir) as ledger, ledger.reading() as db:
        data, edition = datasets.from_ledger(db, {}), comparison_page.edition(db)
    try:
        result = exploration.explore(data, profile.load("ledger"))
    except DatapilotError as error:
        return _notice(str(error)[:1].upper() + str(error)[1:])
    return gzip.compress(cluster_page.render(result, root=ROOT, edition=edition).encode(), compresslevel=3)


def _end_with_the_exporter() -> None:
    """Only the exporter holds the other end of stdin, and it writes nothing."""
    os.read(0, 1)
    os._exit(1)


if __name__ == "__main__":
    os.nice(NICENESS)
    threading.Thread(target=_end_with_the_exporter, daemon=True).start()
    sys.stdout.buffer.write(_page(Path(sys.argv[1])))
