"""Pruning drops single jobs, and changes no total."""

import json
import time

import pytest

from benchmarks.traces import trace
from datapilot.model.records import Job, Labels, Report
from datapilot.model.slurm import Allocation, job_from
from tests.importing import files
from tests.importing.files import task
from tests.slurm.listings import T, allocation_of, job_rows, listing


def less_caveats(runs):
    return {name: row | {"caveats": None} for name, row in runs.items()}


def run_series(site):
    of_runs = [sample for sample in site.metrics("--series-budget", 0) if "run" in sample.labels]
    return [sample for sample in of_runs if not sample.name.endswith(("caveat_info", "explanation_info"))]


def wrapped(job_id, run, ended_at, status="completed"):
    return Report(Labels(run), Job(job_id, "j", "S", status, {"work_seconds": 2}, 1, ended_at=ended_at))


def test_totals_outcomes_and_recognition_outlast_the_jobs(site):
    text = trace(0, 50)
    site("import", site.write("old.txt", text))
    reports = [wrapped("a", "old failure", 1e9, "failed"), wrapped("b", "recent", time.time())]
    site.spool(reports)
    before, series = site.runs(), run_series(site)

    assert "Would prune 2 runs" in site("ledger", "prune", "--older-than", 30, "--dry-run").stderr
    assert "Pruned 51 jobs of 2 runs" in site("ledger", "prune", "--older-than", 30).stderr
    assert (site.show("old")["job_details"], site.show("old")["caveats"]) == ([], "pruned")
    assert len(site.show("recent")["job_details"]) == 1
    assert sum(site.metrics().values("datapilot_job_work_seconds", run="old failure")) == 2
    assert "STAR_ALIGN" in site("runs", "show", "old").stdout

    site.spool(reports)
    assert "were pruned" in site("import", site.write("copy.txt", text)).stderr
    assert less_caveats(site.runs()) == less_caveats(before)
    assert run_series(site) == series

    site("import", site.write("resumed.txt", text.replace("COMPLETED", "CACHED")))
    site.spool([wrapped("c", "old failure", time.time())])
    runs = site.runs()
    assert (runs["old"]["compared"], runs["resumed"]["compared"]) == (True, False)
    assert (runs["old failure"]["jobs"], runs["old failure-2"]["jobs"]) == (1, 1)


def test_a_moved_trace_without_hashes_is_not_counted_again(site):
    def unhashed(submit):
        return f"name\tstatus\tsubmit\tduration\trealtime\nA\tCOMPLETED\t{submit}\t5000\t4000\n"

    site("import", site.write("work/first.txt", unhashed(1_600_000_000_000)))
    site("ledger", "prune", "--older-than", 30)
    site("import", site.write("archive/moved.txt", unhashed(1_600_000_000_000)))
    site("import", site.write("nightly/next.txt", unhashed(1_600_086_400_000)))
    assert {name: run["work_seconds"] for name, run in site.runs().items()} == {"first": 4, "next": 4}


TASKS = [task(1), task(2)]


def load_with_a_prune_between(bench, first, second):
    bench.load(first, name="first.txt")
    bench("ledger", "prune", "--older-than", 1)
    return bench.load(second, name="second.txt")


@pytest.mark.parametrize("order", [1, -1], ids=["trace first", "listing first"])
def test_tasks_and_their_allocations_count_once_across_a_prune(bench, order):
    load_with_a_prune_between(bench, *[files.trace(TASKS), listing(*map(allocation_of, TASKS))][::order])
    assert (bench.only_run()["jobs"], bench.only_run()["work_seconds"]) == (2, 20)


def test_a_pruned_tasks_hash_does_not_hide_a_job_of_another_month(bench):
    later = [one | {"submit": one["submit"] + 30 * 86_400_000} for one in TASKS]
    load_with_a_prune_between(bench, files.trace(TASKS), listing(*map(allocation_of, later)))
    assert set(bench.runs()) == {"first", "slurm-901", "slurm-902"}


def test_a_slurm_job_keeps_its_pipeline_and_its_requeue_across_a_prune(bench):
    requeued, again = job_rows(5, state="REQUEUED"), job_rows(5, submit=T + 500)
    load_with_a_prune_between(bench, listing(requeued, job_rows(6)), listing(again, job_rows(6)))
    shown = {name: (run["pipeline"], run["status"], run["jobs"]) for name, run in bench.runs().items()}
    assert shown == {"slurm-5": ("align", "succeeded", 2), "slurm-6": ("align", "succeeded", 1)}


def test_a_watched_slurm_job_loses_only_its_timeline(site):
    allocation = Allocation("5", None, "align", "COMPLETED", "alpha", None, T, T + 10, T + 70, 60, "n1", 1)
    job = job_from(allocation, {"read_bytes": 7}, "n1")._replace(timeline=[[1, 1, 2, 3, 4, 5]])
    site.spool([Report(Labels("slurm-5"), job)])
    site("import", site.write("jobs.psv", listing(job_rows(5))))
    before = site.runs()
    assert "of 1 run" in site("ledger", "prune", "--older-than", 1).stderr
    assert "of 0 runs" in site("ledger", "prune", "--older-than", 1).stderr
    site("import", site.write("later.psv", listing(job_rows(5, read=5000, work=60, NodeList="n2"))))
    (row,) = json.loads(site("export", "--level=job", "--format=json").stdout)
    assert (row["timeline"], site.runs()) == (None, before)
