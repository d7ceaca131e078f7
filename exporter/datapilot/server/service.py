"""The exporter's state, shared by its routes."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from werkzeug.exceptions import ClientDisconnected, HTTPException

from datapilot.errors import DatapilotError
from datapilot.metrics.exporter import Exporter
from datapilot.metrics.folding import Limits
from datapilot.store import intake
from datapilot.store.counters import add_to_counter
from datapilot.store.ledger import Ledger, LedgerError

INTAKE_INTERVAL_SECONDS = 2
SWEEP_INTERVAL_SECONDS = 3600

log = logging.getLogger(__name__)


class Service:
    """Holds the ledger for the server's threads, and keeps it up to date between scrapes."""

    def __init__(self, data_dir: Path, spool_dir: Path, limits: Limits) -> None:
        self.data_dir = data_dir
        self.spool_dir = spool_dir
        self.limits = limits
        self.problem: str | None = "the ledger has not been read yet"
        """Why the exporter is not ready, or None."""
        self._started_at = time.time()
        self._exporter = Exporter(spool_dir, limits, with_process_metrics=True)
        self._ledger = Ledger(data_dir)
        self._ledger_lock = threading.RLock()
        self._intake_lock = threading.Lock()
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep_up, name="intake", daemon=True)

    @contextmanager
    def ledger(self) -> Iterator[Ledger]:
        """The shared connection, for short work. Long reads open their own, and so delay no scrape."""
        with self._ledger_lock:
            yield self._ledger

    @contextmanager
    def counting_refusals(self) -> Iterator[None]:
        """A sender drops what was refused as invalid or too large, so an alert has to tell of it."""
        try:
            yield
        except (LedgerError, ClientDisconnected):
            # These are sent again.
            raise
        except (DatapilotError, HTTPException):
            with self.ledger() as ledger, ledger.writing() as db:
                add_to_counter(db, "records_refused")
            raise

    def scrape(self) -> list[bytes]:
        # With a long backlog under way, a scrape shows what is there and does not time out.
        if self._intake_lock.acquire(timeout=1):
            try:
                if len(intake.backlog(self.spool_dir)) <= intake.FILES_PER_COMMIT:
                    with self.ledger() as ledger:
                        intake.refresh(ledger, self.spool_dir, listening_since=self._started_at)
            except DatapilotError:
                # What is stored can still be served, as on a full disk. The keeper reports the cause.
                pass
            finally:
                self._intake_lock.release()
        with self.ledger() as ledger:
            return self._exporter.gzip_members(ledger)

    def start(self) -> None:
        self._keeper.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._keeper.is_alive():
            # A hung spool must not keep the exporter from exiting. Its transaction is then rolled back.
            self._keeper.join(timeout=10)
        with self.ledger() as ledger:
            ledger.close()

    def _keep_up(self) -> None:
        swept_at = 0.0
        with Ledger(self.data_dir) as ledger:
            while True:
                try:
                    with self._intake_lock:
                        intake.refresh(ledger, self.spool_dir, listening_since=self._started_at)
                    if self.problem is not None:
                        self.scrape()
                    if time.time() - swept_at > SWEEP_INTERVAL_SECONDS:
                        intake.sweep_spool(self.spool_dir)
                        swept_at = time.time()
                    self.problem = None
                except Exception as error:
                    if self.problem != str(error):
                        log.error("%s", error, exc_info=not isinstance(error, DatapilotError))
                    self.problem = str(error)
                if self._stopping.wait(INTAKE_INTERVAL_SECONDS):
                    return
