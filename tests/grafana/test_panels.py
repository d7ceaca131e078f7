"""What each panel receives, against figures worked out from the records."""

from collections import defaultdict

import pytest

from datapilot.analysis.consistency import findings
from datapilot.report.model import compare
from datapilot.report.sections import SECTIONS
from datapilot.store.ledger import Ledger
from datapilot.store.settle import settled
from tests.grafana.campaign import CLOUD, DAY, HPC, MARCH_2019, RNA, RUNS, SPARSE, STAR, mean_and_error, provider
from tests.grafana.viewer import DASHBOARDS

COMPARED = [run for run in RUNS.values() if run.status == "succeeded"]
WITH_FIGURES = [section for section in SECTIONS if section.figures]
FOLDED_OR_NOT = ["detailed", "folded"]


def close(expected):
    if isinstance(expected, tuple):
        return tuple(map(close, expected))
    return None if expected is None else pytest.approx(expected, rel=1e-9)


def heading(section):
    return section.title + (" (STAR_ALIGN):" if section.source == "kept_steps" else ":")


def exact_figures(view, section, title):
    """Mean, standard error and n, by pipeline, samples and provider."""
    found = {}
    for pipeline in view.options["pipeline"]:
        for row in view.rows(f"{title}: exact figures", heading(section), pipeline):
            key = (pipeline, str(row.get("Samples", "unknown")), row["Provider"])
            found[key] = (row["Mean"], row.get("Standard error"), row["Runs (n)"])
    return found


def expected_figures(runs, section, figure, by=("compute", "storage")):
    groups = defaultdict(list)
    for run in runs:
        if (value := run.value(section, figure)) is not None:
            name = provider(*(getattr(run.labels, label) for label in by))
            pooled = section.source.startswith("file")
            groups[run.labels.pipeline, run.labels.samples, "All providers" if pooled else name].append(value)
    return {key: close((*mean_and_error(values), len(values))) for key, values in groups.items()}


def work(view):
    return exact_figures(view, SECTIONS[0], "Work")


def expected_work(runs, **options):
    return expected_figures(runs, SECTIONS[0], SECTIONS[0].figures[0], **options)


@pytest.mark.parametrize("section", WITH_FIGURES, ids=lambda section: section.key)
def test_bars_and_points_of_every_figure(campaign, section):
    view = campaign().view(section.group, pipeline=[RNA])
    row = heading(section)
    runs = [run for run in COMPARED if run.labels.samples == "8"]
    for figure in section.figures:
        measured = [run for run in runs if run.value(section, figure) is not None]
        size_name = f"{figure.size_line} size".capitalize()
        sizes = {run.labels.run: f.size_bytes for run in measured for f in run.files if f.role == figure.size_line}

        bars = view.find(f"{figure.title}: mean + SE, 8 samples", row)
        assert list(view.fields(bars))[-1] == "Standard error", "the cap is stacked last"
        drawn = {bar.pop("provider\\series"): bar for bar in view.rows_of(bars)}
        if sizes:
            assert drawn.pop(size_name) == {size_name: close(mean_and_error(list(sizes.values()))[0])}
        expected = {name: figures for (*_, name), figures in expected_figures(runs, section, figure).items()}
        assert drawn == {
            name: {name: mean} | ({} if error is None else {"Standard error": error})
            for name, (mean, error, _) in expected.items()
        }

        points = view.find(f"{figure.title}: each run, 8 samples", row)
        assert [name for name, field in view.fields(points).items() if field["type"] == "time"] == ["Value #B"]
        numbers = [
            {k: v for k, v in point.items() if not isinstance(v, str) or k == "run"} for point in view.rows_of(points)
        ]
        assert numbers == [
            {
                "run": run.labels.run,
                "Value #B": run.started_at * 1000,
                provider(run.labels.compute, run.labels.storage): close(run.value(section, figure)),
                **({size_name: sizes[run.labels.run]} if sizes else {}),
            }
            for run in measured
        ]


