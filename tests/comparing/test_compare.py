"""datapilot compare: rankings, verdicts, explanations and the regression check."""

import csv
import json
import subprocess
import sys
from unittest import mock

import pytest
from scipy import stats

from datapilot.analysis import contests
from datapilot.analysis.run_values import CRITERIA
from datapilot.errors import DatapilotError
from datapilot.model.records import Daemon
from datapilot.store import summary
from tests.comparing.examples import START, job, phased, run, runs
from tests.support.site import Samples
from tests.support.tools import CORPUS, needs_corpus


def test_a_ranking_has_welchs_interval_and_a_corrected_verdict(desk):
    walls = {"ssd": [100, 102, 104], "nfs": [102, 106, 109], "tape": [200, 207, 203, 211]}
    desk.add(*(runs(some, storage=storage) for storage, some in walls.items()))
    desk.add(run(1, storage="tape", status="failed"), runs([5], samples="2"), runs([7], samples="16"))
    assert [row["samples"] for row in desk.compare()] == ["2", "8", "8", "8", "16"]
    ssd, nfs, tape = desk.compare("--samples", 8)
    for row in (tape, nfs):
        own = walls[row["storage"]]
        test = stats.ttest_ind(own, walls["ssd"], equal_var=False)
        expected = (len(own), stats.tmean(own), stats.sem(own), stats.tmean(own) - 102, *test.confidence_interval())
        keys = ("runs", "mean", "standard_error", "difference", "ci_low", "ci_high")
        assert [row[key] for key in keys] == pytest.approx(expected)
    assert [row["verdict"] for row in (ssd, nfs, tape)] == ["best so far", "cannot tell yet", "worse"]
    assert tape["p_value"] < 0.05 < nfs["p_value"]
    assert [row["more_runs"] is not None for row in (ssd, nfs, tape)] == [False, True, False]
    assert [(row["failed_runs"], row["failure_rate"], row["caveat"]) for row in (ssd, tape)] == [
        (0, 0, None),
        (1, 0.2, "1 of 5 runs failed"),
    ]
    assert {row["cost"] for row in desk.compare()} == {None}

    shown = desk("compare")
    assert "Cannot tell yet: hpc / ssd or hpc / nfs could be the best. hpc / tape is worse." in shown.stdout
    assert f"cannot tell yet: about {nfs['more_runs']} more runs of each" in shown.stdout
    assert "Left out as failed, unfinished, excluded or counted in another run: 1 run." in shown.stderr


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


def test_what_is_known_is_said_while_the_best_is_not(desk):
    for number, wall in enumerate([100, 101, 103, *range(150, 240, 10)]):
        desk.add(runs([wall * 0.92, wall, wall * 1.08], storage=f"s{number}"))
    assert "hpc / s0, hpc / s1 or hpc / s2 could be the best. The other 9 are worse." in desk("compare").stdout


@pytest.mark.parametrize("caveat", ["4 of 7 runs failed", "1 short of jobs"])
def test_a_provider_that_mostly_fails_or_was_cut_short_is_not_best_and_shows_no_other_worse(desk, caveat):
    for storage, wall in {"quick": 10, "sound": 50, "slow": 200}.items():
        desk.add(*(run(wall + more, job(), job(), storage=storage) for more in range(3)))
    assert desk.by_storage()["quick"]["verdict"] == "best"
    desk.add(runs([11] * 4, storage="quick", status="failed") if "failed" in caveat else runs([11], storage="quick"))
    desk.add(runs([1, 2], storage="doomed", status="failed"))
    assert [(row["verdict"], row["more_runs"], row["caveat"]) for row in desk.compare()] == [
        ("best so far", None, caveat),
        ("cannot tell yet", None, None),
        ("worse", None, None),
    ]
    assert desk.compare("--storage", "quick")[0]["caveat"] == caveat
    for said in (desk("compare").stdout, desk("report", "-o", "-").stdout):
        assert f"Caveat for hpc / quick: {caveat}." in said
        assert "hpc / doomed is not ranked: 2 of 2 runs failed." in said
    assert "hpc / doomed is not ranked" in desk("compare", "--format", "csv").stderr
    assert f'storage="quick",caveat="{caveat}"' in desk("metrics").stdout


def test_a_large_ledger_is_ranked_whole_while_only_its_newest_runs_are_loaded(desk, monkeypatch):
    monkeypatch.setattr(contests, "RUNS_IN_DETAIL", 20)
    desk.add(runs([1000] * 30 + [100] * 10, storage="mended"), runs([200] * 40, storage="steady"))
    desk.price("{compute: {hpc: {instance_hour: 3600}}}")
    loaded = mock.Mock(wraps=summary._summary_from)
    monkeypatch.setattr(summary, "_summary_from", loaded)
    rows = [(row["runs"], row["mean"], row["cost"], row["detailed_runs"]) for row in desk.compare()]
    assert (rows, loaded.call_count) == ([(40, 200, 200, 10), (40, 775, 100, 10)], 20)
    assert [row["mean"] for row in desk.compare("--measure", "work_seconds")] == [200, 775]
    for said in (desk("compare").stderr, desk("report", "-o", "-").stdout):
        assert "cover the newest 10 compared runs of each combination" in said
    scrape = Samples.parse(desk("metrics").stdout)
    names = ("wall_mean_seconds", "cost_mean", "detailed_runs")
    assert [scrape.one(f"datapilot_comparison_{name}", storage="mended") for name in names] == [775, 100, 10]


def test_every_measure_is_ranked_by_the_figures_of_the_run_table(desk):
    daemon = Daemon("d", "n", 1, START, START + 9, "mount", "/m", {"read_bytes": 7}, True)
    desk.add(run(9, job(work_seconds=1.5, cpu_seconds=1 / 3, peak_resident_memory_bytes=2**40 + 1), daemon))
    (exported,) = json.loads(desk("export", "--format", "json").stdout)
    means = {key: [row["mean"] for row in desk.compare("--measure", key)] for key in CRITERIA if key != "cost"}
    assert means == {key: [] if exported[key] is None else [pytest.approx(exported[key], rel=1e-5)] for key in means}
    assert means["rclone_read_bytes"] == [7]


def test_pipelines_with_nothing_to_compare_do_not_push_out_one_that_has(desk):
    desk.add(runs([1, 2], pipeline="z"), runs([8, 9], pipeline="z", storage="tape"))
    desk.add(*(runs([5], pipeline=f"job{number}") for number in range(30)))
    shown = desk("compare")
    assert shown.stdout.startswith("z, 8 samples")
    assert "This shows 21 of 31 pipelines and sample counts" in shown.stderr
    assert len(desk.compare()) == 32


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
