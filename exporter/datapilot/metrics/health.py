"""The exporter's own metrics."""

import platform
import time
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from datapilot import __version__
from datapilot.metrics.comparisons import Compared
from datapilot.metrics.exposition import Scrape

PREFIX = "datapilot_exporter_"
MAX_OWN_SERIES = 25
"""These, and those of the process."""


@dataclass(frozen=True, eq=False)
class Health:
    """A prometheus_client collector of one moment's figures."""

    scrape: Scrape
    compared: Compared
    records_taken: int
    records_refused: int
    spool_files: int
    spool_oldest_at: float | None

    def collect(self) -> Iterator[Metric]:
        build = GaugeMetricFamily(
            f"{PREFIX}build_info",
            "The exporter's version. Its job label comes back as exported_job where honor_labels is off.",
            labels=["version", "python", "job"],
        )
        build.add_metric([__version__, platform.python_version(), "datapilot"], 1)
        yield build
        yield GaugeMetricFamily(
            f"{PREFIX}scrape_timestamp_seconds",
            "When this scrape was made, by the exporter's clock.",
            time.time(),
        )
        yield CounterMetricFamily(f"{PREFIX}records_taken", "Records stored in the ledger.", self.records_taken)
        yield CounterMetricFamily(
            f"{PREFIX}records_refused", "Spool files and pushes refused as invalid.", self.records_refused
        )
        yield GaugeMetricFamily(f"{PREFIX}spool_files", "Files waiting in the spool.", self.spool_files)
        oldest = GaugeMetricFamily(f"{PREFIX}spool_oldest_timestamp_seconds", "When the oldest of them was written.")
        if self.spool_oldest_at is not None:
            oldest.add_metric([], self.spool_oldest_at)
        yield oldest
        yield GaugeMetricFamily(f"{PREFIX}series", "Series exposed about runs.", self.scrape.series)
        runs = GaugeMetricFamily(
            f"{PREFIX}runs",
            "Runs in the ledger: exposed job by job, folded, or omitted because of --max-series.",
            labels=["exposure"],
        )
        for exposure, count in self.scrape.runs_by_exposure.items():
            runs.add_metric([exposure], count)
        yield runs
        yield GaugeMetricFamily(
            f"{PREFIX}comparison_series",
            "Series exposed about comparisons: at most a twentieth of --max-series.",
            self.compared.series,
        )
        yield GaugeMetricFamily(
            f"{PREFIX}comparisons_omitted",
            "Pairs of pipeline and sample count whose comparison did not fit under that cap.",
            self.compared.omitted,
        )
        yield GaugeMetricFamily(
            f"{PREFIX}prices_invalid",
            "1 while datapilot.yaml cannot be read, so that no run has a cost. The log says why.",
            self.compared.prices_invalid,
        )
