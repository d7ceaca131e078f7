import csv
import math

import pytest

from datapilot.model.records import FileSet
from datapilot.report.model import Group, compare
from tests.report.examples import MIB, START, job, run
from tests.report.reading import database
from tests.support.tools import CORPUS, needs_corpus

NFS, BLOB = Group("rna", "8", "hpc", "nfs"), Group("rna", "8", "hpc", "blob")


def means(site, section, figure, step=None, by="storage", all_runs=False, **options):
    with database(site) as db:
        comparison = compare(db, **options)
    return comparison.means(comparison.chart(section, figure, step), by, all_runs=all_runs)


def test_the_run_is_the_unit_and_every_attempt_counts(study):
    found = means(study, "time", "work_seconds")
    assert found[NFS] == pytest.approx((3, 20, 10 / math.sqrt(3)))
    assert found[BLOB] == pytest.approx((2, 50, 10))
    assert found[Group("rna", "16", "hpc", "nfs")] == (1, 90, None)


def test_grouping_by_compute_pools_runs_and_not_means(study):
    # 10, 20, 30, 40 and 60: the squares about 32 add up to 1,480.
    expected = (5, 32, math.sqrt(1480 / 4 / 5))
    assert means(study, "time", "work_seconds", by="compute")[Group("rna", "8", "hpc")] == pytest.approx(expected)


def test_a_failed_run_counts_only_among_all_runs(study):
    assert means(study, "time", "work_seconds", all_runs=True)[BLOB][:2] == pytest.approx((3, 200 / 3))


def test_a_run_that_lacks_a_figure_is_left_out_of_its_mean(study):
    assert means(study, "io", "non_disk_read_bytes")[BLOB] == (1, 60 * MIB, None)
    assert means(study, "time", "setup_seconds") == {}
    assert means(study, "file_sizes", "input", by="pipeline") == {Group("rna", "8"): (3, 50 * MIB, 0)}


def test_daemons_are_summed_within_a_run(study):
    assert means(study, "rclone_io", "read_bytes") == {BLOB: pytest.approx((2, 150 * MIB, 50 * MIB))}


def test_a_run_without_failures_or_retries_had_zero(study):
    assert means(study, "job_status", "failed")[BLOB] == pytest.approx((2, 0.5, 0.5))
    assert means(study, "job_attempts", "2")[NFS] == (3, 0, 0)


def test_retries_that_cannot_be_counted_are_not_zero(site):
    counted = run("counted", job("a", "failed"), job("a", attempt=2, at=START + 9))
    first, again = job("a", "failed", attempt=None), job("a", attempt=None, at=START + 9)._replace(id="again")
    site.spool([*counted, *run("uncounted", first, again)])
    assert means(site, "job_attempts", "2")[NFS] == (1, 1, None)


def test_a_kept_step_adds_up_across_workflows_and_includes_open_jobs(site):
    aligning = (job("A:BWA", work_seconds=1), job("B:BWA", work_seconds=2), job("C:BWA", "running", work_seconds=4))
    site.spool(run("r", *aligning, job("BWA:QC", work_seconds=8)))
    found = means(site, "kept_step_time", "work_seconds", "BWA", all_runs=True, keep_steps=["BW*"])
    assert found[NFS].mean == 7


def test_an_unknown_file_count_is_absent_and_an_empty_folder_is_zero(site):
    site.spool(run("r", job("a"), FileSet("input", START, 5, None), FileSet("output", START, 0, 0)))
    assert means(site, "file_counts", "input") == {}
    assert means(site, "file_counts", "output")[NFS].mean == 0


@needs_corpus
def test_real_traces_give_the_means_of_their_own_columns(site):
    traces = sorted((CORPUS / "nextflow/sets/rnaseq-storage").glob("nfs-*.csv"))
    site("import", *traces, "--pipeline", "rna", "--compute", "hpc", "--storage", "nfs", "--samples", "8")
    tables = [list(csv.DictReader(trace.read_text().splitlines())) for trace in traces]
    aligning = [[row for row in rows if row["process"].endswith(":STAR_ALIGN_IGENOMES")] for rows in tables]
    for chart, values in {
        ("time", "work_seconds"): [sum(int(row["realtime"]) for row in rows) / 1000 for rows in tables],
        ("memory", "peak_resident_memory_bytes"): [max(int(row["peak_rss"]) for row in rows) for rows in tables],
        ("kept_step_time", "full_seconds", "STAR_ALIGN_IGENOMES"): [
            sum(int(row["duration"]) for row in rows) / 1000 for rows in aligning
        ],
    }.items():
        mean = sum(values) / 3
        error = math.sqrt(sum((value - mean) ** 2 for value in values) / 2 / 3)
        assert means(site, *chart)[NFS] == pytest.approx((3, mean, error), rel=1e-9)
