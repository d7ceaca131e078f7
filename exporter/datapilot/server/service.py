"""The exporter's state, shared by its routes."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from werkzeug.exceptions import ClientDisconnected, HTTPException

from datapilot.errors import DatapilotError
from datapilot.metrics.exporter import Exporter
from datapilot.metrics.folding import Limits
from datapilot.model.records import Report
from datapilot.report import where_to_run
from datapilot.server.reading import own_view
from datapilot.store import intake, selection
from datapilot.store.counters import add_to_counter, counter
from datapilot.store.ledger import BusyError, CannotWriteError, Ledger, LedgerError
from datapilot.store.reports import write_reports
from datapilot.store.settle import settled
from datapilot.wire import codec, spool

INTAKE_INTERVAL_SECONDS = 2
SWEEP_INTERVAL_SECONDS = 3600
PATIENCE_SECONDS = 0.15
"""How long a scrape or a push waits for another writer."""
INTAKE_WAIT_SECONDS = 0.7
LONGEST_IMPORT_SECONDS = 300
FLOOD_OF_RUNS, FLOOD_OF_JOBS = 500, 20_000
"""So many that have changed can take seconds to show. Meanwhile a scrape gets the text of the one before it."""
REPORTS_PER_FILE = 120
"""So many of the longest records fit a spool file."""

log = logging.getLogger(__name__)


class Service:
    """Holds the ledger for the server's threads, and keeps it up to date between scrapes."""

    def __init__(self, data_dir: Path, spool_dir: Path, limits: Limits, likely_owners: Sequence[Path] = ()) -> None:
        self.data_dir = data_dir
        self.spool_dir = spool_dir
        self.limits = limits
        self._likely_owners = likely_owners
        self.problem: str | None = "the ledger has not been read yet"
        """Why the exporter is not ready, or None."""
        self.rankings: where_to_run.Memory = {}
        """Of the front page. They are first worked out before the exporter is ready."""
        self._started_at = time.time()
        self._refusals: list[None] = []
        self._exporter = Exporter(spool_dir, limits, with_process_metrics=True)
        # Scrapes and pushes each have a connection, so that neither waits for the other.
        self._scraping, self._pushing = _Connection(data_dir), _Connection(data_dir)
        self._latest: list[bytes] = []
        self._shown_revision, self._renewal = 0, threading.Thread()
        self._intake_lock = threading.Lock()
        self._stopping = threading.Event()
        self._keeper = threading.Thread(target=self._keep_up, name="intake", daemon=True)

    def take(self, reports: Sequence[Report]) -> None:
        """Put pushed reports on disk: in the ledger, or while an import holds that, in its inbox."""
        try:
            with self._pushing.ledger(wait=PATIENCE_SECONDS) as ledger, ledger.impatient(), ledger.writing() as db:
                write_reports(db, reports, time.time(), pushed=True)
        except BusyError:
            inbox = intake.inbox_of(self.data_dir)
            try:
                for first in range(0, len(reports), REPORTS_PER_FILE):
                    spool.write_file(str(inbox), codec.encode(reports[first : first + REPORTS_PER_FILE]))
            except OSError as error:
                raise LedgerError(f"cannot write in {inbox}: {error.strerror}") from None

    @contextmanager
    def counting_refusals(self) -> Iterator[None]:
        """A sender sets aside what was refused as invalid or too large, so an alert has to tell of it."""
        try:
            yield
        except (LedgerError, ClientDisconnected):
            # These are sent again.
            raise
        except (DatapilotError, HTTPException):
            self._refusals.append(None)
            with suppress(CannotWriteError), self._pushing.ledger(wait=PATIENCE_SECONDS) as ledger, ledger.impatient():
                self._count_refusals(ledger)
            raise

    def _count_refusals(self, ledger: Ledger) -> None:
        if self._refusals:
            with ledger.writing() as db:
                while self._refusals:
                    add_to_counter(db, "records_refused")
                    self._refusals.pop()

    def scrape(self) -> list[bytes]:
        if self._renewal.is_alive():
            return self._latest
        with self._scraping.ledger() as ledger:
            ledger.shrink_cache()
            # With a long backlog under way, a scrape shows what is there and does not time out.
            if self._intake_lock.acquire(timeout=INTAKE_WAIT_SECONDS):
                try:
                    # What is stored can still be served, as on a full disk. The keeper reports the cause.
                    with suppress(DatapilotError), ledger.impatient():
                        if intake.waiting(self.data_dir, self.spool_dir) <= intake.FILES_PER_COMMIT:
                            self._take_in(ledger)
                finally:
                    self._intake_lock.release()
            # In one view of the ledger, or an import could end between the question and the work.
            with settled(ledger) as db:
                runs, jobs = selection.size_of_change(db, self._shown_revision, FLOOD_OF_RUNS)
                self._shown_revision = counter(db, "revision")
                if self._latest and (runs >= FLOOD_OF_RUNS or jobs >= FLOOD_OF_JOBS):
                    self._renewal = threading.Thread(target=self._renew, name="renewal", daemon=True)
                    self._renewal.start()
                else:
                    self._latest = self._exporter.gzip_members_of(db)
            return self._latest

    def _take_in(self, ledger: Ledger) -> None:
        intake.refresh(ledger, self.spool_dir, self._likely_owners, listening_since=self._started_at)

    def _renew(self) -> None:
        # The next scrape meets the same error, and reports it.
        with suppress(DatapilotError), self._scraping.ledger() as ledger:
            self._latest = self._exporter.gzip_members(ledger)

    def start(self) -> None:
        self._keeper.start()

    def stop(self) -> None:
        self._stopping.set()
        if self._keeper.is_alive():
            # A hung spool must not keep the exporter from exiting. Its transaction is then rolled back.
            self._keeper.join(timeout=10)
        self._scraping.close()
        self._pushing.close()

    def _keep_up(self) -> None:
        swept_at, written_at, connection = 0.0, time.time(), _Connection(self.data_dir)
        while True:
            try:
                try:
                    with self._intake_lock, connection.ledger() as ledger, ledger.impatient():
                        self._count_refusals(ledger)
                        self._take_in(ledger)
                    written_at = time.time()
                except BusyError:
                    # An import may hold the ledger for a while. That is a problem only once it lasts.
                    if time.time() - written_at > LONGEST_IMPORT_SECONDS:
                        raise
                if self.problem is not None:
                    self.scrape()
                    # A fault here is the page's to report, and must not keep the exporter from being ready.
                    with suppress(Exception), own_view(self.data_dir) as db:
                        where_to_run.document(db, {}, self.rankings, self._exporter.comparisons.values)
                if time.time() - swept_at > SWEEP_INTERVAL_SECONDS:
                    intake.sweep_spool(self.spool_dir)
                    swept_at = time.time()
                self.problem = None
            except Exception as error:
                if self.problem != str(error):
                    log.error("%s", error, exc_info=not isinstance(error, DatapilotError))
                self.problem = str(error)
            if self._stopping.wait(INTAKE_INTERVAL_SECONDS):
                connection.close()
                return


class _Connection:
    """An open ledger, for one thread at a time."""

    def __init__(self, data_dir: Path) -> None:
        self._data_dir, self._lock = data_dir, threading.Lock()
        self._ledger = Ledger(data_dir, patience=PATIENCE_SECONDS)

    @contextmanager
    def ledger(self, wait: float = -1) -> Iterator[Ledger]:
        if not self._lock.acquire(timeout=wait):
            raise BusyError("the ledger is busy")
        try:
            # The disk may have room again.
            if self._ledger.is_frozen:
                frozen, self._ledger = self._ledger, Ledger(self._data_dir, patience=PATIENCE_SECONDS)
                frozen.close()
            yield self._ledger
        finally:
            self._lock.release()

    def close(self) -> None:
        with self._lock:
            self._ledger.close()
