"""The dashboards on set-ups that are empty, damaged or spread over several exporters."""

import pytest

from tests.grafana.campaign import FOLD_ALL, HPC, RNA, RUNS, made_run, mean_and_error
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


def test_before_any_scrape_every_panel_is_empty_and_the_first_says_why(tmp_path, transform):
    with prometheus(tmp_path, adjust=without_rules) as server:
        for name in DASHBOARDS:
            view = View(server, name, transform=transform)
            assert view.notice("No exporter has been scraped") == 1
            for shown in view.panels():
                if shown.title != "Before you compare":
                    assert not any(query.run(server.url) for query in shown.queries), shown.title


def test_no_runs_then_one_run_then_one_that_no_menu_can_hold(site, tmp_path, transform):
    with site.serving() as exporter, prometheus(tmp_path / "prometheus", exporter, adjust=without_rules) as server:

        def main():
            return View(server, "main", transform=transform)

        assert main().notice("No runs yet") == 0
        only = RUNS["nfs 1"]
        holding(site, only)
        (row,) = wait_for(lambda: main().rows("Work: exact figures"), "the run")
        assert (row["Mean"], row["Runs (n)"]) == (pytest.approx(work_of(only)), 1)
        assert "Standard error" not in row
        assert main().rows("Before you compare") == []

        holding(site, made_run("odd", "back`tick", HPC, "nfs", "8", 1))
        wait_for(lambda: main().notice("backtick") == 1, "the notice")
        assert main().options["pipeline"] == [RNA]


def test_a_fold_and_a_relabelling_during_a_restart_of_prometheus_count_nothing_twice(site, tmp_path, transform):
    runs = [RUNS["retried"], RUNS["blob 2"]]
    holding(site, *runs, made_run("moved", RNA, HPC, "nfs", "8", 1), made_run("disowned", RNA, HPC, "nfs", "8", 2))
    port, folder = free_port(), tmp_path / "prometheus"
    with site.serving(port=port) as exporter, prometheus(folder, exporter, adjust=without_rules):
        pass
    site("runs", "label", "moved", "--storage", "gpfs")
    site("runs", "label", "disowned", "--status", "failed")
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
        assert statistics_in(view.rows("All reads: exact figures", "Run Rclone")) == statistics_of(reads)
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
        second.serving("--max-series", "125") as other,
        prometheus(tmp_path / "prometheus", one, other, adjust=at_two_sites) as server,
    ):
        view = View(server, "main", transform=transform)
        assert statistics_in(view.rows("Work: exact figures")) == statistics_of([work_of(here), work_of(there)])
        assert [point["site"] for point in view.rows("Work: each run, 8 samples")] == ["a", "b"]
        assert view.notice("--max-series") == 1
        (summary,) = View(server, "run", transform=transform, instance=other.address).rows("trace")
        assert summary["Work"] == pytest.approx(work_of(there))

        other.process.terminate()
        wait_for(lambda: View(server, "main", transform=transform).notice("no longer answer") == 1, "the notice")