@pytest.mark.parametrize("setup", FOLDED_OR_NOT)
def test_exact_figures_match_the_records_and_the_html_report(campaign, setup):
    served = campaign(setup)
    with Ledger(served.site.data_dir) as ledger, settled(ledger) as db:
        report = compare(db)
    assert {chart.section for chart in report.charts} == set(SECTIONS)
    views = {group: served.view(group) for group in ("main", "additional")}
    for chart in report.charts:
        section = chart.section
        if section.source == "job_status":
            shown = exact_figures(served.view("consistency", status=[chart.figure.key]), section, "Jobs")
        elif section.source == "job_attempts":
            shown = exact_figures(served.view("consistency", attempts=[chart.figure.key]), section, "Retried jobs")
        else:
            shown = exact_figures(views[section.group], section, chart.figure.title)
            assert shown == expected_figures(COMPARED, section, chart.figure)
        means = report.means(chart, "pipeline" if chart.by_pipeline else "storage")
        assert means
        assert shown == {
            (*group[:2], provider(*group[2:]) if group.compute else "All providers"): close(
                (found.mean, found.standard_error, found.runs)
            )
            for group, found in means.items()
        }, (section.key, chart.figure.key)


def test_comparisons_are_right_without_honor_labels(campaign):
    served = campaign("no honor_labels")
    assert {labels["job"] for labels, _ in served.server.query("datapilot_job_work_seconds")} == {"datapilot"}
    views = {group: served.view(group) for group in ("main", "additional")}
    for section in WITH_FIGURES:
        figure = section.figures[0]
        assert exact_figures(views[section.group], section, figure.title) == expected_figures(COMPARED, section, figure)


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_query_runs_and_every_panel_has_data_somewhere(campaign, name):
    chosen = {"run": {"run": "retried"}, "home": {}}.get(name, {"pipeline": [RNA]})
    view = campaign().view(name, **chosen)
    filled = defaultdict(bool)
    for shown in view.panels():
        if shown.queries[0].endpoint == "query":
            filled[shown.panel["id"], shown.panel["title"]] |= bool(view.fields(shown))
        else:
            assert [query.run(view.url) for query in shown.queries] == [[]] * len(shown.queries), "it ended in 2019"
    # No daemon of the campaign has idle disk counters, and its set-up has no fault to report.
    quiet = {"Rclone's disk counters near zero", "Before you compare", "Caveats"}
    # Nor has it prices. test_where.py fills these.
    quiet |= {"Ranking by cost", "Cost against time", "Unbeaten on both"}
    assert {title for (_, title), has_data in filled.items() if not has_data} <= quiet


def test_menus_list_awkward_values_and_sample_counts_in_numeric_order(campaign):
    view = campaign().view("main")
    assert set(view.options["pipeline"]) == {RNA, SPARSE}
    assert view.options["samples"] == ["unknown", "8", "16"]
    assert [row["Samples"] for row in view.rows("Work: exact figures", pipeline=RNA)] == [8, 8, 8, 16]


def test_filters_take_values_as_text(campaign):
    assert work(campaign().view("main", compute=[CLOUD])) == expected_work(
        run for run in COMPARED if run.labels.compute == CLOUD
    )
    assert work(campaign().view("main", compute=[HPC, CLOUD], pipeline=[RNA, SPARSE])) == expected_work(COMPARED)


def test_grouping_by_compute_pools_the_runs_and_not_the_means(campaign):
    assert work(campaign().view("main", by="nothing")) == expected_work(COMPARED, by=("compute",))


@pytest.mark.parametrize("setup", FOLDED_OR_NOT)
def test_the_switch_adds_failed_and_running_runs_and_says_so(campaign, setup):
    assert campaign(setup).view("main").notice("left out as failed") == 2
    view = campaign(setup).view("main", compared="true|false")
    assert work(view) == expected_work(RUNS.values())
    assert view.notice("are in these means") == 2


