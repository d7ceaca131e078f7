"""Pages that cannot hold everything say so, and lead to the rest."""

import json
import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from benchmarks import ledgers
from datapilot.report import comparison_page, run_jobs, run_page
from datapilot.store import runs
from datapilot.store.summary import summary_of
from tests.report.examples import START, job, run
from tests.report.reading import column, database, drag, drawn
from tests.support.browser import visiting
from tests.support.tools import wait_for


def data_in(html):
    return json.loads(re.search(r'id="data">(.*?)</script>', html)[1])


def test_the_front_page_leaves_out_old_successes_and_never_a_failed_or_running_run(site, monkeypatch):
    statuses = ["failed"] * 12 + ["running"] * 6 + ["completed"] * 30
    jobs = [job("a", status, at=START + 100 * n, work_seconds=1) for n, status in enumerate(statuses)]
    site.spool([report for n, one in enumerate(jobs) for report in run(f"r{n}", one, storage=f"s{n % 4}")])
    monkeypatch.setattr(comparison_page, "LIVE_ROOM", comparison_page.LIVE_ROOM._replace(runs=14))
    with database(site) as db:
        html, narrowed = (comparison_page.render(db, root="./", filters=f).html for f in ({}, {"storage": "s2"}))
    listed = {row[0] for row in data_in(html)["runs"]["rows"]}
    assert {f"r{n}" for n in (*range(18), 47)} <= listed
    assert listed.isdisjoint(f"r{n}" for n in range(18, 32))
    assert "14 compared runs" in html
    assert "The charts cover 14 of 48 runs" in html
    assert "api/v1/runs?format=csv" in html
    assert {row[0] for row in data_in(narrowed)["runs"]["rows"]} == {f"r{n}" for n in range(2, 48, 4)}
    assert "The charts cover" not in narrowed


def test_a_steps_totals_take_in_the_jobs_that_have_not_ended(site):
    def of_a(name, status, work, memory):
        return job(name, status, step="A", work_seconds=work, peak_resident_memory_bytes=memory)

    site.spool(run("r", of_a("a", "completed", 10, 5), of_a("b", "running", 3, 7), job("B", "pending")))
    with database(site) as db:
        html = run_page.render(db, summary_of(db, runs.id_of(db, "r")), "../", run_jobs.Wanted())
    assert [row[1:6] for row in data_in(html)["run"]["steps"]] == [["A", 2, 13, None, 7], ["B", 1, None, None, None]]


def test_a_job_that_is_asked_for_gets_its_samples_whatever_the_room(site, monkeypatch):
    sampled = [job(f"j{n}", work_seconds=n)._replace(timeline=[(n, 1, 1, 1, 1, 1)] * 10) for n in range(1, 9)]
    site.spool(run("r", *sampled))
    monkeypatch.setattr(run_jobs, "MAX_SAMPLE_BYTES", 400)
    with database(site) as db:
        found = data_in(run_page.render(db, summary_of(db, runs.id_of(db, "r")), "../", run_jobs.Wanted("j2")))["jobs"]
    names = [found["rows"][int(row)][0] for row in found["samples"]["by_row"]]
    assert (names[:2], len(names) < 8, found["is_whole"]) == (["j2", "j8"], True, False)


def test_a_large_run_lists_its_failures_draws_every_job_and_searches_them_all(browser, site):
    ledgers.fill(site.data_dir, run_count=1, jobs_per_run=8000)
    with closing(sqlite3.connect(site.data_dir / "ledger.sqlite")) as db:
        (slowest,) = db.execute("SELECT name FROM jobs ORDER BY work_seconds DESC").fetchone()
        (briefest,) = db.execute("SELECT name FROM jobs WHERE status = 'completed' ORDER BY work_seconds").fetchone()
        busy, span, failed = db.execute(
            "SELECT sum(ended_at - started_at), max(ended_at) - min(submitted_at), sum(status = 'failed') FROM jobs"
        ).fetchone()
    with site.serving() as exporter, visiting(browser, f"{exporter.url}/runs/run-0") as page:
        table = page.locator("#run-jobs")
        expect(table).to_contain_text("The table holds 2,000 of 8,000 jobs")
        table.get_by_role("button", name="Work", exact=True).click()
        assert column(table, "Name")[0] == slowest.partition(":")[2]
        table.get_by_role("button", name="Next").click()
        expect(table.get_by_role("status")).to_contain_text("26\N{EN DASH}50")
        table.get_by_role("button", name="Status").click()
        table.get_by_role("button", name="Status").click()
        assert column(table, "Status").count("failed") == failed > 0
        table.get_by_role("searchbox").fill(f"{briefest} completed")
        expect(table.locator("tbody a")).to_have_text([briefest.partition(":")[2]])

        chart = drawn(page.locator("#run-timeline"))
        running = chart.evaluate("chart => chart.data.find(t => t.stackgroup && t.name === 'running').y")
        assert sum(running) / len(running) * span == pytest.approx(busy, rel=0.001)
        merged = "chart => chart.data[1].hovertext[0].includes('Zoom in')"
        assert chart.evaluate(merged)
        drag(page, chart, (0.5, 0.5), (0.6, 0.5))
        wait_for(lambda: not chart.evaluate(merged), "single jobs")
        page.reload()
        wait_for(lambda: not drawn(page.locator("#run-timeline")).evaluate(merged), "the same zoom")
        chart.hover()
        chart.locator("[data-title='Reset axes']").click()
        wait_for(lambda: chart.evaluate(merged), "the whole run again")
