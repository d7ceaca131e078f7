"""The scrape: names, folding, caching and the server around it."""

import os
import re
import signal
import subprocess
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from datapilot.metrics.exporter import Exporter, plain
from datapilot.metrics.folding import Limits
from datapilot.model.measures import DAEMON_MEASURES, JOB_METRICS
from datapilot.model.records import Daemon, FileSet, Job, Labels, Report, Run
from datapilot.store.ledger import Ledger
from datapilot.store.reports import write_reports
from tests.support.site import Samples
from tests.support.tools import tool

GOLDEN = Path(__file__).with_name("golden.prom")
T0 = 1_700_000_000


def reports_of_every_kind():
    old, new = Labels("old", "rnaseq", "hpc", "nfs", "8"), Labels('né "w" \\1', "rnaseq")
    figures = {measure.column: number for number, measure in enumerate(JOB_METRICS, 1)}
    traffic = {measure.column: 100 + number for number, measure in enumerate(DAEMON_MEASURES)} | {"pending_uploads": 0}
    records = {
        old: [
            Run("succeeded", T0, T0 + 90),
            *(Job(f"s{n}", f"STAR_ALIGN ({n})", "RNA:STAR_ALIGN", "completed", figures) for n in range(3)),
            Job("q1", "QC", "RNA:ALIGN_STAR:QC", "failed", {"work_seconds": 0.5}, 1, 137, on_failure="retry"),
            Job("q2", "QC", "RNA:ALIGN_STAR:QC", "completed", figures, 2),
            *(Daemon("d", node, 7, T0 + 1, T0 + 80, "QC", "/mnt", traffic) for node in ("n1", "n2")),
            FileSet("input", T0 + 99, 5000, 2),
        ],
        new: [
            Job("1", "sort", "SORT", "completed", figures | {"pending_seconds": -0.25}, 1, 0, "n1", T0 + 100),
            Job("2", "sort", "SORT", "pending", {}, 1, submitted_at=T0 + 101),
            Daemon("e", "n1", 8, T0 + 102, T0 + 110, "sort", "/mnt", traffic),
        ],
    }
    return [Report(labels, record) for labels, some in records.items() for record in some]


def test_the_scrape_matches_the_golden_file_and_promtool_finds_nothing(site):
    """UPDATE_GOLDEN=1 rewrites the file. Review the difference: these names are public."""
    site.spool(reports_of_every_kind())
    text = site("metrics", "--series-budget", 66).stdout
    lint = subprocess.run(
        [tool("promtool"), "check", "metrics"], input=text, text=True, capture_output=True, check=False
    )
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, "")
    volatile = ("datapilot_exporter_build_info", "datapilot_exporter_scrape_timestamp")
    stable = "".join(line for line in text.splitlines(keepends=True) if not line.startswith(volatile))
    stable = re.sub(r"(?m)^(datapilot_job_failure_timestamp_seconds{.*}) .*", r"\1 NOW", stable)
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(stable)
    assert stable == GOLDEN.read_text()

    scrape = Samples.parse(text)
    assert {s.labels["step"]: s.value for s in scrape.where("datapilot_job_work_seconds", job="(folded)")} == {
        "RNA:STAR_ALIGN": 3,
        "(other)": 1.5,
    }
    assert scrape.one("datapilot_rclone_read_bytes_total", run="old") == 200
    assert scrape.one("datapilot_job_pending_seconds", run='né "w" \\1') == -0.25
    assert len(scrape.where("datapilot_job_info")) == 2


names = st.text('ab #2"\\é{},=', min_size=1, max_size=3).filter(str.strip)
jobs = st.tuples(
    st.integers(0, 3),
    names,
    st.sampled_from(["X:STAR_ALIGN", "STAR_ALIGN_2", "QC", "(other)"]),
    st.sampled_from(["completed", "failed", "running", "cached"]),
    st.none() | st.integers(1, 2),
    st.dictionaries(st.sampled_from(["work_seconds", "read_bytes", "resident_memory_bytes"]), st.integers(0, 10**12)),
)


