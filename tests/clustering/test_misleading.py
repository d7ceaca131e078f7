"""Ways in which the explorer could tell an untruth about ordinary data."""

import random

import pytest
import yaml
from click.testing import CliRunner

from datapilot.analysis.clustering import datasets, exploration, features, inference, profile
from datapilot.analysis.wording import distinct_names
from datapilot.cli import cluster
from datapilot.model.records import Job, Labels, Report
from tests.clustering.support import clustered, planted_lines, run, write
from tests.support.tools import CORPUS, needs_corpus


def test_a_slow_job_is_judged_on_its_own_provider(site):
    """Pooled, the providers' 10 s to 1,000 s would hide a job of 150 s on the fast one."""
    rng, reports = random.Random(0), []
    for storage, usual in (("ssd", 10), ("nfs", 100), ("tape", 1000)):
        for number in range(6):
            work = usual * (15 if number == 0 and storage != "tape" else rng.uniform(0.9, 1.1))
            job = Job(f"{number}", f"A ({number})", "A", "completed", {"work_seconds": work})
            reports.append(Report(Labels(storage, "rna", "hpc", storage), job))
    site.spool(reports)
    result = clustered("--data-dir", site.data_dir)
    assert sorted(result["rows"][job["row"]] for job in result["unusual"]) == ["nfs: A (0)", "ssd: A (0)"]


@needs_corpus
def test_the_slow_featurecounts_job_of_the_storage_campaign_is_found(site):
    for trace in sorted((CORPUS / "nextflow/sets/rnaseq-storage").glob("*-[123]*")):
        site("import", trace, "--run", trace.name[:6].rstrip("._"), "--storage", trace.name.partition("-")[0])
    result = clustered("--data-dir", site.data_dir)
    (job,) = (job for job in result["unusual"] if round(job["value"]) == 872)
    assert "SUBREAD_FEATURECOUNTS" in result["rows"][job["row"]]
    assert job["usual"] == pytest.approx(77, abs=2)


@pytest.mark.parametrize("date", ["2024-01-0{}", "2024-01-0{}T03:15:00", "{}/1/2024", "{} Jan 2024", "Jan {} 2024"])
def test_dates_order_numbers_and_percentages_are_inferred_as_what_they_are(tmp_path, date):
    rows = [f"{date.format(n % 3 + 1)},{7000 + 13 * n},{'ab'[n % 2]},{n + 2.4}%,{n * n + 5}" for n in range(20)]
    table = write(tmp_path / "t.csv", ["When,Order No,Shop,Margin,Weight (kg)", *rows])
    run(table, "--write-profile", tmp_path / "p.yaml")
    inferred = yaml.safe_load((tmp_path / "p.yaml").read_text())
    assert (inferred["application"], inferred["ratios"], inferred["volumes"]) == ("shop", ["margin"], ["weight_(kg)"])


def test_a_percentage_is_a_hundredth_on_the_scale_of_shares(tmp_path):
    data = datasets.from_files([write(tmp_path / "t.csv", ["margin,size", "20%,1", "22.5%,2", "45%,9"])])
    margin = features.prepare(data, inference.infer(data)).features[-1]
    assert (margin.unit, margin.scaled.tolist()) == ("percent", [0.2, 0.225, 0.45])


@pytest.mark.parametrize("formula", ["weight_(kg) / (weight_(kg) + box_g/l)", "Weight (kg)/(box g/l + Weight (kg))"])
def test_names_with_brackets_and_slashes_can_be_used_in_a_ratio(tmp_path, formula):
    data = datasets.from_files([write(tmp_path / "t.csv", ["Weight (kg),Box g/l", "1,3", "2,2", "9,1"])])
    chosen = profile.load(str(write(tmp_path / "p.yaml", [f"ratios: ['{formula}']"])))
    assert features.prepare(data, chosen).features[0].values.tolist() == [0.25, 0.5, 0.9]


def test_a_mark_stays_where_one_giant_pulls_the_plain_mean_the_other_way(tmp_path):
    rows = [f"{size},{share}" for size, share in [(10, 0.1)] * 29 + [(1e9, 0.1)] + [(1e4, 0.9)] * 30]
    data = datasets.from_files([write(tmp_path / "t.csv", ["size,share", *rows])])
    chosen = profile.load(str(write(tmp_path / "p.yaml", ["ratios: [share]", "shown: [size]"])))
    result = exploration.explore(data, chosen)
    (mark,) = (mark for mark in result.summaries[result.assignments()[0]].marks if mark.feature == 1)
    assert mark.deviation < 0
    assert mark.mean == pytest.approx((11**29 * 1e9) ** (1 / 30) - 1)
    assert mark.mean < mark.overall_mean


def test_only_workflows_are_cut_from_a_name():
    names = ["2024-01-01T03:15:00", "chr1:100-200", "s3://bucket", "RNA:ONE:SORT", "RNA:TWO:SORT", "RNA:QC"]
    assert list(distinct_names(names).values()) == [*names[:3], "ONE:SORT", "TWO:SORT", "QC"]


@pytest.mark.parametrize("flag", ["--profile", "--write-profile"])
def test_the_page_never_replaces_the_profile(tmp_path, flag):
    table, both = write(tmp_path / "t.csv", planted_lines()), tmp_path / "mine"
    if flag == "--profile":
        both.write_text("volumes: [moved_bytes]")
    result = CliRunner().invoke(cluster.command, [str(table), flag, str(both), "-o", str(both)])
    assert "or the profile" in str(result.exception)
    assert not both.exists() or both.read_text() == "volumes: [moved_bytes]"
