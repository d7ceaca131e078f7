"""Queries that need minutes of history, on promtool's simulated clock."""

import subprocess

import pytest
import yaml

from tests.grafana.viewer import DASHBOARDS, interpolate, panels_of
from tests.support.tools import PROJECT, tool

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
    live = {
        (panel["title"], target["legendFormat"]): interpolate(
            target["expr"], {"run": "r", "instance": "e", "site": "(none)"}
        )
        for _, panel in panels_of(DASHBOARDS["run"])
        for target in panel["targets"]
        if target["range"]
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
    expected = {
        ("CPU", "Cores"): 2.5,
        ("Memory", "Real memory"): 300,
        ("IO", "Job reads"): 20,
        ("IO", "Job writes"): 1,
        ("IO", "Rclone reads"): 3,
        ("IO", "Rclone writes"): 4,
    }
    assert_gives(tmp_path, series, [(expression, "2m", RUN, expected[key]) for key, expression in live.items()])


@pytest.mark.parametrize("clock_error", [-3000, 0, 3000])
def test_the_latest_scrape_is_found_though_the_exporters_clock_is_wrong(tmp_path, clock_error):
    (query,) = (
        variable["query"] for variable in DASHBOARDS["main"]["templating"]["list"] if variable["name"] == "asof"
    )
    last_scrape = 3600
    expression = interpolate(query, {"search_until": last_scrape + clock_error + 86400}).removeprefix("query_result")
    series = {"datapilot_exporter_scrape_timestamp_seconds": f"{clock_error}+60x60 stale"}
    assert_gives(tmp_path, series, [(expression, "3h", "", last_scrape)])
