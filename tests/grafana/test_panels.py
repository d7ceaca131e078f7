"""What each panel receives, against figures worked out from the records."""

import json
from collections import defaultdict

import pytest

from datapilot.analysis.consistency import findings
from datapilot.report.model import compare
from datapilot.report.sections import SECTIONS
from datapilot.store.ledger import Ledger
from datapilot.store.settle import settled
from tests.grafana.campaign import CLOUD, DAY, HPC, MARCH_2019, RNA, RUNS, SPARSE, STAR, mean_and_error, workload
from tests.grafana.viewer import DASHBOARDS

COMPARED = [run for run in RUNS.values() if run.status == "succeeded"]
OF_FILES = {"file_sizes": "File sizes", "file_counts": "File counts"}
WITH_MENUS = [section for section in SECTIONS if section.figures and section.source not in OF_FILES]
FOLDED_OR_NOT = ["detailed", "folded"]
RNA_8 = workload(RNA, 8)


def close(expected):
    if isinstance(expected, tuple):
        return tuple(map(close, expected))
    return None if expected is None else pytest.approx(expected, rel=1e-9)


def heading(section):
    return section.title + (" (STAR_ALIGN)" if section.source == "kept_steps" else "")


def group_of(row):
    place = (row[label] for label in ("Compute", "Storage") if label in row)
    return (row["Pipeline"], str(row.get("Samples", "unknown")), *place)


def exact_figures(view, section, title, role=None):
    """Mean, standard error and n, by pipeline, samples and provider."""
    rows = view.rows(f"{OF_FILES.get(section.source, title)}: exact figures", heading(section))
    return {
        group_of(row): (row["Mean"], row.get("Standard error"), row["Runs (n)"])
        for row in rows
        if row.get("Role", role) == role
    }


def showing(served, section, figure):
    return served.view(section.group, **({section.key: figure.title} if section in WITH_MENUS else {}))


def expected_figures(runs, section, figure, by=("compute", "storage")):
    groups = defaultdict(list)
    for run in runs:
        if (value := run.value(section, figure)) is not None:
            place = () if section.source in OF_FILES else (getattr(run.labels, label) for label in by)
            groups[run.labels.pipeline, run.labels.samples, *place].append(value)
    return {key: close((*mean_and_error(values), len(values))) for key, values in groups.items()}


def work(view):
    return exact_figures(view, SECTIONS[0], "Work")


def expected_work(runs, **options):
    return expected_figures(runs, SECTIONS[0], SECTIONS[0].figures[0], **options)


def bars_in(view, shown):
    """Each bar's mean and standard error, by the name in the legend."""
    drawn = {}
    for bar in view.rows_of(shown):
        error = bar.pop("Standard error", None)
        (on_the_axis,) = (bar.pop(name) for name in list(bar) if name.startswith("Mean"))
        ((name, mean),) = bar.items()
        assert on_the_axis == mean
        drawn[name] = (mean, error)
    assert list(drawn) == sorted(drawn, key=lambda name: drawn[name][0])
    return drawn


def points_in(view, shown):
    """Each point's time and value, by its run and the name in the legend."""
    return {
        (point["Run"], name): (point["Started"] / 1000, value)
        for point in view.rows_of(shown)
        for name, value in point.items()
        if name != "Started" and not isinstance(value, str)
    }


@pytest.mark.parametrize("section", WITH_MENUS, ids=lambda section: section.key)
def test_bars_and_points_of_every_figure(campaign, section):
    runs = [run for run in COMPARED if run.labels.samples == "8"]
    for figure in section.figures:
        view = showing(campaign(), section, figure)
        measured = [run for run in runs if run.value(section, figure) is not None]
        size_name = f"{figure.size_line} size"
        sizes = {run.labels.run: f.size_bytes for run in measured for f in run.files if f.role == figure.size_line}

        bars = bars_in(view, view.find(f"{figure.title} + SE: {RNA_8}", heading(section)))
        if sizes:
            assert bars.pop(size_name) == (close(mean_and_error(list(sizes.values()))[0]), None)
        expected = expected_figures(runs, section, figure)
        assert bars == {" / ".join(group[2:]): figures[:2] for group, figures in expected.items()}

        points = {(name, size_name): (RUNS[name].started_at, size) for name, size in sizes.items()}
        for run in measured:
            name = f"{run.labels.compute}/{run.labels.storage}"
            points[run.labels.run, name] = (run.started_at, close(run.value(section, figure)))
        assert points_in(view, view.find(f"{figure.title} per run: {RNA_8}", heading(section))) == points

    means = {group_of(row): row for row in view.rows(f"{section.title}: all means")}
    for figure in section.figures:
        shown = {group: row[figure.title] for group, row in means.items() if figure.title in row}
        assert shown == {group: found[0] for group, found in expected_figures(COMPARED, section, figure).items()}


