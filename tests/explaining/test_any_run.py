"""Scrapes and pages explain whatever is in the ledger, so no run may be too odd for it."""

import json
import re
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from datapilot.analysis.explanation.document import document
from datapilot.analysis.explanation.findings import explain
from datapilot.analysis.prices import ComputePrice, Prices
from datapilot.model.records import FAILURE_REASONS, JOB_STATUSES, RUN_STATUSES, Job, Run
from datapilot.report import comparison_page, run_jobs, run_page
from datapilot.store import runs
from datapilot.store.ledger import Ledger
from datapilot.store.reports import write_reports
from datapilot.store.settle import settled
from datapilot.store.summary import summary_of
from tests.explaining.examples import T0, job, run
from tests.explaining.test_progress import earlier, running

COLUMNS = (
    *("work_seconds", "setup_seconds", "execution_seconds", "cpus", "cpu_seconds", "input_bytes"),
    *("memory_bytes", "peak_resident_memory_bytes", "read_bytes", "written_bytes"),
)
moments = st.none() | st.integers(T0, T0 + 50)
odd_jobs = st.builds(
    dict,
    id=st.uuids().map(str),
    name=st.sampled_from(["a (x)", "b (x)", "c"]),
    step=st.sampled_from(["a", "W:b", ":"]),
    status=st.sampled_from(JOB_STATUSES),
    measures=st.dictionaries(st.sampled_from(COLUMNS), st.sampled_from([0, 1e-9, 1, 30, 1e15])),
    exit_code=st.sampled_from([None, -9, 0, 1, 137, 159, 160]),
    node=st.sampled_from([None, "n1", "n2"]),
    submitted_at=moments,
    started_at=moments,
    ended_at=moments,
    failure_reason=st.sampled_from([None, *FAILURE_REASONS]),
).map(lambda fields: Job(**fields))
odd_runs = st.tuples(st.sampled_from([None, *RUN_STATUSES]), moments, moments, st.integers(0, 99)).map(
    lambda f: Run(*f[:3], upload_seconds=f[3])
)
PRICES = Prices("EUR", {}, {"hpc": ComputePrice(core_hour=1, gb_hour=1)}, {})


@settings(max_examples=30)
@given(odd_runs, st.lists(odd_jobs, max_size=6), st.sampled_from([2, 100]))
def test_any_run_is_explained_and_its_parts_add_up(stated, jobs, most_jobs):
    with tempfile.TemporaryDirectory() as folder, Ledger(Path(folder)) as ledger:
        with ledger.writing() as db:
            write_reports(db, [*earlier("before"), *run("r", stated, *jobs)], time.time())
        with settled(ledger) as db:
            found = explain(db, summary_of(db, runs.id_of(db, "r")), PRICES, T0 + 60, most_jobs)
    assert "None" not in json.dumps(document(found), allow_nan=False)
    if found.split and found.run.wall_seconds:
        assert min(found.split) >= 0
        assert sum(found.split) == pytest.approx(found.run.wall_seconds, abs=1e-4)


def data_of(html):
    return json.loads(re.search(r'id="data">(.*?)</script>', html)[1])


def test_the_pages_have_the_same_answers_and_read_no_large_run(desk, explained, monkeypatch):
    broken = job("a", (0, 1, 2, 9), "failed", origin=T0 + 1, facts={"exit_code": 3}, cpus=2, cpu_seconds=4)
    others = [job(name, (0, 0, 0, 5), origin=T0 + 1) for name in "bc"]
    desk.add(earlier("before"), running(4, 1), run("broken", broken, *others))
    expected = explained("broken")["answers"]
    with Ledger(desk.site.data_dir) as ledger, settled(ledger) as db:
        arguments = (db, summary_of(db, runs.id_of(db, "broken")), "../", run_jobs.Wanted(None, ""))
        assert data_of(run_page.render(*arguments))["answers"] == expected
        monkeypatch.setattr(run_page, "MAX_EXPLAINED_JOBS", 2)
        failure, waste, wall_time = data_of(run_page.render(*arguments))["answers"]
        assert "40%, ends" in comparison_page.render(db, root="./", filters={}, keep_steps=()).html
    assert failure == expected[0]
    assert waste["sentences"] == ["It used 25% of the cores that it reserved."]
    assert "`datapilot explain broken`" in wall_time["sentences"][0]
