import math
import struct

import pytest
from playwright.sync_api import expect

from benchmarks import ledgers
from datapilot.model.units import readable
from tests.report.examples import AWKWARD, MIB, job, run
from tests.report.reading import centre, choose, column, drag, drawn, facet, facts, figures, point_at, saved, written
from tests.support.browser import visiting

NFS, BLOB = "hpc / nfs", "hpc / blob"


@pytest.fixture(scope="module")
def address(study):
    return written(study)


@pytest.fixture
def page(browser, address):
    # Away from UTC, a time that went through the browser's zone would show.
    with visiting(browser, address, offline=True, timezone_id="Australia/Perth") as opened:
        yield opened


def colours(cell):
    fills = drawn(cell).locator(".point path").evaluate_all("bars => bars.map(bar => bar.style.fill)")
    return dict(zip(figures(cell), fills, strict=True))


def test_the_contents_lead_to_all_twelve_sections_and_empty_ones_say_why(page):
    titles = [
        *("Run Time Spent", "Run IO", "Run Rclone IO"),
        *("Pipeline Input/Output File Sizes", "Pipeline Input/Output File Counts", "STAR Align Jobs Time Spent"),
        *("Run IO Operations", "Run Rclone IO Operations", "Run Memory Usage", "Run Context Switches"),
        *("Job Status", "Job Attempts"),
    ]
    assert page.locator("nav a").all_text_contents() == ["Where to run", *titles, "Checks", "Runs"]
    assert page.locator("section.comparison h3").all_text_contents() == titles
    page.get_by_role("link", name="Run Memory Usage").click()
    expect(page.locator("#memory .empty")).to_be_in_viewport()
    expect(page.locator("#memory .empty")).to_contain_text("add peak_rss,peak_vmem,rss,vmem to trace.fields")
    expect(page.locator("#time .body")).to_contain_text("Not measured: Job, Job Setup, Job Pending, Full.")


def test_bars_and_whiskers_are_drawn_to_the_mean_and_standard_error(page):
    assert figures(facet(page)) == {BLOB: "50 ± 10 s n=2", NFS: "20.00 ± 5.77 s n=3"}
    chart = drawn(facet(page))
    widths = "marks => marks.map(mark => mark.getBBox().width)"
    blob, nfs = chart.locator(".point path").evaluate_all(widths)
    whiskers = chart.locator(".xerror").evaluate_all(widths)
    per_second = blob / 50
    expected = [20, 2 * 10, 2 * 10 / math.sqrt(3)]
    assert [nfs, *whiskers] == pytest.approx([seconds * per_second for seconds in expected], abs=1.5)

    alone = facet(page, samples=16)
    assert figures(alone) == {NFS: "90 s n=1"}
    assert drawn(alone).locator(".xerror").count() == 0
    assert centre(facet(page))[0] < centre(alone)[0]

    page.locator("#time").get_by_text("Exact figures").click()
    expect(page.locator("#time .exact")).to_contain_text("5.7735026918962")


def test_the_switches_regroup_and_include_failed_runs(page):
    choose(page, "Compute")
    assert figures(facet(page)) == {"hpc": "32.00 ± 8.60 s n=5"}
    choose(page, "Compute and storage")
    assert figures(facet(page, "job_status", "failed"))[BLOB] == "0.50 ± 0.50 n=2 1 in all"
    choose(page, "All 8")
    assert figures(facet(page))[BLOB] == "66.67 ± 17.64 s n=3"
    assert figures(facet(page, "job_status", "failed"))[BLOB] == "0.67 ± 0.33 n=3 2 in all"


def test_the_legend_filters_and_a_combination_keeps_its_colour(page, browser, study):
    before = colours(facet(page))
    assert before[NFS] != before[BLOB]
    assert colours(facet(page, "rclone_io", "read_bytes")) == {BLOB: before[BLOB]}
    choose(page, BLOB)
    assert colours(facet(page)) == {NFS: before[NFS]}
    expect(page.locator("#rclone_io .empty")).to_contain_text("hidden")
    page.locator("#legend").get_by_text(BLOB).dblclick()
    assert page.locator("#legend [aria-pressed=true]").all_text_contents() == [BLOB]
    page.locator("#legend").get_by_text(BLOB).dblclick()
    assert colours(facet(page)) == before
    with visiting(browser, written(study, "--storage", "blob")) as filtered:
        assert colours(facet(filtered)) == {BLOB: before[BLOB]}