@given(st.lists(jobs, min_size=1, max_size=20), st.integers(0, 60))
def test_folding_and_caching_change_no_total_and_repeat_no_series(drawn, budget):
    reports = [
        Report(Labels(f"run{run}"), Job(str(number), name.strip(), step, status, measures, attempt))
        for number, (run, name, step, status, attempt, measures) in enumerate(drawn)
    ]
    with tempfile.TemporaryDirectory() as folder, Ledger(Path(folder)) as ledger:
        ledger.db.execute("PRAGMA synchronous = OFF")
        exporter = Exporter(Path(folder), Limits(series_budget=budget))
        for batch in (reports[::2], reports[1::2]):
            with ledger.writing() as db:
                write_reports(db, batch, time.time())
            scrape = Samples.parse(b"".join(plain(exporter.gzip_members(ledger))).decode())

    assert len({(s.name, *sorted(s.labels.items())) for s in scrape}) == len(scrape)
    single = [s for s in scrape if "attempt" in s.labels and s.labels["job"] != "(folded)" and "failure" not in s.name]
    assert len(single) <= budget
    for column, metric, combine in (
        ("work_seconds", "datapilot_job_work_seconds", sum),
        ("read_bytes", "datapilot_job_read_bytes_total", sum),
        ("resident_memory_bytes", "datapilot_job_resident_memory_bytes", max),
    ):
        expected, exposed = defaultdict(list), defaultdict(list)
        for run, _, step, _, _, measures in drawn:
            if column in measures:
                expected[f"run{run}", step if "STAR" in step else ""].append(measures[column])
        for sample in scrape.where(metric):
            step = sample.labels["step"]
            exposed[sample.labels["run"], step if "STAR" in step else ""].append(sample.value)
        assert {k: combine(v) for k, v in exposed.items()} == {k: combine(v) for k, v in expected.items()}


def test_past_the_cap_the_oldest_runs_are_left_out_and_that_shows(site):
    site.spool(
        Report(
            Labels(f"run{n}"),
            Job("1", "j", "S", "completed", {"work_seconds": 1}, started_at=T0 + n, ended_at=T0 + n + 1),
        )
        for n in range(10)
    )
    scrape = site.metrics("--max-series", 50)
    # A run has six series of its own, and one for its job's measure. 25 are kept for the exporter's.
    assert [sample.labels["run"] for sample in scrape.where("datapilot_run_info")] == ["run7", "run8", "run9"]
    assert scrape.one("datapilot_exporter_runs", exposure="omitted") == 7
    about_runs = [s for s in scrape if "run" in s.labels or "colour" in s.labels]
    assert len(about_runs) == scrape.one("datapilot_exporter_series") <= 25
    with site.serving("--max-series", "50") as exporter:
        assert len(list(exporter.scrape())) <= 50


def test_twelve_providers_differ_in_colour_and_keep_it_when_another_comes(site):
    def colours(*computes):
        site.spool(Report(Labels(name, "p", name), Run("succeeded", T0, T0 + 1)) for name in computes)
        return {s.labels["compute"]: s.labels["colour"] for s in site.metrics().where("datapilot_provider_order")}

    before = colours(*"mnopqrstuvw")
    after = colours("a")
    assert before.items() < after.items()
    assert set(after.values()) == set(map(str, range(12)))


def test_a_resumed_run_has_spent_only_what_it_did_not_reuse_and_its_cached_jobs_have_no_times(site):
    times = {"started_at": T0, "ended_at": T0 + 5}
    records = [
        Run("succeeded", T0, T0 + 50, upload_seconds=40),
        Job("1", "a", "FLOW:ALIGN", "cached", {"cpu_seconds": 100, "work_seconds": 60}, **times),
        Job("2", "b", "FLOW:ONE:SORT", "completed", {"cpu_seconds": 7, "work_seconds": 5}, **times),
        Job("3", "c", "FLOW:TWO:SORT", "completed", {"cpu_seconds": 1, "work_seconds": 2}),
    ]
    site.spool(Report(Labels("again"), record) for record in records)
    assert [s.labels["job"] for s in site.metrics().where("datapilot_job_start_timestamp_seconds")] == ["b"]
    folded = site.metrics("--series-budget", 0)
    assert (folded.one("datapilot_run_spent_cpu_seconds"), folded.one("datapilot_run_upload_seconds")) == (8, 40)
    steps = {sample.labels["step"]: sample.value for sample in folded.where("datapilot_run_step_work_seconds")}
    assert steps == {"ALIGN": 60, "ONE:SORT": 5, "TWO:SORT": 2}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_the_server_follows_other_commands_and_stops_cleanly(site, number):
    site.spool(reports_of_every_kind())
    with site.serving() as exporter:
        assert requests.get(f"{exporter.url}/-/healthy", timeout=30).ok
        unpacked = requests.get(f"{exporter.url}/metrics", headers={"Accept-Encoding": "identity"}, timeout=30)
        assert unpacked.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
        assert Samples.parse(unpacked.text).where("datapilot_run_info") == exporter.scrape().where("datapilot_run_info")

        site("runs", "label", "old", "--storage", "ceph")
        assert {s.labels["storage"] for s in exporter.scrape() if s.labels.get("run") == "old"} == {"ceph"}
        site("runs", "delete", "old")
        assert not [sample for sample in exporter.scrape() if sample.labels.get("run") == "old"]

        busy = site("serve", "--web.listen-address", exporter.address, check=False)
        assert (busy.returncode, "in use" in busy.stderr) == (1, True)
        exporter.process.send_signal(number)
        assert exporter.process.wait() == 0
