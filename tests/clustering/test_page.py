"""The page in Chromium, as a file and from the exporter."""

import re

import psutil
import pytest
import requests
from playwright.sync_api import expect

from benchmarks import ledgers
from datapilot.model.records import Job, Labels, Report
from tests.clustering.support import PLANTED, clustered, planted_lines, run, write
from tests.report.reading import saved
from tests.support.browser import chromium, visiting
from tests.support.tools import wait_for

MARKUP = "<img src=x onerror=alert(1)></script>"


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The page's address, and the cluster of each application. One of them is named in markup."""
    folder = tmp_path_factory.mktemp("clusters")
    table = write(folder / "jobs.csv", [line.replace(",count,", f",{MARKUP},") for line in planted_lines()])
    result = clustered(table, "-o", folder / "page.html")
    return (folder / "page.html").as_uri(), dict(zip(PLANTED, result["assignments"], strict=True))


def node(page, cluster):
    return page.locator("#tree .point").nth(cluster)


def click_node(page, cluster):
    node(page, cluster).click(force=True)
    expect(page.locator("#cluster h3")).to_have_text(f"Cluster {cluster}")


def style_of(page, cluster, name):
    return node(page, cluster).evaluate("(node, name) => node.style[name]", name)


def brush(page, feature, low, high):
    axis = page.locator(f".axis[data-feature='{feature}']")
    axis.scroll_into_view_if_needed()
    box = axis.bounding_box()
    for place, press in ((low, page.mouse.down), (high, page.mouse.up)):
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 1 + (1 - place) * (box["height"] - 2))
        press()


def test_walking_colouring_and_searching_the_tree(browser, planted):
    url, of = planted
    with visiting(browser, url, offline=True) as page:
        click_node(page, of["plot"])
        expect(page.locator("#cluster .headline")).to_contain_text("40 jobs, 15% of all")
        expect(page.locator("#cluster .mix-key")).to_have_text(["plot100%", "ann100%"])
        expect(page.locator("#cluster .marks li").first).to_have_text(
            re.compile(r"moved_bytes far lower: 9\.\d KiB as a geometric mean, against 1\d\d\.\d MiB for all jobs\.")
        )
        expect(page.locator("#cluster .histogram", has_text="read_share")).to_contain_text("30%")
        page.reload()
        expect(page.locator("#cluster h3")).to_have_text(f"Cluster {of['plot']}")
        page.locator("#cluster .ancestors").get_by_text("All jobs").click()
        page.locator("#cluster .children button").first.click()
        expect(page.locator("#cluster h3")).to_have_text("Cluster 1")

        assert style_of(page, of["align"], "fill") == "rgb(0, 114, 178)"
        page.get_by_label("Colour by").select_option(label="moved_bytes")
        assert [style_of(page, of[name], "fill") for name in ("plot", "count")] == [
            "rgb(68, 1, 84)",
            "rgb(240, 220, 30)",
        ]

        page.get_by_label("Search the hierarchy").fill("ANN")
        expect(page.locator("#found")).to_contain_text("40 jobs, in 1 cluster")
        assert [style_of(page, of[name], "opacity") for name in ("plot", "sort")] == ["1", "0.15"]
        page.get_by_label("Search the hierarchy").fill("ann sort")
        expect(page.locator("#found")).to_have_text("No job matches")
        page.get_by_label("Search the hierarchy").fill("onerror")
        page.locator("#found button").click()
        expect(page.locator("#cluster .mix-key").first).to_have_text(f"{MARKUP}100%")
        assert page.locator("img").count() == 0


def test_four_clusters_compare_on_shared_scales_and_colours(browser, planted):
    url, of = planted
    with visiting(browser, url) as page:
        add = page.get_by_role("button", name="Add to side by side")
        for name in ("align", "sort", "index", "plot"):
            click_node(page, of[name])
            add.click()
        click_node(page, of["count"])
        expect(add).to_be_disabled()
        expect(page.locator(".side-head p")).to_have_text(["80 jobs", "60 jobs", "50 jobs", "40 jobs"])
        shares = page.locator("#compare .histogram[title^=read_share]")
        expect(shares).to_contain_text(["90%", "50%", "10%", "30%"])
        assert len(set(shares.locator(".ends").all_inner_texts())) == 1
        bobs = page.locator("#compare .mix-bar i[title^=bob]").evaluate_all("all => all.map(i => i.style.background)")
        assert bobs == ["rgb(0, 114, 178)"] * 3

        def colours():
            return shares.locator("path.own").evaluate_all("all => all.map(path => path.getAttribute('fill'))")

        before = colours()
        page.locator(".side-head").get_by_text("Remove").first.click()
        assert (len(set(before)), colours()) == (4, before[1:])
        expect(add).to_be_enabled()
        page.locator("#records").scroll_into_view_if_needed()
        page.locator("#records .switch").get_by_text("Side by side").click()
        expect(page.locator("#records .kept")).to_have_text("150 jobs")


