import json
import re
import sqlite3
import time
from contextlib import closing
from urllib.parse import quote

import pytest
import requests
from playwright.sync_api import expect

from datapilot.model.records import Run
from tests.report.examples import AWKWARD, START, job, run
from tests.report.reading import choose, column, drawn, facet, facts, figures, point_at
from tests.support.browser import visiting
from tests.support.tools import wait_for

NAMES = ("a/b", "a%2Fb", "/lead//twice/", "..", "x/../y", "what?#é+ü", "runs/runs/x")


@pytest.fixture(scope="module")
def exporter(study):
    study.spool([report for name in NAMES for report in run(name, job("a"), pipeline="names")])
    with study.serving() as serving:
        yield serving


def get(url, **headers):
    return requests.get(url, headers=headers, timeout=60)


def data_of(response):
    return json.loads(re.search(r'id="data">(.*?)</script>', response.text)[1])


def test_a_point_leads_to_its_run_and_back_to_the_same_view(browser, exporter):
    with visiting(browser, exporter.url) as page:
        assert figures(facet(page))["hpc / blob"] == "50 ± 10 s n=2"
        choose(page, "Runs over time")
        point_at(page, drawn(facet(page)).locator(".point").last)
        page.mouse.down()
        page.mouse.up()
        page.wait_for_url(f"{exporter.url}/runs/blob-2")
        expect(page.locator("#run-jobs")).to_be_attached()
        assert facts(page.locator("header"))["Retried jobs"] == "1"
        assert column(page.locator("#run-failures"), "Outcome") == ["retried"]
        assert column(page.locator("#run-rclone"), "All reads") == ["120.0 MiB", "80.0 MiB"]
        assert facts(page.locator("#run-rclone"))["reads / input size"] == "4.00 ×"  # noqa: RUF001
        page.go_back()
        expect(page.get_by_label("Runs over time")).to_be_checked()


def test_the_timeline_places_jobs_and_counts_those_running(browser, exporter):
    with visiting(browser, f"{exporter.url}/runs/blob-2") as page:
        traces = drawn(page.locator("#run-timeline")).evaluate("chart => chart.data")
        bars = {t["name"]: sorted(zip(t["base"], t["x"], strict=True)) for t in traces if t["type"] == "bar"}
        assert bars["completed"] == [(1, 50), (11, 4)]
        assert bars["failed, aborted or lost"] == [(1, 6)]
        (load,) = (t for t in traces if t["type"] == "scatter" and t["name"] == "running")
        assert max(load["y"]) == pytest.approx(2)
        # The area under the count is the 60 s of work, in a run of 51 s.
        assert sum(load["y"]) / len(load["y"]) * 51 == pytest.approx(60)


def test_steps_that_differ_only_in_the_middle_keep_distinct_labels(browser, exporter):
    steps = [f"BEDGRAPH_BEDCLIP_BEDGRAPHTOBIGWIG_{side}:UCSC_BEDGRAPHTOBIGWIG" for side in ("FORWARD", "REVERSE")]
    with visiting(browser, f"{exporter.url}/runs/blob-2") as page:
        labels = page.evaluate("steps => steps.map((step) => shortened(step, steps, 36))", steps)
    assert labels == ["…FORWARD:UCSC_BEDGRAPHTOBIGWIG", "…REVERSE:UCSC_BEDGRAPHTOBIGWIG"]


def test_the_ranking_fits_the_width_of_a_printed_page(browser, exporter):
    with visiting(browser, exporter.url, width=730) as page:
        page.emulate_media(media="print")
        ranking = page.locator("#where-to-run .scroller", has_text="Verdict").first
        assert ranking.evaluate("box => box.scrollWidth - box.clientWidth") == 0


def test_jobs_sort_by_number_with_unknown_last(browser, exporter):
    with visiting(browser, f"{exporter.url}/runs/blob-2") as page:
        table = page.locator("#run-jobs")
        table.get_by_role("button", name="Work", exact=True).click()
        assert column(table, "Work") == ["50.0 s", "6.0 s", "4.0 s"]
        table.get_by_role("button", name="Work", exact=True).click()
        assert column(table, "Work") == ["4.0 s", "6.0 s", "50.0 s"]
        page.goto(f"{exporter.url}/runs/nfs-1")
        for _ in ("descending", "ascending"):
            table.get_by_role("button", name="All reads").click()
            assert column(table, "All reads") == ["100.0 MiB", "\N{EN DASH}"]


def test_every_name_has_a_link_that_reaches_its_own_run(browser, exporter):
    with visiting(browser, exporter.url) as page:
        links = dict(page.locator("#runs a").evaluate_all("links => links.map(a => [a.textContent, a.href])"))
        for name in NAMES:
            assert data_of(get(links[name]))["run"]["run"] == name
        page.goto(links[AWKWARD])
        expect(page.locator("h1")).to_have_text(AWKWARD)
        assert column(page.locator("#run-jobs"), "Name") == [AWKWARD]
        assert drawn(page.locator("#run-timeline")).locator(".ytick").text_content().startswith(AWKWARD[:18])
        assert page.locator("img").count() == 0
        # As someone would type it. The page must still find its scripts.
        page.goto(f"{exporter.url}/runs/a/b")
        expect(page.locator("h1")).to_have_text("a/b")


