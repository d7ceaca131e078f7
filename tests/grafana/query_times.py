"""Time every dashboard query on 2,000 runs: python -m tests.grafana.query_times"""

import statistics
import tempfile
import time
from pathlib import Path

from tests.grafana.campaign import RNA, made_run
from tests.grafana.viewer import DASHBOARDS, View
from tests.support.site import Site, prometheus

RUNS, RUNS_PER_FILE = 2000, 100


def reports(number):
    """All runs share one pipeline and sample count, so that every facet reads all of them."""
    run = made_run(f"run {number}", RNA, f"compute {number % 5}", ("nfs", "blob")[number % 2], "8", number / 10)
    jobs = [job._replace(id=f"{job.id}.{n}", name=f"{job.name}.{n}") for job in run.jobs for n in range(5)]
    return run._replace(jobs=jobs).reports()


def as_shipped_without_rules(config):
    config["rule_files"] = []
    config["global"]["scrape_interval"] = "15s"


def seconds(query, server):
    started = time.perf_counter()
    query.run(server.url)
    return time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        for first in range(0, RUNS, RUNS_PER_FILE):
            site.spool([report for number in range(first, first + RUNS_PER_FILE) for report in reports(number)])
        site.runs()
        with site.serving() as exporter:
            exporter.scrape()
            with prometheus(site.folder / "prometheus", exporter, adjust=as_shipped_without_rules) as server:
                print(f"{server.query('datapilot_exporter_series')[0][1]:,.0f} series")
                for name in DASHBOARDS:
                    times = sorted(
                        ((seconds(query, server), query) for query in View(server, name).queries()),
                        key=lambda pair: pair[0],
                    )
                    median = statistics.median(taken for taken, _ in times)
                    # The best of three, so that a scrape or another program does not decide the result.
                    slowest, where = max(
                        (min(t, seconds(q, server), seconds(q, server)), q.where) for t, q in times[-8:]
                    )
                    print(
                        f"{name}: {len(times)} queries, median {median:.2f} s, slowest {slowest:.2f} s ({where})",
                        flush=True,
                    )


if __name__ == "__main__":
    main()