def test_brushes_link_the_charts_and_the_table_and_findings_lead_to_clusters(browser, planted):
    url, of = planted
    with visiting(browser, url) as page:
        page.locator("#records").scroll_into_view_if_needed()
        kept = page.locator("#records .kept")
        expect(kept).to_have_text("260 jobs")
        amounts, pointed = page.locator(".parallel").first.locator("canvas").all()
        before = amounts.evaluate("canvas => canvas.toDataURL()")
        brush(page, "read_share", 0.62, 1)
        expect(kept).to_have_text("110 of 260 jobs")
        assert amounts.evaluate("canvas => canvas.toDataURL()") != before
        brush(page, "run_seconds", 0.5, 1)
        expect(page.locator("#records .table-tools")).to_contain_text("of 80 jobs")
        expect(page.locator("#records tbody td:nth-child(3)")).to_have_text(["align"] * 10)
        page.locator("#records tbody tr").first.hover()
        assert pointed.evaluate("c => c.getContext('2d').getImageData(0, 0, c.width, c.height).data.some(Boolean)")
        brush(page, "read_share", 0.3, 0.3)
        expect(kept).to_have_text("120 of 260 jobs")
        page.get_by_text("Clear ranges").click()
        expect(kept).to_have_text("260 jobs")

        expect(page.locator("#unusual tbody tr")).to_have_count(1)
        expect(page.locator("#unusual tbody td")).to_contain_text(["1000", "times higher", "4.2 h", "align"])
        row = page.locator("#dominated tbody tr", has_text="finest").filter(has_text="index")
        expect(row).to_contain_text("50100%100%")
        row.get_by_role("button").click()
        expect(page.locator("#cluster h3")).to_have_text(f"Cluster {of['index']}")


def test_the_view_is_in_the_address_and_brushed_jobs_save_with_their_lines(browser, planted):
    url, of = planted
    with visiting(browser, url, offline=True) as page:
        page.locator("#tree .plot").press("ArrowDown")
        expect(page.locator("#cluster h3")).to_have_text("Cluster 1")
        page.get_by_role("button", name="Add to side by side").press("Enter")
        page.locator("#tree .plot").press("ArrowUp")
        page.get_by_label("Colour by").select_option(label="moved_bytes")
        page.get_by_label("Search the hierarchy").fill("1259")
        page.locator("#records").scroll_into_view_if_needed()
        brush(page, "run_seconds", 0.9, 1)
        page.locator(".axis[data-feature=read_share]").press("ArrowUp")
        page.reload()
        expect(page.locator("#found")).to_contain_text(f"1 job, in 1 clusterCluster {of['count']}")
        expect(page.locator(".side-head h4")).to_contain_text("Cluster 1")
        expect(page.get_by_label("Colour by")).to_have_value("median moved_bytes")
        assert "Hierarchy of job clusters" in saved(page, page.locator("#hierarchy"), "SVG")
        assert "Distributions in Cluster 1" in saved(page, page.locator("#compare"), "SVG")
        page.locator("#records").scroll_into_view_if_needed()
        # Nine tenths of the way from about 9 s to 15,000 s, on a log scale.
        expect(page.locator(".axis[data-feature=run_seconds] .low")).to_have_text(re.compile(r"2\.0 h|1[12]\d\.\d min"))
        (row,) = saved(page, page.locator("#records .table"), "CSV")
        assert (row["Source file"], row["Line"], row["Cluster"]) == ("jobs.csv", "2", str(of["align"]))
        assert row["moved_bytes"] == planted_lines()[1].split(",")[3]
        assert {"Amounts of each job", "run_seconds"} <= set(saved(page, page.locator("#records .chart"), "SVG"))
        page.go_back()
        expect(page.locator("#records .ranges")).not_to_contain_text("read_share")


