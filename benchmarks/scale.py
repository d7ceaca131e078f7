"""A million jobs: import, series, scrapes, memory, restart, dashboard queries and pushes."""

import csv
import gzip
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import psutil
import requests
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks import ledgers, queries, traces
from datapilot.model.measures import JOB_METRICS
from datapilot.model.records import Job, Labels, Report
from datapilot.wire import codec
from tests.support.site import Exporter, Site
from tests.support.tools import free_port, running, tool, wait_for

RUNS, JOBS_PER_RUN, LIVE_JOBS = 2000, 500, 200
SCRAPES, EARLY_SCRAPES = 60, 15
PUSHED_JOBS, JOBS_PER_PUSH, PUSHERS = 20_000, 100, 4
PUSHGATEWAY_JOBS = 2000
"""It checks all that it holds on every push, so more would only widen the gap."""


@contextmanager
def new_site() -> Iterator[Site]:
    with tempfile.TemporaryDirectory() as folder:
        yield Site(Path(folder))


def timed(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def importing(runs: int) -> None:
    with new_site() as site:
        paths = traces.write_traces(site.folder / "traces", runs, JOBS_PER_RUN)

        def bare_pass() -> None:
            for path in paths:
                with path.open() as file:
                    sum(1 for _ in csv.reader(file, delimiter="\t"))

        bare = timed(bare_pass)
        # GNU time starts it afresh, so this process's own size is no floor under the peak.
        command = [tool("time"), "-f", "%M", "-o", "peak", "datapilot", "import", "traces"]
        took = timed(
            lambda: subprocess.run(command, env=site.environment, cwd=site.folder, capture_output=True, check=True)
        )
        peak, size = int((site.folder / "peak").read_text()) * 1024, (site.data_dir / "ledger.sqlite").stat().st_size
    print(
        f"import: {runs * JOBS_PER_RUN / took:,.0f} jobs/s, {took / bare:.1f} times a bare csv pass;"
        f" peak {peak / 1e6:.0f} MB; ledger {size / 1e6:.0f} MB (target: 25,000 jobs/s in flat memory)"
    )


def job_report(number: int, run: str, status: str, sequence: int = 0) -> Report:
    measures = {measure.column: 1000 * number + sequence for measure in JOB_METRICS[:18]}
    job = Job(str(number), f"job {number}", f"STEP_{number % 20}", status, measures, 1, sequence=sequence)
    return Report(Labels(run, "rnaseq", "cloud", "blob", "8"), job)


def scrape(exporter: Exporter) -> bytes:
    """As Prometheus receives it, still compressed."""
    return bytes(requests.get(f"{exporter.url}/metrics", stream=True, timeout=300).raw.read())


def own_figures(text: str) -> dict[str, float]:
    lines = (line.rsplit(" ", 1) for line in text.splitlines() if line.startswith("datapilot_exporter_"))
    return {name.removeprefix("datapilot_exporter_"): float(value) for name, value in lines}


def exposure(text: str) -> str:
    figures = own_figures(text)
    runs = ", ".join(f"""{figures[f'runs{{exposure="{k}"}}']:,.0f} {k}""" for k in ("detailed", "folded", "omitted"))
    return f"{sum(not line.startswith('#') for line in text.splitlines()):,} series; runs: {runs}"


def generate_latest_seconds(text: str) -> float:
    families = list(text_string_to_metric_families(text))
    registry = CollectorRegistry()
    registry.register(type("Ready", (), {"collect": lambda _: families})())
    began = time.process_time()
    generate_latest(registry)
    return time.process_time() - began


def serving(runs: int) -> None:
    with new_site() as site:
        ledgers.fill(site.data_dir, runs, JOBS_PER_RUN)
        began = time.perf_counter()
        with site.serving() as exporter:
            scrape(exporter)
            restart, process, costs = time.perf_counter() - began, psutil.Process(exporter.process.pid), []
            for sequence in range(SCRAPES):
                live = [job_report(number, f"live-{number % 4}", "running", sequence) for number in range(LIVE_JOBS)]
                requests.post(f"{exporter.url}/api/v1/records", codec.encode(live), timeout=60).raise_for_status()
                before = sum(process.cpu_times()[:2])
                body = scrape(exporter)
                costs.append(sum(process.cpu_times()[:2]) - before)
            text = gzip.decompress(body).decode()
            peak = int(Path(f"/proc/{process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
            # The first scrape also folds the runs that the live ones displace.
            cost, baseline = statistics.fmean(costs[1:EARLY_SCRAPES]), generate_latest_seconds(text)
            print(f"exposed: {exposure(text)} (target: at most 200,000)")
            print(f"scrape: {cost * 1000:.0f} ms of CPU, 1/{baseline / cost:.0f} of generate_latest (target: 1/20)")
            print(f"later, with the newest runs all explained: {statistics.fmean(costs[-10:]) * 1000:.0f} ms")
            print(f"exporter: {peak / 1e6:.0f} MB; restart to first scrape {restart:.1f} s (target: 400 MB; 5 s)")
            queries.time_dashboards(site, exporter)


def extremes() -> None:
    for runs, jobs in ((1, 100_000), (20_000, 3)):
        with new_site() as site:
            ledgers.fill(site.data_dir, runs, jobs)
            print(f"{runs:,} runs of {jobs:,} jobs: {exposure(site('metrics').stdout)}")


def jobs_per_second(url: str, bodies: list[tuple[str, bytes]]) -> float:
    def send(share: int) -> None:
        with requests.Session() as session:
            for path, body in bodies[share::PUSHERS]:
                session.post(url + path, body, timeout=300).raise_for_status()

    with ThreadPoolExecutor(PUSHERS) as pool:
        return len(bodies) * JOBS_PER_PUSH / timed(lambda: list(pool.map(send, range(PUSHERS))))


def as_exposition(reports: list[Report]) -> bytes:
    return "".join(
        f'{measure.metric()}{{task="{job.name}",step="{job.step}"}} {job.measures[measure.column]}\n'
        for measure in JOB_METRICS[:18]
        for job in (report.record for report in reports)
        if isinstance(job, Job)
    ).encode()


def pushing() -> None:
    batches = [
        [
            job_report(number, f"run-{first // JOBS_PER_RUN}", "completed")
            for number in range(first, first + JOBS_PER_PUSH)
        ]
        for first in range(0, PUSHED_JOBS, JOBS_PER_PUSH)
    ]
    with new_site() as site:
        with site.serving() as exporter:
            ours = jobs_per_second(exporter.url, [("/api/v1/records", codec.encode(batch)) for batch in batches])
        address = f"127.0.0.1:{free_port()}"
        with running([tool("pushgateway"), f"--web.listen-address={address}", "--persistence.file="], os.devnull):
            wait_for(lambda: requests.get(f"http://{address}/-/ready", timeout=10).ok, "the Pushgateway")
            some = enumerate(batches[: PUSHGATEWAY_JOBS // JOBS_PER_PUSH])
            theirs = jobs_per_second(f"http://{address}", [(f"/metrics/job/{n}", as_exposition(b)) for n, b in some])
    print(f"pushed: {ours:,.0f} records/s, durably; a Pushgateway, in memory: {theirs:,.0f} jobs/s (target: 5,000)")


def main() -> None:
    for runs in (RUNS // 10, RUNS):
        print(f"-- {runs:,} runs of {JOBS_PER_RUN} jobs")
        importing(runs)
        serving(runs)
    print("-- at the edges")
    extremes()
    pushing()


if __name__ == "__main__":
    main()