def test_what_is_not_there_is_a_plain_404(exporter):
    for path in (f"runs/{quote('<b>gone')}", "runs/%FF", "assets/base.html", "assets/..%2Fmodel.py"):
        response = get(f"{exporter.url}/{path}")
        assert (response.status_code, response.headers["Content-Type"]) == (404, "text/plain; charset=utf-8")


def test_pages_allow_only_our_scripts_which_browsers_may_keep(exporter):
    for path in ("", "runs/nfs-1"):
        policy = get(f"{exporter.url}/{path}").headers["Content-Security-Policy"].split("; ")
        assert {"default-src 'none'", "script-src 'self'"} <= set(policy)
    library = f"{exporter.url}/assets/plotly.min.js"
    first = get(library)
    assert first.content == get(library, **{"Accept-Encoding": "identity"}).content
    assert get(library, **{"If-None-Match": first.headers["ETag"]}).status_code == 304


def test_pages_are_served_while_the_ledger_is_being_written(study, exporter):
    with closing(sqlite3.connect(study.data_dir / "ledger.sqlite")) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert get(exporter.url).ok
        assert get(f"{exporter.url}/runs/nfs-1").ok


def test_a_new_exporter_says_how_to_start_and_then_shows_a_running_run(browser, site):
    with site.serving() as exporter, visiting(browser, exporter.url) as page:
        expect(page.locator("main")).to_contain_text("There are no runs yet")
        waiting = job("b", "pending")._replace(started_at=None, ended_at=None)
        site.spool(run("live", job("a", "running", work_seconds=3), waiting, job("c", "cached", at=START - 999)))
        wait_for(lambda: get(f"{exporter.url}/runs/live").ok, "the run")
        expect(page.locator("#time .empty")).to_contain_text("Choose all runs")
        page.locator("#runs").get_by_role("link", name="live").click()
        drawn(page.locator("#run-timeline"))
        assert page.locator("#run-timeline .legend span").all_text_contents() == ["waiting", "running"]
        expect(page.locator("#run-timeline")).to_contain_text("Not drawn: 1 job")
        expect(page.locator("main")).to_contain_text("Some jobs were cached by an earlier launch")


def test_a_wrong_address_offers_a_way_back(browser, exporter):
    with visiting(browser, f"{exporter.url}/runs/no/such", strict=False) as page:
        expect(page.locator("main")).to_contain_text("No run is called 'no/such'")
        page.get_by_role("link", name="the list of runs").click()
        page.get_by_label("Storage", exact=False).and_(page.locator("select")).select_option("blob")
        expect(page.locator("#runs tbody tr")).to_have_count(3)
        page.go_back()
        expect(page.locator("#runs tbody tr")).to_have_count(8 + len(NAMES))


def test_a_runs_tag_leads_to_the_runs_that_share_it(browser, study, exporter):
    study("runs", "label", "nfs-2", "--tag", "aligner=star&co", "--note", "<b>cold</b> cache")
    with visiting(browser, f"{exporter.url}/runs/nfs-2") as page:
        expect(page.locator("header .note")).to_have_text("<b>cold</b> cache")
        page.get_by_role("link", name="aligner=star&co").click()
        expect(page.locator("#runs tbody a")).to_have_text(["nfs-2"])


def test_a_running_run_is_followed_in_place(browser, site):
    began = round(time.time()) - 600
    done = [job(f"W:A ({n})", step="W:A", at=began + n, work_seconds=5) for n in range(30)]
    broken = job("W:A (x)", "failed", step="W:A", at=began + 40, work_seconds=9)._replace(on_failure="ignore")
    site.spool(run("live", Run("running", began), *done, broken))
    with site.serving() as exporter, visiting(browser, exporter.url, strict=False) as page:
        running = page.locator("#running")
        assert [column(running, title) for title in ("Done", "Failed jobs")] == [["30"], ["1"]]
        running.get_by_role("link", name="A (x)").click()
        expect(page.locator("#run-job .lead")).to_be_in_viewport()
        expect(page.locator("#run-job .lead b")).to_have_text("A (x)")
        assert re.fullmatch(r"1\d\.\d min", facts(page.locator("header"))["Elapsed"])
        assert column(page.locator("#run-failures"), "Ended") == [time.strftime("%F %T", time.gmtime(began + 50))]

        search = page.locator("#run-jobs").get_by_role("searchbox")
        search.fill("completed")
        place = "document.activeElement.getBoundingClientRect().top"
        top = page.evaluate(place)
        site.spool(run("live", job("W:B", at=began + 60, work_seconds=5)))
        expect(page.locator("#run-jobs").get_by_role("status")).to_contain_text("of 31 jobs", timeout=120_000)
        expect(search).to_be_focused()
        assert page.evaluate(place) == pytest.approx(top, abs=2)
        page.context.set_offline(True)
        expect(page.locator("#notice")).to_contain_text("The exporter does not answer", timeout=120_000)