def test_zooming_to_before_the_import_selects_runs_by_start_and_keeps_undated_ones(campaign):
    view = campaign().view("main", between=(MARCH_2019 - DAY, MARCH_2019 + 1.5 * DAY))
    assert work(view) == expected_work(RUNS[name] for name in ("nfs 1", "nfs & 2", "undated"))
    assert view.notice("outside the time range") == len(RUNS) - 3
    assert view.notice("no start time") == 1


def test_fitting_the_time_range_loses_no_run(campaign):
    values = campaign().view("main").values
    first, last = int(values["first_run"]) / 1000, int(values["last_run"]) / 1000
    assert MARCH_2019 - DAY < first < last < MARCH_2019 + 10 * DAY
    assert work(campaign().view("main", between=(first, last))) == expected_work(COMPARED)


def test_points_start_near_the_first_run_unless_the_range_is_zoomed(campaign):
    view = campaign().view("main")
    points = view.find("Work: each run, 8 samples", "Run Time", RNA).panel
    age = view.end - MARCH_2019
    assert MARCH_2019 - 0.06 * age < view.start_of(points) < MARCH_2019
    assert campaign().view("main", between=(MARCH_2019 - 99 * DAY, MARCH_2019 + DAY)).options["hours_of_runs"] == []


def test_a_missing_measure_is_empty_and_never_zero(campaign):
    view = campaign().view("main")
    for title in ("exact figures", "mean + SE, unknown samples", "each run, unknown samples"):
        assert view.fields(view.find(f"Job Setup: {title}", pipeline=SPARSE)) == {}


def test_the_step_menu_offers_only_steps_that_folding_left_whole(campaign):
    assert campaign("folded").view("additional").options["step"] == ["STAR_ALIGN"]
    assert campaign().view("additional").options["step"][0] == "STAR_ALIGN"
    view = campaign().view("additional", step="fit")
    (row,) = view.rows("Work: exact figures", "STAR", SPARSE)
    assert row["Mean"] == close(work(campaign().view("main"))[SPARSE, "unknown", provider(HPC, "nfs")][0])


def test_job_statuses_and_attempts_are_means_over_all_of_a_groups_runs(campaign):
    view = campaign().view("consistency")
    statuses = {
        bar.pop("provider\\series"): bar for bar in view.rows("Jobs per run by status, 8 samples", pipeline=RNA)
    }
    assert statuses == {
        provider(HPC, "nfs"): {"completed": 4},
        provider(HPC, "blob"): {"completed": 4, "failed": 0.5},
        provider(CLOUD, "blob"): {"completed": 3},
    }
    assert view.rows("Jobs per run by attempts, 8 samples", pipeline=RNA) == [
        {"provider\\series": provider(HPC, "blob"), "2 attempts": 0.5}
    ]


@pytest.mark.parametrize("setup", FOLDED_OR_NOT)
def test_consistency_checks_point_out_the_planted_runs_as_the_report_does(campaign, setup):
    served = campaign(setup)
    view = served.view("consistency")
    with Ledger(served.site.data_dir) as ledger, settled(ledger) as db:
        reported = findings(compare(db).runs)
    for check, title, planted in (
        ("outlier", "Outlying figures", {"slow"}),
        ("fewer_jobs", "Fewer jobs than usual", {"cut short"}),
        ("disk_near_zero", "Disk counters near zero", {'"16"'}),
        ("not_succeeded", "Not succeeded", {"broken", "live"}),
        ("sizes_incomplete", "Caveats", {"blob 2"}),
    ):
        assert {row["Run"] for row in view.rows(title)} == planted
        assert {finding.run.labels.run for finding in reported if finding.check == check} == planted
    _, median, slow = sorted(
        sum(j.measures["work_seconds"] for j in RUNS[n].jobs) for n in ("nfs 1", "nfs & 2", "slow")
    )
    (outlier,) = view.rows("Outlying figures")
    assert outlier["Work"] == close(slow / median)
    assert "All reads" not in outlier
    (short,) = view.rows("Fewer jobs than usual")
    assert (short["Jobs"], short["Fewer than usual by"]) == (3, 1)