def test_the_size_line_is_at_the_input_size_in_both_views(page):
    cell = facet(page, "rclone_io", "read_bytes")
    expect(cell).to_contain_text("input 50.0 MiB")
    bar = drawn(cell).locator(".point path").bounding_box()
    assert centre(cell.locator(".shapelayer path").last)[0] == pytest.approx(bar["x"] + bar["width"] * 50 / 150, abs=2)
    choose(page, "Runs over time")
    at_100, at_200 = (centre(point)[1] for point in drawn(cell).locator(".point").all())
    assert centre(cell.locator(".shapelayer path").last)[1] == pytest.approx(at_100 + (at_100 - at_200) / 2, abs=2)


def test_points_zoom_pan_and_reset(page):
    choose(page, "Runs over time")
    chart = drawn(facet(page))

    def shown():
        return chart.evaluate("chart => chart.layout.xaxis.range")

    whole = shown()
    drag(page, chart, (0.2, 0.2), (0.6, 0.9))
    zoomed = shown()
    assert whole[0] < zoomed[0] < zoomed[1] < whole[1]
    chart.locator("[data-title=Pan]").click()
    drag(page, chart, (0.7, 0.5), (0.4, 0.5))
    assert all(after > before for after, before in zip(shown(), zoomed, strict=True))
    chart.locator("[data-title='Reset axes']").click()
    assert shown() == whole


def test_a_point_shows_its_retries_and_opens_its_run(page):
    choose(page, "Runs over time")
    chart = drawn(facet(page))
    assert chart.evaluate("chart => chart.data[0].x[0]") == "2023-11-14 22:13:20.000"
    tip = point_at(page, chart.locator(".point").last)
    assert all(part in tip for part in ("blob-2", "Work: 60.0 s", "2023-11-18 22:13:20", "3 jobs, 1 retried"))
    page.mouse.down()
    page.mouse.up()
    dialog = page.get_by_role("dialog")
    expect(dialog.locator("h1")).to_have_text("blob-2")
    assert facts(dialog.locator("#run-totals"))["Work"] == "60.0 s"
    assert column(dialog.locator("#run-steps"), "Step") == ["STAR_ALIGN", "QC"]
    assert column(dialog.locator("#run-steps"), "Work") == ["50.0 s", "10.0 s"]
    page.keyboard.press("Escape")
    expect(dialog).to_be_hidden()
    page.wait_for_url(lambda url: "#" not in url)
    page.reload()
    expect(page.get_by_label("Runs over time")).to_be_checked()


def test_the_address_holds_the_whole_view_for_another_reader_and_for_back(page, browser):
    choose(page, "Runs over time")
    choose(page, BLOB)
    chart = drawn(facet(page))
    ranges = "chart => [chart.layout.xaxis.range, chart.layout.yaxis.range]"
    whole = chart.evaluate(ranges)
    chart.press("+")
    page.wait_for_url(lambda url: "zoom" in url)
    low, high = whole[1]
    halved = pytest.approx([low + (high - low) / 4, high - (high - low) / 4])
    tools, points = (chart.locator(part).first.bounding_box() for part in (".modebar", ".nsewdrag"))
    assert tools["y"] + tools["height"] <= points["y"]
    page.locator("#runs").get_by_role("button", name="Work", exact=True).click()
    with visiting(browser, page.url, offline=True) as other:
        assert other.locator("#legend [aria-pressed=false]").all_text_contents() == [BLOB]
        assert column(other.locator("#runs"), "Run")[:2] == ["blob-failed", "large"]
        choose(other, "Mean ± SE")
        choose(other, "Runs over time")
        assert drawn(facet(other)).evaluate(ranges)[1] == halved
    page.go_back()
    page.wait_for_url(lambda url: "zoom" not in url)
    assert drawn(facet(page)).evaluate(ranges) == whole
    page.go_back()
    expect(page.locator("#legend [aria-pressed=false]")).to_have_count(0)


def test_the_keyboard_switches_the_view_and_the_page_stays_in_place(page):
    card = page.locator("#rclone_io-read_bytes")
    card.evaluate("card => scrollBy(0, card.getBoundingClientRect().top - 200)")
    page.get_by_label("Mean ± SE").evaluate("input => input.focus({preventScroll: true})")
    page.keyboard.press("ArrowRight")
    expect(page.get_by_label("Runs over time")).to_be_checked()
    expect(page.get_by_label("Runs over time")).to_be_focused()
    assert card.bounding_box()["y"] == pytest.approx(200, abs=2)