def test_an_address_finds_its_cluster_among_other_jobs_and_a_wide_tree_starts_at_its_root(browser, planted, tmp_path):
    url, of = planted
    more = [
        f"{2000 + 10 * g + n},bob,g{g},{10 ** (g % 6 + 1)},{10 ** (g // 6 + 5)},0.5,7"
        for g in range(36)
        for n in range(10)
    ]
    result = clustered(write(tmp_path / "jobs.csv", planted_lines() + more), "-o", tmp_path / "p.html")
    renumbered = result["assignments"][PLANTED.index("sort")]
    assert renumbered != of["sort"]
    with visiting(browser, url, width=390) as page:
        click_node(page, of["sort"])
        query = page.url.partition("?")[2]
        page.goto((tmp_path / "p.html").as_uri())
        page.locator("#tree").scroll_into_view_if_needed()
        assert page.locator("#tree").evaluate("tree => tree.scrollWidth > 1.5 * tree.clientWidth")
        expect(node(page, 0)).to_be_in_viewport()
        page.goto(f"{(tmp_path / 'p.html').as_uri()}?{query}")
        expect(page.locator("#cluster h3")).to_have_text(f"Cluster {renumbered}")
        expect(page.locator("header .note")).to_contain_text(f"closest to what was {of['sort']}")


def test_steps_of_one_name_are_told_apart_and_their_labels_do_not_overlap(browser, tmp_path):
    lines = [re.sub(r",(align|sort),", r",MAIN:\1:QUANTIFY_READS,", line) for line in planted_lines()]
    run(write(tmp_path / "jobs.csv", [line.replace(",ann,", ",lab:ann,") for line in lines]), "-o", tmp_path / "p.html")
    with visiting(browser, (tmp_path / "p.html").as_uri(), width=600) as page:
        expect(page.locator("#tree-legend > span")).to_contain_text(["align:QUANTIFY_READS", "sort:QUANTIFY_READS"])
        expect(page.locator("#cluster .mix-key").last).to_contain_text("lab:ann")
        expect(page.locator("#tree .xtick text").first).to_have_attribute("transform", re.compile(r"rotate\(-[56]"))


def test_a_file_of_the_ledger_opens_its_runs_on_a_phone(browser, tmp_path):
    ledgers.fill(tmp_path, 2, 25)
    run("--data-dir", tmp_path, "-o", tmp_path / "page.html")
    with visiting(browser, (tmp_path / "page.html").as_uri(), width=390) as page:
        page.locator("#records").scroll_into_view_if_needed()
        page.locator("#records").get_by_role("link", name="run-0").first.click()
        expect(page.locator("#run h1")).to_contain_text("run-0")
        assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_the_exporter_clusters_in_a_child_and_follows_the_ledger(browser, site):
    ledgers.fill(site.data_dir, 2, 25)
    with site.serving() as exporter:
        url, server = f"{exporter.url}/clusters", psutil.Process(exporter.process.pid)
        assert requests.get(url, timeout=60).status_code == 202
        (child,) = wait_for(server.children)
        wait_for(lambda: child.nice() == min(server.nice() + 5, 19))
        # However long the work takes, scrapes are answered and no second child starts.
        child.suspend()
        try:
            assert len(exporter.scrape().where("datapilot_run_info")) == 2
            assert requests.get(url, timeout=60).status_code == 202
            assert server.children() == [child]
        finally:
            child.resume()
        with visiting(browser, url) as page:
            page.locator("#records").scroll_into_view_if_needed(timeout=240_000)
            expect(page.locator("header")).to_contain_text("50 jobs")
            site.spool([Report(Labels("run-1"), Job("x", "late", "step", "completed", {"work_seconds": 1}))])
            page.get_by_role("button", name="Group again").click()
            expect(page.locator("header")).to_contain_text("51 jobs", timeout=240_000)
            page.locator("#records").scroll_into_view_if_needed()
            link = page.locator("#records tbody a").first
            name = link.text_content()
            link.click()
            expect(page.locator("#run-job .lead b")).to_have_text(name)
        assert requests.get(url, timeout=60).status_code == 200
        assert not any("numpy" in region.path for region in server.memory_maps())

        site.spool([Report(Labels("new"), Job("1", "one", "step", "completed", {"work_seconds": 1}))])
        wait_for(lambda: requests.get(url, timeout=60).status_code == 202)
        (child,) = wait_for(server.children)
        child.kill()
        wait_for(lambda: requests.get(url, timeout=60).status_code == 500)
        assert requests.get(url, timeout=60).status_code == 202
        (child,) = wait_for(server.children)
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, "the child to end")
