"""Time the dashboards' queries on 2,000 runs: python -m tests.grafana.query_times [PATTERN]

PATTERN picks panels by "row > title". Without it, every query is timed.
"""

import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil
import requests

from tests.grafana.campaign import RNA, made_run
from tests.grafana.viewer import DASHBOARDS, View
from tests.support.site import Site, prometheus

RUNS, RUNS_PER_FILE = 2000, 100


def reports(number):
    """All runs share one pipeline and sample count, so that every facet reads all of them."""
    run = made_run(f"run {number}", RNA, f"compute {number % 5}", ("nfs", "blob")[number % 2], "8", number / 10)
    # Daemons of their own: shared ones would only slow the set-up.
    daemons = [daemon._replace(id=f"boot:{number}") for daemon in run.daemons]
    return run._replace(daemons=daemons).reports()


def as_shipped_without_rules(config):
    config["rule_files"] = []
    config["global"]["scrape_interval"] = "15s"


def seconds(query, server):
    """Prometheus' CPU time, which other programs on the machine do not inflate, and the time waited."""
    process = psutil.Process(server.process.pid)
    used, started = sum(process.cpu_times()[:2]), time.perf_counter()
    query.run(server.url)
    return sum(process.cpu_times()[:2]) - used, time.perf_counter() - started


def measure(server, name, pattern):
    picked = [query for query in View(server, name).queries() if re.search(pattern, query.where)]
    if not picked:
        return f"{name}: no such panel"
    queries = {query.parameters["query"]: query for query in picked}.values()
    times = sorted(((seconds(query, server), query) for query in queries), key=lambda pair: pair[0])
    median = statistics.median(cpu for (cpu, _), _ in times)
    # The best of three, so that a scrape or a garbage collection does not decide the result.
    (cpu, waited), where = max(
        (min(first, seconds(query, server), seconds(query, server)), query.where) for first, query in times[-2:]
    )
    return f"{name}: median {median:.2f} s of CPU; slowest {cpu:.2f} s of CPU, {waited:.2f} s waited ({where})"


def main(pattern=""):
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        for first in range(0, RUNS, RUNS_PER_FILE):
            site.spool([report for number in range(first, first + RUNS_PER_FILE) for report in reports(number)])
        site.runs()
        with site.serving() as exporter:
            requests.get(f"{exporter.url}/metrics", timeout=200)
            with prometheus(site.folder / "prometheus", exporter, adjust=as_shipped_without_rules) as server:
                for labels, value in server.query('{__name__=~"datapilot_exporter_(series|runs)"}'):
                    print(f"{value:,.0f} {labels.get('exposure', 'series')}", flush=True)
                for name in DASHBOARDS:
                    print(measure(server, name, pattern), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:2])
