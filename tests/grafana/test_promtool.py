"""Queries that need minutes of history, on promtool's simulated clock."""

import subprocess

import pytest
import yaml

from tests.grafana.viewer import DASHBOARDS, interpolate, panels_of
from tests.support.tools import PROJECT, tool

CLOCK, DAY = "datapilot_exporter_scrape_timestamp_seconds", 86400
RUN = 'run="r",pipeline="p",compute="c",storage="s",samples="1",instance="e"'


def assert_passes(*files):
    result = subprocess.run([tool("promtool"), "test", "rules", *files], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr


def assert_gives(folder, series, checks):
    """Each check is an expression, a time, and the labels and value of its only result."""
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [
            {"expr": expression, "eval_time": at, "exp_samples": [{"labels": f"{{{labels}}}", "value": value}]}
            for expression, at, labels, value in checks
        ],
    }
    (folder / "test.yml").write_text(yaml.safe_dump({"tests": [test]}))
    assert_passes(folder / "test.yml")


def test_the_recording_rules():
    assert_passes(PROJECT / "prometheus/tests/recording.yml")


def test_live_use_counts_running_jobs_and_those_too_brief_for_a_rate(tmp_path):
    # What each subquery evaluates at one of its points.
    live = {
        (panel["title"], target["legendFormat"]): interpolate(
            target["expr"].rpartition("[")[0], {"run": "r", "instance": "e", "site": "(none)"}
        )
        for _, panel in panels_of(DASHBOARDS["run"])
        for target in panel["targets"]
        if target.get("legendFormat", "").startswith(("Live", "Rclone"))
    }
    long, brief = f'{RUN},job="long",attempt="1"', f'{RUN},job="brief",attempt="1"'
    series = {
        f'datapilot_run_info{{{RUN},status="running"}}': "1 1 1",
        f'datapilot_job_info{{{long},status="running"}}': "1 1 1",
        f'datapilot_job_info{{{brief},status="completed"}}': "_ _ 1",
        f"datapilot_job_cpu_seconds_total{{{long}}}": "0 120 240",
        f"datapilot_job_cpu_seconds_total{{{brief}}}": "_ _ 30",
        f"datapilot_job_resident_memory_bytes{{{long}}}": "100 200 300",
        f"datapilot_job_resident_memory_bytes{{{brief}}}": "_ _ 5000",
        f"datapilot_job_read_bytes_total{{{long}}}": "0 600 1800",
        f"datapilot_job_written_bytes_total{{{long}}}": "0 60 120",
        f'datapilot_rclone_read_bytes_total{{{RUN},node="n",pid="7"}}': "0 60 240",
        f'datapilot_rclone_written_bytes_total{{{RUN},node="n",pid="7"}}': "0 60 300",
    }
    run = 'run="r",instance="e"'
    expected = {
        ("CPU cores in use", "Live"): (run, 2.5),
        ("Memory", "Live"): ("", 300),
        ("IO per second", "Live reads"): (run, 20),
        ("IO per second", "Live writes"): (run, 1),
        ("IO per second", "Rclone reads"): (run, 3),
        ("IO per second", "Rclone writes"): (run, 4),
    }
    assert_gives(tmp_path, series, [(live[key], "2m", *answer) for key, answer in expected.items()])


def variable(name, **earlier):
    (query,) = (one["query"] for one in DASHBOARDS["main"]["templating"]["list"] if one["name"] == name)
    return interpolate(query, earlier).removeprefix("query_result")


@pytest.mark.parametrize("clock_error", [-3000, 0, 3000])
@pytest.mark.parametrize(("ending", "later"), [("", 299), (" stale", 0)], ids=["answering", "stopped"])
def test_the_latest_scrape_is_found_though_the_exporters_clock_is_wrong(tmp_path, clock_error, ending, later):
    last_scrape = 3600
    seen, until = last_scrape + clock_error - DAY, last_scrape + clock_error + DAY
    steps = [
        (variable("last_seen", last_seen=0), seen),
        (variable("search_until", last_seen=seen, search_days=30), until),
        (variable("visible_until", search_until=until), last_scrape + 299),
        (variable("asof", visible_until=last_scrape + 299), last_scrape + later),
    ]
    series = {CLOCK: f"{clock_error}+60x60{ending}"}
    assert_gives(tmp_path, series, [(expression, "3h", "", value) for expression, value in steps])


def test_the_moment_chosen_still_shows_a_slower_exporter_but_waits_for_no_dead_one(tmp_path):
    series = {f'{CLOCK}{{instance="{name}"}}': f"0+60x{minutes}" for name, minutes in (("a", 60), ("b", 59), ("c", 50))}
    assert_gives(tmp_path, series, [(variable("visible_until", search_until=DAY), "3h", "", 59 * 60 + 299)])
