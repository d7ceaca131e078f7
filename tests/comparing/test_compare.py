"""datapilot compare: rankings, verdicts, explanations and the regression check."""

import csv
import subprocess
import sys

import pytest
from scipy import stats

from datapilot.errors import DatapilotError
from tests.comparing.examples import job, phased, run, runs
from tests.support.tools import CORPUS, needs_corpus


def test_a_ranking_has_welchs_interval_and_a_corrected_verdict(desk):
    walls = {"ssd": [100, 102, 104], "nfs": [105, 108, 110], "tape": [200, 207, 203, 211]}
    desk.add(*(runs(some, storage=storage) for storage, some in walls.items()))
    desk.add(run(1, storage="tape", status="failed"), runs([5], samples="2"), runs([7], samples="16"))
    assert [row["samples"] for row in desk.compare()] == ["2", "8", "8", "8", "16"]
    ssd, nfs, tape = desk.compare("--samples", 8)
    for row, tests_left in ((tape, 3), (nfs, 2)):
        own = walls[row["storage"]]
        test = stats.ttest_ind(own, walls["ssd"], equal_var=False)
        expected = (len(own), stats.tmean(own), stats.sem(own), stats.tmean(own) - 102, *test.confidence_interval())
        keys = ("runs", "mean", "standard_error", "difference", "ci_low", "ci_high")
        assert [row[key] for key in keys] == pytest.approx(expected)
        assert row["p_value"] == pytest.approx(test.pvalue * tests_left)
    assert nfs["ci_low"] > 0, "only the correction keeps this from being called worse"
    assert [row["verdict"] for row in (ssd, nfs, tape)] == ["best so far", "cannot tell yet", "worse"]
    # With 5 runs each t would be 3.94, just over the 3.05 + 0.84 that a third of 5% and the power ask for.
    assert (ssd["more_runs"], nfs["more_runs"], tape["more_runs"]) == (None, 2, None)
    assert {row["cost"] for row in desk.compare()} == {None}

    shown = desk("compare")
    assert "Cannot tell yet: hpc / ssd has the lowest mean, but hpc / nfs may be as good." in shown.stdout
    assert "cannot tell yet: about 2 more runs of each" in shown.stdout
    assert "Left out as failed, unfinished or counted in another run: 1 run." in shown.stderr


@pytest.mark.parametrize(
    ("one", "other", "verdict"),
    [
        ([10], [500], "cannot tell yet: needs a second run of each"),
        ([10], [500, 501], "cannot tell yet: about 1 more run of each"),
        ([10, 30], [10, 30.01], "cannot tell yet: too close for 1,000 more runs"),
        ([10, 10], [10, 10], "cannot tell yet: too close"),
        ([10, 10], [20, 20], "worse"),
        ([10, 11], [], "nothing to compare"),
    ],
)
def test_too_little_to_go_by_is_said(desk, one, other, verdict):
    desk.add(runs(one, storage="a"), runs(other, storage="b"))
    assert verdict in desk("compare").stdout
    if len(one) == 1:
        assert [desk.by_storage()["b"][key] for key in ("ci_low", "ci_high", "p_value")] == [None] * 3


def test_a_resumed_run_does_not_look_quick(desk):
    desk.add(runs([100, 110]), run(3, job(status="cached", work_seconds=117), job("qc", work_seconds=3)))
    assert [(row["runs"], row["mean"]) for row in desk.compare()] == [(2, 105)]
    assert "No wall_seconds for 1 run: the wall time of a resumed run" in desk("compare").stderr
    assert [(row["runs"], row["mean"]) for row in desk.compare("--measure", "work_seconds")] == [(3, 110)]