@pytest.mark.parametrize("setup", ["folded", "no honor_labels"])
def test_home_lists_what_runs_what_failed_and_the_latest(campaign, setup):
    view = campaign(setup).view("home")
    assert [view.rows(title)[0]["Value"] for title in ("Runs", "Compared", "Running", "Jobs running")] == [11, 9, 1, 1]
    (live,) = view.rows("Running now")
    assert (live["Run"], live["Running"], live["Completed"], live["Failed"]) == ("live", 1, 3, 0)
    assert [(row["Run"], row["Status"]) for row in view.rows("Failed runs")] == [("broken", "failed")]
    failures = {(row["Run"], row["Job"], row["Handling"]) for row in view.rows("Failed jobs")}
    assert failures == {("broken", "job 0", "final"), ("retried", "job 3", "retried")}
    newest_first = sorted(RUNS, key=lambda name: -(RUNS[name].started_at or 0))
    assert [row["Run"] for row in view.rows("Latest runs")] == newest_first
    assert view.notice("honor_labels") == (1 if setup == "no honor_labels" else None)


@pytest.mark.parametrize("setup", ["detailed", "no honor_labels"])
def test_a_points_link_opens_its_run_with_jobs_steps_and_daemons(campaign, setup):
    main = campaign(setup).view("main")
    points = main.find("Work: each run, 8 samples", pipeline=RNA)
    (point,) = (row for row in main.rows_of(points) if row["run"] == "retried")
    (link,) = points.panel["fieldConfig"]["defaults"]["links"]
    chosen = {name: point[name] for name in ("run", "instance", "site")}
    assert link["url"].startswith(f"/d/{DASHBOARDS['run']['uid']}?")
    assert all(f"var-{name}=${{__data.fields.{name}:percentencode}}" in link["url"] for name in chosen)

    view, run = campaign(setup).view("run", **chosen), RUNS["retried"]
    (summary,) = view.rows("retried")
    assert (summary["Wall time"], summary["Jobs"], summary["Retried jobs"]) == (600, 5, 1)
    longest_first = sorted(run.jobs, key=lambda job: -job.measures["work_seconds"])
    assert [(row["Job"], row["Attempt"], row["Status"], row["Work"]) for row in view.rows("Jobs")] == [
        (job.name, str(job.attempt), job.status, job.measures["work_seconds"]) for job in longest_first
    ]
    steps = {row["Step"]: row["Work"] for row in view.rows("Slowest steps")}
    assert list(steps.values()) == sorted(steps.values(), reverse=True)
    assert steps["RNA:QC"] == close(2 + run.jobs[-1].measures["work_seconds"])
    reads = {daemon.node: daemon.measures["read_bytes"] for daemon in run.daemons}
    assert {row["Node"]: row["All reads"] for row in view.rows("Rclone daemons")} == reads
    (ratios,) = view.rows("Rclone amplification")
    assert ratios["Reads / input size"] == close(sum(reads.values()) / run.files[0].size_bytes)


def test_a_folded_run_shows_its_kept_steps_and_no_jobs(campaign):
    view = campaign("folded").view("run", run='"16"')
    assert {row["Step"] for row in view.rows("Slowest steps")} == {STAR, "OTHER_FLOW:STAR_ALIGN", "(other)"}
    assert view.rows("Jobs") == []


def test_a_transformation_that_cannot_be_run_fails(transform):
    with pytest.raises(AssertionError, match="cannot run the transformation configFromData"):
        transform([], [{"id": "configFromData", "options": {}}])
