"""How long the report takes to build and to become usable in Chromium, and whether the demo fills it.

Run it with: python -m benchmarks.report
"""

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks import ledgers
from datapilot.identity.outcome import combine
from datapilot.report import rendering
from datapilot.report.model import compare
from datapilot.report.sections import SECTIONS
from datapilot.store import jobs
from datapilot.store.ledger import Ledger
from datapilot.store.settle import settled
from datapilot.store.summary import summaries
from tests.support.browser import PATIENCE_MILLISECONDS, chromium
from tests.support.tools import DATAPILOT, SEARCH_PATH

RUNS = 2000
JOBS_PER_RUN = 500
REPEATS = 3
BUILD_TARGET_SECONDS = 5
USABLE_TARGET_SECONDS = 3

_SCREEN_IS_DRAWN = """mark => {
    const inView = [...document.querySelectorAll(".plot")].filter(p => p.getBoundingClientRect().top < innerHeight);
    return inView.length > 0 && inView.every(plot => plot.querySelector(mark));
}"""


def _seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def _sum_every_job(data_dir: Path) -> None:
    """The least that a report would do if it were built from the jobs, not from the ledger's totals."""
    with Ledger(data_dir) as ledger, ledger.reading() as db:
        for run in summaries(db):
            combine(job.measures for job in jobs.of_run(db, run.id, timelines=True))


def _one_chart_page(path: Path) -> Path:
    """The least that any page with plotly.js costs."""
    library = rendering.assets()[rendering.PLOTLY].read_text(encoding="utf-8")
    chart = "Plotly.newPlot(document.querySelector('.plot'), [{type: 'bar', y: [1, 2]}])"
    path.write_text(f"<meta charset=utf-8><div class=plot></div><script>{library}</script><script>{chart}</script>")
    return path


def _in_browser(path: Path, *, then_switch: bool) -> list[float]:
    """Seconds until the first section is scrolled to and its charts are drawn, and then until a click redraws."""
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(PATIENCE_MILLISECONDS)

        def load() -> None:
            page.goto(path.as_uri())
            page.evaluate("document.querySelector('section.comparison')?.scrollIntoView()")
            page.wait_for_function(_SCREEN_IS_DRAWN, arg=".bars .point")

        def switch() -> None:
            page.locator(".toolbar").get_by_text("Runs over time").click()
            page.wait_for_function(_SCREEN_IS_DRAWN, arg=".scatter .point")

        return [_seconds(load), _seconds(switch)] if then_switch else [_seconds(load)]


def empty_in(data_dir: Path) -> list[str]:
    """The sections and figures for which this ledger's report has no mean."""
    with Ledger(data_dir) as ledger, settled(ledger) as db:
        comparison = compare(db)
    charted = {chart.section for chart in comparison.charts}
    figures = [f"{c.section.title}: {c.figure.title}" for c in comparison.charts if not comparison.means(c)]
    return [section.title for section in SECTIONS if section not in charted] + figures


def _check_demo() -> None:
    with tempfile.TemporaryDirectory() as folder:
        command = [DATAPILOT, "demo", "--exit", "--data-dir", folder]
        subprocess.run(command, check=True, capture_output=True, env=os.environ | {"PATH": SEARCH_PATH})
        empty = empty_in(Path(folder))
    print(f"The demo leaves empty: {'; '.join(empty)}" if empty else f"The demo fills all {len(SECTIONS)} sections.")


def _time_large_report() -> None:
    with tempfile.TemporaryDirectory() as folder:
        data_dir, report = Path(folder, "data"), Path(folder, "report.html")
        ledgers.fill(data_dir, RUNS, JOBS_PER_RUN)
        command = [DATAPILOT, "report", "--data-dir", data_dir, "-o", report]
        builds = [_seconds(lambda: subprocess.run(command, check=True, capture_output=True)) for _ in range(REPEATS)]
        from_jobs = _seconds(lambda: _sum_every_job(data_dir))
        loads, switches = zip(*(_in_browser(report, then_switch=True) for _ in range(REPEATS)), strict=True)
        one_chart = _one_chart_page(Path(folder, "one-chart.html"))
        floor = statistics.median(_in_browser(one_chart, then_switch=False)[0] for _ in range(REPEATS))
        size = report.stat().st_size

    print(f"The report of {RUNS:,} runs of {JOBS_PER_RUN} jobs: {size / 2**20:.1f} MiB. Medians of {REPEATS}.")
    for title, times, target, baseline in (
        ("built", builds, BUILD_TARGET_SECONDS, f"reading and summing every job, once, took {from_jobs:.2f} s"),
        ("usable in Chromium", loads, USABLE_TARGET_SECONDS, f"a page with one two-bar chart took {floor:.2f} s"),
    ):
        took = statistics.median(times)
        print(f"  {title} in {took:.2f} s (target {target} s: {'met' if took <= target else 'MISSED'}); {baseline}")
    print(f"  other view drawn {statistics.median(switches):.2f} s after a click")


def main() -> None:
    _time_large_report()
    _check_demo()


if __name__ == "__main__":
    main()