def test_files_are_compared_by_role_with_the_providers_pooled(campaign):
    view, runs = campaign().view("main"), [run for run in COMPARED if run.labels.samples == "8"]
    for section in (section for section in SECTIONS if section.source in OF_FILES):
        title = OF_FILES[section.source]
        assert bars_in(view, view.find(f"{title} + SE: {RNA_8}")) == {
            figure.key: expected_figures(runs, section, figure)[RNA, "8"][:2] for figure in section.figures
        }
        assert points_in(view, view.find(f"{title} per run: {RNA_8}")) == {
            (run.labels.run, figure.key): (run.started_at, value)
            for run in runs
            for figure in section.figures
            if (value := run.value(section, figure))
        }


@pytest.mark.parametrize("setup", FOLDED_OR_NOT)
def test_exact_figures_match_the_records_and_the_html_report(campaign, setup):
    served = campaign(setup)
    with Ledger(served.site.data_dir) as ledger, settled(ledger) as db:
        report = compare(db)
    assert {chart.section for chart in report.charts} == set(SECTIONS)
    for chart in report.charts:
        section, figure = chart.section, chart.figure
        if section.source == "job_status":
            shown = exact_figures(served.view("consistency", status=[figure.key]), section, "Jobs")
        elif section.source == "job_attempts":
            shown = exact_figures(served.view("consistency", attempts=[figure.key]), section, "Retried jobs")
        else:
            shown = exact_figures(showing(served, section, figure), section, figure.title, figure.key)
            assert shown == expected_figures(COMPARED, section, figure)
        means = report.means(chart, "pipeline" if chart.by_pipeline else "storage")
        assert means
        assert shown == {
            group[: 4 if group.compute else 2]: close((found.mean, found.standard_error, found.runs))
            for group, found in means.items()
        }, (section.key, figure.key)


def test_comparisons_are_right_without_honor_labels(campaign):
    served = campaign("no honor_labels")
    assert {labels["job"] for labels, _ in served.server.query("datapilot_job_work_seconds")} == {"datapilot"}
    views = {group: served.view(group) for group in ("main", "additional")}
    for section in WITH_MENUS:
        figure = section.figures[0]
        assert exact_figures(views[section.group], section, figure.title) == expected_figures(COMPARED, section, figure)


@pytest.mark.parametrize("by", ["storage", "nothing"])
def test_providers_differ_in_colour_and_keep_it_in_every_chart(campaign, by):
    view, colours = campaign().view("main", by=by), defaultdict(set)
    for shown in (shown for shown in view.panels() if "repeat" in shown.panel):
        for name, colour in view.settings(shown, "color").items():
            if name.startswith((HPC, CLOUD)):
                colours[name.replace(" / ", "/")].add(colour["fixedColor"])
    assert [len(own) for own in colours.values()] == [1] * (3 if by == "storage" else 2)
    assert len(set.union(*colours.values())) == len(colours)


def test_only_pairs_that_have_the_figure_get_charts_and_in_numeric_order(campaign):
    def charted(view, key):
        return [option.text for option in view.options[f"{key}_facet"]]

    view = campaign().view("main")
    assert set(view.options["pipeline"]) == {RNA, SPARSE}
    assert view.options["samples"] == ["unknown", "8", "16"]
    assert charted(view, "time") == [workload(SPARSE, "unknown"), RNA_8, workload(RNA, 16)]
    assert [row["Samples"] for row in view.rows("Work: exact figures") if row["Pipeline"] == RNA] == [8, 8, 8, 16]
    assert len(bars_in(view, view.find(f"Work + SE: {workload(SPARSE, 'unknown')}"))) == 1
    # A missing measure is absent, and never zero.
    view = campaign().view("main", time="Job Setup")
    assert charted(view, "time") == charted(view, "rclone_io") == [RNA_8, workload(RNA, 16)]
    assert {row["Pipeline"] for row in view.rows("Job Setup: exact figures")} == {RNA}