def test_a_chart_saves_with_its_title_and_legend_and_a_table_with_full_values(page):
    card = page.locator("#time-work_seconds")
    texts = saved(page, card, "SVG")
    assert {"Run Time Spent: Work", "rna, 8 samples", NFS, "20.00 ± 5.77 s, n=3", f"{AWKWARD} / nfs"} <= set(texts)
    picture = saved(page, card, "PNG")
    assert picture.startswith(b"\x89PNG")
    assert struct.unpack(">I", picture[16:20])[0] > 2000
    (row,) = (row for row in saved(page, card, "CSV") if (row["Provider"], row["Samples"]) == (NFS, "8"))
    assert float(row["Standard error"]) == pytest.approx(10 / math.sqrt(3), rel=1e-15)
    runs = {row["Run"]: row for row in saved(page, page.locator("#runs"), "CSV")}
    assert (runs["nfs-1"]["Started"], runs[AWKWARD]["Work (seconds)"]) == ("2023-11-14T22:13:20.000Z", "7")
    assert page.evaluate("csvCell('=1+1')") == "'=1+1"


def test_labels_stay_text_in_the_page_and_in_charts(page):
    expect(page.locator("#legend button").first).to_have_text(f"{AWKWARD} / nfs")
    choose(page, "Runs over time")
    chart = drawn(page.locator("#time .pipeline").first)
    assert point_at(page, chart.locator(".point")).startswith(f"{AWKWARD}Work: 7.0 s{AWKWARD} / nfs")
    page.locator("#runs").get_by_role("link", name=AWKWARD).click()
    expect(page.locator("dialog h1")).to_have_text(AWKWARD)
    page.reload()
    expect(page.locator("dialog h1")).to_have_text(AWKWARD)
    assert page.locator("img").count() == 0


def test_the_page_and_the_command_line_write_figures_alike(page):
    values = [0, 0.004, 0.91, 1, 119.9, 120, 1023, 1024, 7199, 7200, 1e7, 3.3e12, 7e18, -0.2, -5000]
    for unit in ("seconds", "bytes", "count", "joules", "grams"):
        shown = page.evaluate("([values, unit]) => values.map(value => readable(value, unit))", [values, unit])
        assert [text.replace(",", "") for text in shown] == [readable(v, unit).replace(",", "") for v in values]


def test_rounding_never_turns_a_figure_or_its_error_into_zero(page):
    write = "([mean, error]) => meanWithError(mean, error, 'bytes', scaleFor(2 ** 30, 'bytes'))"
    assert page.evaluate(write, [4096, 1024]) == "4 ± 1 KiB"
    assert page.evaluate(write, [2**30 + 7, 3]) == "1.000 ± <0.001 GiB"
    assert page.evaluate(write, [-(2**29), 2**28]) == "-0.500 ± 0.250 GiB"


def test_checks_stand_beside_the_figures_they_bear_on(browser, site):
    reads = {"read_bytes": 500 * MIB, "disk_read_bytes": 0}
    site.spool([*run("whole", job("a", **reads), job("b", **reads)), *run("cut", job("a", at=None, work_seconds=1))])
    with visiting(browser, written(site)) as page:
        expect(page.locator("#io .note")).to_contain_text("Disk counters near zero: 1 run on hpc / nfs.")
        choose(page, "Runs over time")
        expect(facet(page)).to_contain_text("Not drawn: 1 run with no start time.")
        page.locator("#time").get_by_role("link", name="Fewer jobs than usual").click()
        expect(page.locator("#check-fewer_jobs li")).to_have_text("cut 1 job, usually 2")
        expect(page.locator("#check-fewer_jobs li")).to_be_in_viewport()


def test_any_kept_step_can_be_compared(browser, study):
    with visiting(browser, written(study, "--keep-steps", "QC, STAR*")) as page:
        expect(page.locator("#kept_step_time h3")).to_have_text("Kept Steps Time Spent")
        assert figures(facet(page, "kept_step_time"))[BLOB] == "7 ± 3 s n=2"
        page.locator("#kept_step_time select").select_option("STAR_ALIGN")
        assert figures(facet(page, "kept_step_time"))[BLOB] == "43 ± 7 s n=2"


def test_many_facets_get_a_tab_per_figure_and_fit_a_phone(browser, site):
    ledgers.fill(site.data_dir, run_count=60, jobs_per_run=25)
    with visiting(browser, written(site), width=380) as page:
        assert page.locator("section.comparison:has(figure)").count() >= 11
        headings = page.locator("#time [data-pipeline=rnaseq] h6").all_text_contents()
        assert headings == ["2 samples", "8 samples", "16 samples", "64 samples"]
        page.locator("#time").get_by_role("button", name="Job Pending").click()
        assert page.locator("#time h4").all_text_contents() == ["Job Pending"]
        drawn(page.locator("#time"))
        expect(page.locator("#time .bars .names").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 380
