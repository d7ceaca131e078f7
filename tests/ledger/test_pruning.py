"""Pruning drops single jobs, and changes no total."""

import time

from benchmarks.traces import trace
from datapilot.model.records import Job, Labels, Report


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
