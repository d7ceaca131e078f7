"""Where to run, and one job's samples, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.report import examples
from tests.report.examples import AWKWARD, MIB
from tests.support.browser import visiting
from tests.support.site import Site

PRICES = "prices:\n  currency: EUR\n  compute:\n    hpc: {instance_hour: 3600}\n    cloud: {instance_hour: 36000}\n"
SAMPLES = [(1, 1, 10 * MIB, 20 * MIB, 0, None), (2, 3, 30 * MIB, 40 * MIB, 8 * MIB, None)]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("answers"))
    site.write("datapilot.yaml", PRICES)
    # Wall time is a second more than Work.
    works = {("cloud", "ssd"): (9, 11, 13), ("hpc", "nfs"): (39, 41, 43), ("hpc", AWKWARD): (59,)}
    for (compute, storage), some in works.items():
        for work in some:
            site.spool(examples.run(f"r{work}", examples.job("A", work_seconds=work), compute=compute, storage=storage))
    brief = examples.job("brief", work_seconds=2)._replace(timeline=SAMPLES)
    long = examples.job("long", work_seconds=9)._replace(timeline=[(9, 4.5, MIB, MIB, None, None)])
    site.spool(examples.run("sampled", brief, long, examples.job("unseen"), pipeline="zebra"))
    with site.serving() as exporter:
        yield site, exporter.url


def cells(table):
    return [row.locator("td").all_inner_texts() for row in table.locator("tbody tr").all()]


def traces(plot):
    plot.scroll_into_view_if_needed()
    expect(plot.locator(".main-svg").first).to_be_visible()
    return plot.evaluate("element => element.data")


def test_the_ranking_its_gap_and_cost_against_time(browser, served):
    site, url = served
    with visiting(browser, url) as page:
        part = page.locator("#where-to-run")
        _, ranking, gap, costs = part.locator("table").all()
        expect(part.locator(".headline")).to_contain_text("could be the best. hpc / nfs is worse.")
        # 30 s, give or take 2.776 times the root of 8/3.
        assert cells(ranking) == [
            ["cloud / ssd", "3", "12.0 ± 1.2 s", "0 of 3", "\N{EN DASH}", "\N{EN DASH}", "", "best so far"],
            ["hpc / nfs", "3", "42.0 ± 1.2 s", "0 of 3", "30.0 s", "25.5 to 34.5", "", "worse"],
            [
                f"hpc / {AWKWARD}",
                "1",
                "60.0 s",
                "0 of 1",
                "48.0 s",
                "\N{EN DASH}",
                "",
                "cannot tell yet\nabout 1 more run of each",
            ],
        ]
        part.get_by_text("Each phase and step").click()
        assert [row[:3] for row in cells(gap)] == [["Work", "Phase", "30.0 s"], ["A", "Step, Work", "30.0 s"]]
        part.get_by_label("Combination").select_option(index=1)
        assert cells(gap)[0][2] == "48.0 s"
        assert [row[2::2] for row in cells(costs)] == [["120.00 EUR", "yes"], ["42.00 EUR", "yes"], ["60.00 EUR", "no"]]
        frontier, points = traces(part.locator(".plot"))
        assert (frontier["x"], frontier["y"], points["y"]) == ([12, 42], [120, 42], [120, 42, 60])

        part.get_by_role("button", name="Cost", exact=True).click()
        assert cells(ranking)[0][0] == "hpc / nfs"
        part.get_by_role("button", name="zebra, 8 samples").click()
        site.write("datapilot.yaml", "prices:\n  secret: 1\n")
        page.reload()
        expect(part.locator(".headline")).to_contain_text("nothing to compare")
        expect(part).to_contain_text("No cost is shown: datapilot.yaml has a fault on line 2.")


def test_a_proven_gap_is_explained_first_and_namesakes_get_lanes_of_their_own(browser, site):
    for storage, works in {"ssd": (9, 11, 13), "near": (10, 12, 14), "far": (99, 101, 103)}.items():
        for work in works:
            jobs = [examples.job(f"MAIN:{flow}:SORT", work_seconds=work) for flow in ("ONE", "TWO")]
            site.spool(examples.run(f"r{work}", *jobs, storage=storage))
    with site.serving() as exporter, visiting(browser, exporter.url) as page:
        expect(page.get_by_label("Combination")).to_have_value("hpc / far")
        page.goto(f"{exporter.url}/runs/r9")
        expect(page.locator("#run-timeline")).to_contain_text("TWO:SORT")


def test_picking_a_job_plots_its_cpu_memory_and_io(browser, served):
    with visiting(browser, f"{served[1]}/runs/sampled") as page:
        part = page.locator("#run-job")
        expect(part.locator(".lead b")).to_have_text("long")
        expect(part.locator(".plot")).to_have_count(2)
        page.locator("#run-jobs").get_by_role("link", name="brief").click()
        drawn = [{trace["name"]: trace["y"] for trace in traces(plot)} for plot in part.locator(".plot").all()]
        assert drawn == [{"CPU": [1, 2, 2]}, {"Real": [10, 30], "Virtual": [20, 40]}, {"Reads": [0, 8, 8]}]

        timeline = page.locator("#run-timeline .plot")
        traces(timeline)
        timeline.locator(".point").last.click(force=True)
        expect(part).to_contain_text("No samples of this job.")