def test_phases_and_steps_explain_a_gap(desk):
    for jitter in (-1, 1):
        desk.add(run(50 + jitter, phased(40 + jitter, 5, 1), phased(10, 5, 1, "qc"), storage="ssd"))
        desk.add(run(150 + jitter, phased(100 + jitter, 5, 21), phased(10, 3, 1, "qc"), phased(20, 0, 0, "stage")))
    parts = {row["name"]: (row["difference"], row["share"]) for row in desk.compare("--explain")}
    assert parts == {
        "Work": (80, 0.8),
        "Pending": (20, 0.2),
        "Setup": (-2, None),
        "align": (80, 0.8),
        "stage": (20, 0.2),
        "qc": (-2, None),
    }
    sentence = "The gap is in Work (80%) and Pending (20%), not Setup. Steps that add most: align (80%), stage (20%)."
    assert desk.by_storage()["nfs"]["explanation"] == sentence
    assert sentence in desk("compare").stdout
    assert "20.0%  stage" in desk("compare", "--explain").stdout


def test_a_phase_that_one_side_lacks_is_unknown_and_not_zero(desk):
    desk.add(run(10, job(work_seconds=10), storage="ssd"), run(90, phased(30, 20, 40)))
    assert [(row["name"], row["measure"], row["difference"]) for row in desk.compare("--explain")] == [
        ("Work", "work_seconds", 20),
        ("align", "work_seconds", 20),
    ]


def test_a_check_exits_with_3_on_a_regression_only(desk):
    desk.add(runs([1000], storage="other"), run(100, name="first"), runs([102, 104]), run(1, status="failed", name="x"))
    desk.add(run(140, name="slow"), runs([500]))
    result = desk("compare", "--check", "slow")
    assert (result.exit_code, result.stdout.splitlines()[0]) == (3, "slow: regression. Wall time was 140.0 s.")
    assert "Steps that add most: align" in result.stdout
    (row,) = desk.compare("--check", "slow")
    high = 102 + stats.t.isf(0.025, 2) * 2 * (1 + 1 / 3) ** 0.5
    assert (row["runs"], row["mean"], row["difference"], row["high"]) == pytest.approx((3, 102, 38, high))

    assert desk("compare", "--check", "slow", "--tolerance", 40).exit_code == 0
    first = desk("compare", "--check", "first")
    assert (first.exit_code, "cannot tell yet" in first.stdout) == (0, True)
    for name, message in (("x", "its status is failed"), ("y", "no run is called 'y'")):
        with pytest.raises(DatapilotError, match=message):
            desk("compare", "--check", name)


def test_an_empty_ledger_and_a_filter_that_fits_nothing(desk):
    assert desk.compare() == []
    assert "No runs yet" in desk("compare").stderr
    desk.add(runs([1], storage="=cmd()"))
    assert next(csv.DictReader(desk("compare", "--format", "csv").stdout.splitlines()))["storage"] == "'=cmd()"
    with pytest.raises(DatapilotError, match="no run has these labels"):
        desk("compare", "--pipeline", "other")


def test_neither_compare_nor_the_exporter_needs_the_analysis_extra(desk):
    desk.add(runs([1, 2]), runs([8, 9], storage="tape"))
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["numpy", "scipy", "sklearn"]))
        import datapilot.cli.serve
        for command in (["compare"], ["metrics"], ["report", "-o", "-"]):
            datapilot.cli.datapilot(command, standalone_mode=False)
    """
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert printed.count("hpc / nfs is best") == 3, "once by compare, and for two measures in the report"
    assert 'verdict="worse"' in printed


@needs_corpus
def test_nfs_against_ceph_on_the_published_rnaseq_runs(desk):
    for trace in (CORPUS / "nextflow/sets/rnaseq-storage").glob("*.csv"):
        desk("import", trace, "--pipeline", "rnaseq", "--storage", trace.stem.partition("-")[0])
    nfs = desk.by_storage()["nfs"]
    assert [round(nfs[key] / 60, 1) for key in ("difference", "ci_low", "ci_high")] == [228.8, 214.3, 243.2]
    assert nfs["verdict"] == "worse"
    assert nfs["explanation"].startswith("The gap is in Work (76%) and Pending (23%), not Setup.")
    assert "228.8 min (214.3 to 243.2)" in desk("compare").stdout


def test_a_small_gap_between_large_means_does_not_read_as_zero(desk):
    desk.add(runs([30_000] * 2, storage="ceph"), runs([30_000.75] * 2))
    assert "is best: 0.01 min (0.01 to 0.01) less" in desk("compare").stdout
