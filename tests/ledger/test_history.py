"""A ledger that holds a cluster's history: failures are heard, and views stay small."""

import random
import time

import pytest

from datapilot.metrics.exporter import Exporter, plain
from datapilot.metrics.folding import Limits
from datapilot.model.records import Job, Labels, Report, Run
from datapilot.server import service
from datapilot.store import jobs, runs, selection, settle, steps
from datapilot.store.ledger import Ledger
from datapilot.store.reports import write_reports
from datapilot.store.summary import summaries
from tests.importing.conftest import bench  # noqa: F401
from tests.importing.files import failed, trace
from tests.slurm.listings import T, job_rows, listing
from tests.support.site import Samples
from tests.support.tools import wait_for


@pytest.fixture
def ledger(bench):  # noqa: F811
    with Ledger(bench.folder / "data") as opened:
        yield opened


def tell(ledger, labels, *records):
    with ledger.writing() as db:
        write_reports(db, [Report(labels, record, labels.run) for record in records], time.time())
        settle.settle(db)


def scrape(ledger, **limits):
    members = Exporter(ledger.path.parent / "spool", Limits(**limits)).gzip_members(ledger)
    return Samples.parse(b"".join(plain(members)).decode())


def done(number, step="S", **fields):
    return Job(str(number), f"j{number}", step, "completed", {"work_seconds": 1 + number % 7})._replace(**fields)


@pytest.mark.parametrize("skew", [-1800, -3600, 3600])
def test_a_failure_counts_from_when_it_was_heard_and_an_old_import_stays_old(bench, ledger, skew):  # noqa: F811
    now = time.time()
    records = (Run("failed", now + skew - 60, now + skew), done(1))
    tell(ledger, Labels("late"), *records)
    heard = time.time()
    tell(ledger, Labels("late"), *records, done(2))
    bench.load(trace([failed(1)]), "--run", "old")
    failures = scrape(ledger).where("datapilot_run_failure_timestamp_seconds")
    assert now <= failures.one(failures[0].name, run="late") <= heard
    assert failures.one(failures[0].name, run="old") < 1_730_000_000


def test_no_run_and_no_flood_of_runs_hides_a_fresh_failure(ledger):
    tell(ledger, Labels("broken"), Run("failed", T, T + 5), done(1))
    tell(ledger, Labels("huge"), Run("running", time.time()), *(done(n, f"STAR_ALIGN_{n}") for n in range(1500)))
    for number in range(100):
        tell(ledger, Labels(f"busy-{number}"), Run("running", time.time()), done(number))
    tell(ledger, Labels("huge"), done(1500, "STAR_ALIGN_0"))
    assert scrape(ledger, max_series=400).where("datapilot_run_info", run="broken", status="failed")
    roomy = scrape(ledger, max_series=2000, series_budget=0)
    assert len(roomy.where("datapilot_run_info")) == 102
    assert sum(roomy.values("datapilot_job_work_seconds", run="huge")) == sum(1 + n % 7 for n in range(1501))


def test_runs_with_something_to_compare_keep_their_room(bench, ledger):  # noqa: F811
    for number in range(6):
        labels = Labels(f"rna-{number}", "rnaseq", storage=("nfs", "ceph")[number % 2])
        tell(ledger, labels, Run("succeeded", T - 9000 + number, T - 8000), done(number))
    bench.load(listing(*(job_rows(number, f"tool{number}", submit=T + number) for number in range(1, 301))))
    found = scrape(ledger, max_series=1000)
    assert len(found.where("datapilot_run_info", pipeline="rnaseq")) == 6
    assert found.where("datapilot_run_info", run="slurm-300")
    assert sum(found.values("datapilot_exporter_runs")) == 306 > len(found.where("datapilot_run_info"))
    view = selection.view(ledger.db, {}, 20)
    assert (len(view.runs), sum(run.labels.pipeline == "rnaseq" for run in view.runs)) == (20, 6)
    assert "20 of 306 runs" in view.coverage
    assert selection.view(ledger.db, {"pipeline": "rnaseq"}, 20).coverage is None


@pytest.mark.parametrize(("limit", "value"), [("FLOOD_OF_RUNS", 3), ("FLOOD_OF_JOBS", 6)])
def test_a_flood_of_new_or_changed_runs_is_shown_without_holding_up_a_scrape(ledger, monkeypatch, limit, value):
    def shown(storage):
        lines = b"".join(plain(exporter.scrape())).decode().splitlines()
        return sum(line.startswith("datapilot_run_info{") and f'storage="{storage}"' in line for line in lines)

    monkeypatch.setattr(service, limit, value)
    exporter = service.Service(ledger.path.parent, ledger.path.with_name("spool"), Limits())
    assert shown("nfs") == 0
    exporter.take([Report(Labels(name, storage="nfs"), done(number)) for name in "abc" for number in range(2)])
    assert shown("nfs") == 0
    wait_for(lambda: shown("nfs") == 3, "the new runs")
    with ledger.writing() as db:
        for run in runs.ids(db):
            runs.edit(db, run, {"storage": "ceph"})
    assert shown("ceph") == 0
    wait_for(lambda: shown("ceph") == 3, "the new labels")
    exporter.stop()


def test_a_list_says_what_it_leaves_out(bench):  # noqa: F811
    bench.load(listing(*(job_rows(number, submit=T + number) for number in range(1, 1003))))
    table = bench("runs", "list")
    assert ("newest 1,000 of 1,002" in table.stderr, "slurm-2 " in table.stdout) == (True, False)
    assert len(bench.runs()) == 1002
    assert bench("runs", "list", "--limit=1", "--format=csv").stdout.splitlines()[1].startswith("slurm-1002,")


@pytest.mark.parametrize("seed", range(3))
def test_a_long_runs_tally_equals_a_fresh_count_and_spares_its_jobs(ledger, monkeypatch, seed):
    chance, labels = random.Random(seed), Labels("long")
    tell(ledger, labels, Run("running", T), *map(done, range(300)))
    for sequence in range(1, 120):
        status = chance.choice(["running", "completed", "completed", "failed", "cached"])
        number, moment = chance.randrange(290, 340), T + chance.randrange(1000)
        fields = {"status": status, "sequence": sequence, "started_at": moment, "ended_at": moment + 5}
        tell(ledger, labels, done(number, chance.choice("ABC"), name=f"j{number % 20}", **fields))

    def state():
        (run,) = summaries(ledger.db)
        return run._replace(revision=0), sorted(steps.of_run(ledger.db, run.id))

    with monkeypatch.context() as patched:
        patched.setattr(jobs, "of_run", lambda *_: pytest.fail("read every job"))
        patched.setattr(jobs, "rows_of_run", lambda *_: pytest.fail("read every job"))
        tell(ledger, labels, done(999, status="running"))
        tell(ledger, labels, done(999, sequence=1), done(1000, status="failed"))
    tallied = state()
    with ledger.writing() as db:
        runs.update(db, tallied[0].id, tally=None)
        settle.settle(db)
    assert state() == tallied


def test_a_summary_with_a_ratio_that_overflowed_can_still_be_read(ledger):
    tell(ledger, Labels("odd"), done(1))
    with ledger.writing() as db:
        db.execute("""UPDATE runs SET summary = replace(summary, '"efficiency":{', '"efficiency":{"x":Infinity')""")
        assert summaries(db)[0].efficiency == {"x": float("inf")}