def test_filters_take_values_as_text(campaign):
    assert work(campaign().view("main", compute=[CLOUD])) == expected_work(
        run for run in COMPARED if run.labels.compute == CLOUD
    )
    assert work(campaign().view("main", compute=[HPC, CLOUD], pipeline=[RNA, SPARSE])) == expected_work(COMPARED)


def test_grouping_by_compute_pools_the_runs_and_not_the_means(campaign):
    assert work(campaign().view("main", by="nothing")) == expected_work(COMPARED, by=("compute",))


@pytest.mark.parametrize("setup", FOLDED_OR_NOT)
def test_the_switch_adds_failed_and_running_runs_and_says_so(campaign, setup):
    def counts(view):
        return [view.series("Runs")[name] for name in ("In the means", "Incl. failed", "Left out", "With caveat")]

    assert counts(campaign(setup).view("main")) == [9, 0, 2, 3]
    view = campaign(setup).view("main", compared="true|false")
    assert work(view) == expected_work(RUNS.values())
    assert counts(view) == [11, 2, 0, 3]


def test_a_range_from_before_the_import_selects_runs_by_start_and_keeps_undated_ones(campaign):
    view = campaign().view("main", between=(MARCH_2019 - DAY, MARCH_2019 + 1.5 * DAY))
    assert work(view) == expected_work(RUNS[name] for name in ("nfs 1", "nfs & 2", "undated"))
    assert (view.series("Runs")["Out of range"], view.series("Runs")["Undated"]) == (len(RUNS) - 3, 1)


def test_the_step_menu_offers_only_steps_that_folding_left_whole(campaign):
    assert campaign("folded").view("additional").options["step"] == ["STAR_ALIGN"]
    assert campaign().view("additional").options["step"][0] == "STAR_ALIGN"
    (row,) = campaign().view("additional", step="fit").rows("Work: exact figures")
    assert row["Mean"] == close(work(campaign().view("main"))[SPARSE, "unknown", HPC, "nfs"][0])


def test_job_statuses_and_attempts_are_means_over_all_of_a_groups_runs(campaign):
    def segments(label):
        bars = campaign().view("consistency").rows(f"Jobs by {label}: {RNA_8}")
        return {tuple(bar.pop(f"provider\\{label}").split("\xa0/\xa0")): bar for bar in bars}

    assert segments("status") == {
        (HPC, "nfs"): {"completed": 4},
        (HPC, "blob"): {"completed": 4, "failed": 0.5},
        (CLOUD, "blob"): {"completed": 3},
    }
    assert segments("attempts") == {(HPC, "blob"): {"2": 0.5}}


@pytest.mark.parametrize("setup", FOLDED_OR_NOT)
def test_consistency_checks_point_out_the_planted_runs_as_the_report_does(campaign, setup):
    served = campaign(setup)
    view = served.view("consistency")
    with Ledger(served.site.data_dir) as ledger, settled(ledger) as db:
        reported = findings(compare(db).runs)
    for check, title, planted in (
        ("outlier", "Runs that stand out", {"slow"}),
        ("fewer_jobs", "Runs that stand out", {"cut short"}),
        ("disk_near_zero", "Disk counters near zero", {'"16"'}),
        ("not_succeeded", "Not succeeded", {"broken", "live"}),
        ("sizes_incomplete", "Caveats", {"blob 2"}),
    ):
        assert {row["Run"] for row in view.rows(title) if row.get("Check", check) == check} == planted
        assert {finding.run.labels.run for finding in reported if finding.check == check} == planted
    short, outlier = (row["Detail"] for row in view.rows("Runs that stand out"))
    assert short == "3 jobs, usually 4"
    assert outlier.startswith("Work ")
    assert "All reads" not in outlier


