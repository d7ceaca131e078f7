"""The time that the dashboards' queries take on a real Prometheus."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import ledgers
from tests.grafana.viewer import DASHBOARDS, Query, View
from tests.support.site import Exporter, Prometheus, Site, prometheus


def _as_shipped(config: dict) -> None:
    config["global"] = {"scrape_interval": "15s", "evaluation_interval": "15s"}


def _seconds(query: Query, server: Prometheus) -> tuple[float, float]:
    """By the clock, and of Prometheus' CPU, which a busy machine changes less."""
    process = psutil.Process(server.process.pid)
    began, used = time.perf_counter(), sum(process.cpu_times()[:2])
    query.run(server.url)
    return time.perf_counter() - began, sum(process.cpu_times()[:2]) - used


def _of_one_facet(view: View) -> list[Query]:
    """The copies of a repeated panel differ only in their labels, so the first stands for all."""
    first = {shown.panel["id"]: shown for shown in reversed(list(view.panels()))}
    of_variables = [query for query in view.queries() if query.where.startswith("$")]
    return [*of_variables, *(query for shown in first.values() for query in shown.queries)]


def time_dashboards(site: Site, exporter: Exporter) -> None:
    with prometheus(site.folder / "prometheus", exporter, adjust=_as_shipped) as server:
        baseline = Query("", {"query": "count(datapilot_job_work_seconds)"})
        print(f"queries (target: 0.5 s); counting one metric's series takes {_seconds(baseline, server)[0]:.2f} s")
        for name in DASHBOARDS:
            times = sorted(
                (_seconds(query, server)[1], query.where, n, query)
                for n, query in enumerate(_of_one_facet(View(server, name)))
            )
            # The median of three, so that a scrape or a rule does not decide the result.
            (slowest, cpu), where = max(
                (statistics.median_low(_seconds(query, server) for _ in range(3)), where)
                for _, where, _, query in times[-5:]
            )
            median = statistics.median(seconds for seconds, *_ in times)
            worst = f"{slowest:.2f} s and {cpu:.2f} s of CPU ({where.strip(' >')})"
            print(f"  {name}: median {median:.2f} s of CPU, slowest {worst}")


def main(runs: int = 2000, jobs_per_run: int = 500) -> None:
    """The hardest case: a chart reads only its own pipeline's runs, and here that is all of them."""
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        ledgers.fill(site.data_dir, runs, jobs_per_run, workloads=(("rnaseq", "8"),))
        print(f"-- {runs:,} runs of {jobs_per_run} jobs, all of one pipeline and sample count")
        with site.serving() as exporter:
            time_dashboards(site, exporter)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
