"""What /metrics and `datapilot metrics` return."""

import contextlib
import gzip
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from datapilot.analysis.energy import Estimator, read_estimator
from datapilot.metrics.comparisons import Comparisons
from datapilot.metrics.config_section import ConfigSection
from datapilot.metrics.explanations import Explanations
from datapilot.metrics.exposition import Exposition, compressed
from datapilot.metrics.folding import Limits
from datapilot.metrics.health import MAX_OWN_SERIES, Health
from datapilot.metrics.snapshot import Snapshots
from datapilot.store import intake
from datapilot.store.counters import counter
from datapilot.store.ledger import Ledger
from datapilot.store.settle import settled


class Exporter:
    """Not thread-safe: the caller lets one scrape in at a time."""

    def __init__(self, spool_dir: Path, limits: Limits, *, with_process_metrics: bool = False) -> None:
        self._spool_dir = spool_dir
        self._snapshots = Snapshots(limits.max_series)
        self._limits, self._exposition = limits, Exposition(limits)
        self._energy = ConfigSection(read_estimator, "an estimate of energy from factors")
        self.comparisons = Comparisons(limits.comparison_series)
        self._explanations = Explanations(limits.explanation_series)
        self._with_process_metrics = with_process_metrics

    def gzip_members(self, ledger: Ledger) -> list[bytes]:
        with settled(ledger) as db:
            return self.gzip_members_of(db)

    def gzip_members_of(self, db: sqlite3.Connection) -> list[bytes]:
        """Inside the caller's read transaction, on a settled ledger."""
        estimator = self._energy.current() or Estimator()
        # The order of patterns matters, and comparing mappings would miss it.
        if repr(estimator) != repr(self._exposition.estimator):
            self._exposition = Exposition(self._limits, estimator)
        snapshot = self._snapshots.take(db)
        compared = self.comparisons.scrape(db)
        explained = self._explanations.scrape(db, snapshot.runs, self.comparisons.prices)
        scrape = self._exposition.scrape(db, snapshot, compared.series + explained.series + MAX_OWN_SERIES)
        scrape = scrape._replace(members=[*scrape.members, *explained.members], series=scrape.series + explained.series)
        taken, refused = counter(db, "records_taken"), counter(db, "records_refused")
        waiting = intake.backlog(self._spool_dir)
        oldest = None
        with contextlib.suppress(OSError, IndexError):
            oldest = (self._spool_dir / waiting[0]).lstat().st_mtime
        registry = CollectorRegistry()
        registry.register(Health(scrape, compared, taken, refused, len(waiting), oldest))
        if self._with_process_metrics:
            ProcessCollector(registry=registry)
        # The exporter's clock comes last. A store fed by remote write then has the whole scrape when it has that.
        return [*scrape.members, *compared.members, compressed(generate_latest(registry))]


def plain(members: list[bytes]) -> Iterator[bytes]:
    return map(gzip.decompress, members)