@pytest.mark.parametrize("setup", ["folded", "no honor_labels"])
def test_home_lists_what_runs_what_failed_and_where_to_run(campaign, setup):
    view = campaign(setup).view("home")
    counts = {"Running": 1, "Jobs running": 1, "Jobs waiting": 0, "Failed or lost": 1, "Compared": 9, "All runs": 11}
    assert view.series("Runs") == counts
    newest_first = sorted(RUNS, key=lambda name: -(RUNS[name].started_at or 0))
    assert [row["Run"] for row in view.rows("Latest runs")] == newest_first
    live, *ended = view.rows("Running now, then the latest")
    assert (live["Run"], live["Running"], live["Jobs done"]) == ("live", 1, 3)
    assert live["Wall time"] == pytest.approx(view.end - RUNS["live"].started_at, abs=60)
    assert [row["Run"] for row in ended] == [name for name in newest_first if name != "live"]
    assert [(row["Run"], row["Status"], row["Failed jobs"]) for row in view.rows("Failed runs")] == [
        ("broken", "failed", 1)
    ]
    failures = {(row["Run"], row["Job"], row["Handling"]) for row in view.rows("Failed jobs")}
    assert failures == {("broken", "job 0", "final"), ("retried", "job 3", "retried")}
    assert {row["Run"]: row["Reason"] for row in view.rows("Failed jobs")} == {"broken": "signal", "retried": ""}
    assert "was killed by SIGKILL on node-a" in view.rows("Failed runs")[0]["Why"]
    assert [(row["Pipeline"], row.get("Samples")) for row in view.rows("Where to run")] == [
        *((SPARSE, None), (RNA, 8), (RNA, 16))
    ]
    assert {mean for mean, _ in bars_in(view, view.find(f"Wall time + SE: {RNA_8}")).values()} == {600}
    assert view.notices() == {"honor_labels" if setup == "no honor_labels" else "none"}


@pytest.mark.parametrize("setup", ["detailed", "no honor_labels"])
def test_a_points_link_opens_its_run_with_jobs_steps_and_daemons(campaign, setup):
    main = campaign(setup).view("main")
    points = main.find(f"Work per run: {RNA_8}")
    frames = [{field["name"]: field["values"] for field in frame} for frame in main.frames(points)]
    (frame,) = (frame for frame in frames if frame["run"][0] == "retried")
    (link,) = points.panel["fieldConfig"]["defaults"]["links"]
    assert link["url"].startswith(f"/d/{DASHBOARDS['run']['uid']}?")
    assert all(f"var-{name}=${{__data.fields.{name}:percentencode}}" in link["url"] for name in ("run", "instance"))

    view, run = campaign(setup).view("run", run="retried", instance=frame["instance"][0]), RUNS["retried"]
    assert view.series("retried")["Wall time"] == 600
    answers = json.loads(campaign(setup).site("explain", "retried", "--format=json").stdout)["answers"]
    assert [(row["Question"], row["Answer"]) for row in view.rows("In short")] == [
        (answer["question"], " ".join(answer["sentences"])) for answer in answers
    ]
    (summary,) = view.rows("Labels and jobs")
    assert (summary["Done"], summary["Failed"], summary["Retried"]) == (4, 1, 1)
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


@pytest.mark.parametrize("setup", ["detailed", "no honor_labels"])
def test_a_run_of_years_ago_is_drawn_over_its_own_time(campaign, setup):
    view, run = campaign(setup).view("run", run="broken"), RUNS["broken"]
    bars = view.rows("Timeline of all jobs")
    assert view.rows("The 20 longest jobs") == bars
    assert sorted(bars, key=lambda bar: bar["job"]) == [
        {
            "job": job.name,
            "Since the run began": pytest.approx(max(100 * place - job.measures["pending_seconds"], 0), abs=1e-6),
            "Waiting": pytest.approx(min(job.measures["pending_seconds"], 100 * place), abs=1e-6),
            "Failed" if job.status == "failed" else "On its node": 100,
        }
        for place, job in enumerate(run.jobs)
    ]
    (cores,) = view.series("CPU cores in use").values()
    assert (min(cores), max(cores)) == pytest.approx((run.started_at, run.started_at + 600), abs=15)
    for at, value in cores.items():
        on_a_node = [job for job in run.jobs if job.started_at <= at < job.ended_at]
        assert value == close(sum(job.measures["cpu_seconds"] for job in on_a_node) / 100)


def test_the_run_dashboard_opens_on_a_running_run(campaign):
    assert campaign().view("run").options["run"][:3] == ["live", "dated", '"16"']


def test_a_folded_run_shows_its_kept_steps_and_no_jobs(campaign):
    view = campaign("folded").view("run", run='"16"')
    assert {row["Step"] for row in view.rows("Slowest steps")} == {STAR, "OTHER_FLOW:STAR_ALIGN", "(other)"}
    assert view.rows("Jobs") == view.rows("Timeline of all jobs") == []
    assert view.series("CPU cores in use") == {}


def test_a_transformation_that_cannot_be_run_fails(transform):
    with pytest.raises(AssertionError, match="cannot run the transformation configFromData"):
        transform([], [{"id": "configFromData", "options": {}}])
