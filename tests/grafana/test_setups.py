"""The dashboards on set-ups that are empty, damaged or spread over several exporters."""

import re

import pytest

from tests.grafana.campaign import DAY, FOLD_ALL, HPC, MARCH_2019, RNA, RUNS, made_run, mean_and_error, workload
from tests.grafana.conftest import without_rules
from tests.grafana.viewer import DASHBOARDS, View
from tests.support.site import Site, prometheus
from tests.support.tools import free_port, wait_for


def holding(site, *runs):
    site.spool([report for run in runs for report in run.reports()])
    site.runs()
    return site


def work_of(run):
    return sum(job.measures["work_seconds"] for job in run.jobs)


def statistics_in(rows):
    return [(row["Mean"], row["Standard error"], row["Runs (n)"]) for row in rows]


def statistics_of(values):
    return [pytest.approx((*mean_and_error(values), len(values)), rel=1e-9)]


def test_before_any_scrape_no_panel_has_a_zero_or_good_news_and_the_first_says_why(tmp_path, transform):
    with prometheus(tmp_path, adjust=without_rules) as server:
        for name in DASHBOARDS:
            view = View(server, name, transform=transform)
            assert view.notices() == {"unscraped"}
            for shown in view.panels():
                if shown.title != "Before you compare":
                    assert not any(query.run(server.url) for query in shown.queries), shown.title


def days_reached(query):
    units = {"ms": 0.001, "s": 1, "m": 60, "d": DAY}
    windows = re.findall(r"\[(\d+)([a-z]+)[:\]]", query.parameters["query"])
    return max((int(amount) * units[unit] / DAY for amount, unit in windows), default=0)


def test_a_refresh_on_a_range_of_years_ago_reaches_the_latest_scrape_within_31_days(site, tmp_path, transform):
    long_ago = (MARCH_2019 - DAY, MARCH_2019 + 9 * DAY)
    holding(site, RUNS["nfs 1"])
    with site.serving() as exporter, prometheus(tmp_path / "prometheus", exporter, adjust=without_rules) as server:
        for name in DASHBOARDS:
            view = View(server, name, transform=transform)
            assert max(map(days_reached, [*view.queries(), *view.refresh(long_ago).queries()])) == 30
        view = View(server, "main", transform=transform).refresh(long_ago)
        assert view.series("Runs")["In the means"] == 1
        holding(site, RUNS["nfs & 2"])
        wait_for(lambda: view.refresh(long_ago).series("Runs")["In the means"] == 2, "the new run")

        exporter.process.terminate()
        wait_for(lambda: not server.query("datapilot_run_info"), "the series to go stale")
        assert view.refresh().series("Runs")["In the means"] in (1, 2), "the last figures outlive the exporter"
        assert view.notices() == {"silent"}
        assert view.refresh((view.start, view.end + DAY)).notices() == {"silent", "old"}


def test_no_runs_then_one_run_then_one_that_no_menu_can_hold(site, tmp_path, transform):
    with site.serving() as exporter, prometheus(tmp_path / "prometheus", exporter, adjust=without_rules) as server:

        def main():
            return View(server, "main", transform=transform)

        assert main().notices() == {"empty"}
        only = RUNS["nfs 1"]
        holding(site, only)
        (row,) = wait_for(lambda: main().rows("Work: exact figures"), "the run")
        assert (row["Mean"], row["Runs (n)"]) == (pytest.approx(work_of(only)), 1)
        assert "Standard error" not in row
        assert main().notices() == {"none"}
        assert View(server, "home", transform=transform).rows("Failed runs") == [{"Run": "No run has failed."}]

        holding(site, made_run("odd", "back`tick", HPC, "nfs", "8", 1))
        wait_for(lambda: main().notices() == {"backtick"}, "the notice")
        assert main().options["pipeline"] == [RNA]
        assert len(main().options["time_facet"]) == 1


def test_a_fold_and_a_relabelling_during_a_restart_of_prometheus_count_nothing_twice(site, tmp_path, transform):
    runs = [RUNS["retried"], RUNS["blob 2"]]
    holding(site, *runs, made_run("moved", RNA, HPC, "nfs", "8", 1), made_run("disowned", RNA, HPC, "nfs", "8", 2))
    holding(site, made_run("deleted", RNA, HPC, "tape", "8", 3))
    port, folder = free_port(), tmp_path / "prometheus"
    with site.serving(port=port) as exporter, prometheus(folder, exporter, adjust=without_rules):
        pass
    site("runs", "label", "moved", "--storage", "gpfs")
    site("runs", "label", "disowned", "--status", "failed")
    site("runs", "delete", "deleted")
    with site.serving(*FOLD_ALL, port=port) as exporter, prometheus(folder, exporter, adjust=without_rules) as server:
        wait_for(lambda: server.query('datapilot_job_work_seconds{attempt="(all)"}'), "the folded series")
        # The trap is set: a plain sum now returns the jobs and their fold.
        ((_, plain_sum),) = server.query('sum(datapilot_job_work_seconds{run="retried"})')
        assert plain_sum == pytest.approx(2 * work_of(runs[0]))

        wait_for(lambda: "gpfs" in View(server, "main").options["storage"], "the latest scrape")
        assert View(server, "main").options["storage"] == ["blob", "gpfs"]
        view = View(server, "main", transform=transform, storage=["blob"])
        assert statistics_in(view.rows("Work: exact figures")) == statistics_of([work_of(run) for run in runs])
        reads = [sum(daemon.measures["read_bytes"] for daemon in run.daemons) for run in runs]
        assert statistics_in(view.rows("All reads: exact figures", "Run Rclone IO")) == statistics_of(reads)
        everything = View(server, "main", transform=transform).rows("Work: exact figures")
        assert [row["Runs (n)"] for row in everything] == [2, 1]


def test_namesakes_on_two_exporters_stay_two_runs_and_what_is_missing_is_announced(tmp_path, transform):
    here, there = (made_run("trace", RNA, HPC, "nfs", "8", day, scale=day) for day in (1, 2))
    first = holding(Site(tmp_path / "first"), here)
    second = holding(Site(tmp_path / "second"), there, made_run("too old", RNA, HPC, "nfs", "8", 0))

    def at_two_sites(config):
        without_rules(config)
        (static,) = config["scrape_configs"][0]["static_configs"]
        config["scrape_configs"][0]["static_configs"] = [
            {"targets": [target], "labels": {"site": name}}
            for target, name in zip(static["targets"], "ab", strict=True)
        ]

    with (
        first.serving() as one,
        second.serving("--max-series", "140") as other,
        prometheus(tmp_path / "prometheus", one, other, adjust=at_two_sites) as server,
    ):
        view = View(server, "main", transform=transform)
        assert statistics_in(view.rows("Work: exact figures")) == statistics_of([work_of(here), work_of(there)])
        (frame,) = view.frames(view.find(f"Work per run: {workload(RNA, 8)}"))
        (sites,) = (field["values"] for field in frame if field["name"] == "site")
        assert sites == ["a", "b"]
        assert view.notices() == {"omitted"}
        summary = View(server, "run", instance=other.address).series("trace")
        assert summary["Work"] == pytest.approx(work_of(there))

        other.process.terminate()
        wait_for(lambda: "silent" in view.refresh().notices(), "the notice")
