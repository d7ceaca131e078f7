"""What the comparison metrics add to a scrape, beside the rest of the same scrape.

Usage: python -m benchmarks.comparisons [RUNS JOBS_PER_RUN]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import ledgers
from datapilot.metrics.comparisons import JOBS_PRICED_PER_SCRAPE, Comparisons
from datapilot.metrics.exposition import Exposition
from datapilot.metrics.folding import Limits
from datapilot.metrics.snapshot import Snapshots
from datapilot.store import runs
from datapilot.store.ledger import Ledger
from datapilot.store.settle import settled

PRICES = "prices:\n  compute:\n    '*': {{instance_hour: {rate}}}\n  storage:\n    '*': {{gb_month: 0.02}}\n"


def main(run_count: int = 2000, jobs_per_run: int = 500) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        ledgers.fill(folder, run_count, jobs_per_run)
        config = folder / "datapilot.yaml"
        config.write_text("")
        os.environ["DATAPILOT_CONFIG"] = str(config)
        with Ledger(folder) as ledger:
            _scrape_through_changes(ledger, config, run_count * jobs_per_run)


def _scrape_through_changes(ledger: Ledger, config: Path, job_count: int) -> None:
    snapshots = Snapshots(200_000)
    exposition, comparisons = Exposition(Limits()), Comparisons(Limits().comparison_series)

    def scrape(occasion: str) -> None:
        with settled(ledger) as db:
            began = time.process_time()
            snapshot = snapshots.take(db)
            exposition.scrape(db, snapshot)
            between = time.process_time()
            series = comparisons.scrape(db).series
            own = time.process_time() - between
        print(f"{occasion:34}{(between - began) * 1000:9,.0f}{own * 1000:13,.0f}{series:8,}")

    print(f"{'CPU time in ms':34}{'runs':>9}{'comparisons':>13}{'series':>8}")
    scrape("first scrape")
    scrape("nothing changed")
    config.write_text(PRICES.format(rate=1))
    for number in range(1, job_count // JOBS_PRICED_PER_SCRAPE + 2):
        scrape(f"first prices, scrape {number}")
    config.write_text(PRICES.format(rate=2))
    scrape("a price changed")
    with ledger.writing() as db:
        runs.edit(db, runs.id_of(db, "run-0"), {"storage": "blob"})
    scrape("a finished run changed")
    scrape("nothing changed")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
