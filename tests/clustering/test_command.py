"""`datapilot cluster` on tables and on the ledger."""

import csv
import gzip
import io
import math
from collections import Counter, defaultdict

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from benchmarks import ledgers
from datapilot import extras
from datapilot.analysis.clustering import datasets, features, inference, profile
from datapilot.errors import DatapilotError
from datapilot.model.records import Job, Labels, Report
from tests.clustering.support import HEADER, PLANTED, clustered, drops, planted_lines, run, write
from tests.support.tools import CORPUS, PROJECT, needs_corpus


@pytest.fixture
def table(tmp_path):
    return write(tmp_path / "jobs.csv", planted_lines())


def test_planted_groups_are_recovered_with_no_profile(table):
    result = clustered(table)
    assert adjusted_rand_score(PLANTED, result["assignments"]) == 1
    parents = {cluster["parent"] for cluster in result["clusters"]}
    finest = {c["application"]: c["size"] for c in result["clusters"] if c["id"] not in parents}
    assert finest == Counter(PLANTED)
    assert result["clusters"][0].items() >= {"id": 0, "parent": None, "size": 260}.items()


def test_the_slow_job_is_the_only_unusual_one(table):
    (job,) = clustered(table)["unusual"]
    assert job == {"row": 0, "feature": "run_seconds", "value": 15000, "usual": pytest.approx(3000, rel=0.05)}


def test_a_figure_that_is_only_shown_comes_after_those_that_are_clustered(tmp_path):
    rows = ["a,100,0", "a,900,1e9", *["a,100,1e9"] * 18]
    data = write(tmp_path / "t.csv", ["step,work,disk", *rows])
    chosen = write(tmp_path / "p.yaml", ["application: step", "volumes: work", "shown: disk"])
    unusual = clustered(data, "--profile", chosen)["unusual"]
    assert [(job["row"], job["feature"]) for job in unusual] == [(1, "work"), (0, "disk")]


def test_a_slightly_negative_wait_keeps_the_log_scale(tmp_path):
    data = datasets.from_files([write(tmp_path / "t.csv", ["work,wait", "1,-0.3", "2,9", "3,99", "4,999"])])
    chosen = profile.load(str(write(tmp_path / "p.yaml", ["volumes: work", "shown: wait"])))
    assert features.prepare(data, chosen).features[1].scaled == pytest.approx([0, 1, 2, 3])


def test_spans_are_seconds_and_sizes_are_bytes_as_schedulers_write_them(tmp_path):
    lines = [
        "Elapsed|MaxRSS|run_seconds|ExitCode|Start",
        "1-02:03:04|512M|1m 30s|0:15|09:00:00",
        "00:15.5|2G|250ms|1:11|17:30:00",
        "00:01:00|0||0:15|18:00:00",
    ]
    data = datasets.from_files([write(tmp_path / "t.psv", lines)])
    assert [formula.text for formula in inference.infer(data).features["volumes"]] == [
        "elapsed",
        "maxrss",
        "run_seconds",
    ]
    assert data.numbers("elapsed").tolist() == [93784, 15.5, 60]
    assert data.numbers("maxrss").tolist() == [2**29, 2**31, 0]
    assert data.numbers("run_seconds")[:2].tolist() == [90, 0.25]


@pytest.mark.parametrize(
    ("rows", "opens"),
    [
        (["1.586;30,5", "12;7"], 1586),
        (["1.586;5.000.000", "12;7"], 1586),
        (["1,586;30.5", "12;7"], 1586),
        (["1.586;30.5", "12;7"], 1.586),
        (["1.586;30", "12;7"], 1.586),
    ],
)
def test_other_columns_show_what_a_lone_mark_means(tmp_path, rows, opens):
    data = datasets.from_files([write(tmp_path / "t.csv", ["opens;other", *rows])])
    assert data.numbers("opens").tolist() == [opens, 12]


def test_the_result_is_the_same_each_time_and_in_any_spelling(table, tmp_path):
    text = table.read_text()
    (tmp_path / "a.tsv.gz").write_bytes(gzip.compress(text.replace(",", "\t").encode()))
    (tmp_path / "b.csv").write_text("My jobs\n\n" + text.replace(",", ";").replace(".", ","), encoding="utf-8-sig")
    numbered = write(tmp_path / "c.csv", [HEADER, *(f"{n},{line}" for n, line in enumerate(planted_lines()[1:]))])
    halves = (
        write(tmp_path / "d.csv", planted_lines()[:101]),
        write(tmp_path / "e.csv", [HEADER, *planted_lines()[101:]]),
    )
    expected = clustered(table)
    for files in ([table], [tmp_path / "a.tsv.gz"], [tmp_path / "b.csv"], [numbered], halves):
        assert clustered(*files) | {"rows": None} == expected | {"rows": None}


def test_categories_never_feed_the_clustering(tmp_path):
    rows = [f"{10**9 if n % 2 else 1},{100 + n % 3}" for n in range(100)]
    data = write(tmp_path / "t.csv", ["size_class,size_bytes", *rows])
    chosen = write(tmp_path / "p.yaml", ["categories: size_class", "volumes: size_*"])
    assert clustered(data, "--profile", chosen)["assignments"] == [0] * 100


def test_bad_and_small_rows_are_dropped_with_their_reasons(tmp_path):
    bad = ["1,bob,sort,lots,5,0.5,7", "2,bob,sort,9e9,-5,0.5,7", "3,bob,sort,,,,7", "4,bob,sort,9e9,5,0.5,7,8,9"]
    data = write(tmp_path / "t.csv", [*planted_lines(), *bad, "5,bob,align,1e10,,0.9,7"])
    chosen = write(
        tmp_path / "p.yaml", ["io_bytes: moved_bytes", "volumes: [moved_bytes, run_seconds]", "ratios: read_share"]
    )
    result = clustered(data, "--profile", chosen)
    small = [row for row, line in enumerate(planted_lines()[1:]) if int(line.split(",")[3]) < 100 * 2**20]
    assert drops(result) == {
        "moved_bytes is not a number": [260],
        "run_seconds is negative": [261],
        "no feature is known": [262],
        "more cells than the header": [263],
        "less than 100.0 MiB of IO, too little for a pattern": small,
    }
    assert {result["assignments"][row] for row in [*small, 260, 261, 262, 263]} == {None}
    assert result["assignments"][264] == result["assignments"][1]
    assert f"Dropped 1 job: run_seconds is negative ({data}, line 263)" in run(data, "--profile", chosen).stderr


def test_volumes_are_logarithms_and_counters_become_shares(tmp_path):
    data = write(tmp_path / "t.csv", ["Reads,Writes,Size Small,Size Big", "90,9,33,66", "0,0,0,0", "999,0,,999"])
    chosen = write(tmp_path / "p.yaml", ["volumes:", "  - Calls: reads + writes", "ratios: size_* / (reads + writes)"])
    calls, small, big = features.prepare(datasets.from_files([data]), profile.load(str(chosen))).features
    assert (calls.title, calls.scaled.tolist()) == ("Calls", pytest.approx([2, 0, 3]))
    assert small.values.tolist() == pytest.approx([1 / 3, 0, math.nan], nan_ok=True)
    assert big.values.tolist() == pytest.approx([2 / 3, 0, 1])


def test_an_inferred_profile_can_be_written_edited_and_used(table, tmp_path):
    path = tmp_path / "p.yaml"
    inferred = clustered(table, "--write-profile", path)
    written = profile.load(str(path))
    assert [formula.text for formula in written.features["volumes"]] == ["moved_bytes", "run_seconds", "version"]
    assert (written.application.text, written.name.text) == ("application", "job_id")
    assert clustered(table, "--profile", path) == inferred
    path.write_text(path.read_text() + "min_cluster_size: 200\n")
    assert len(clustered(table, "--profile", path)["clusters"]) == 1
    with pytest.raises(DatapilotError, match="may hold your edits"):
        run(table, "--write-profile", path)


def test_row_numbers_and_moments_are_no_features_and_signed_numbers_are(tmp_path):
    rng = np.random.default_rng(0)
    rows = [f"{n},{1.7e9 + n % 7 * 1e7},{rng.normal(n % 2 * 10 - 5, 0.3):.4f}" for n in range(120)]
    result = clustered(write(tmp_path / "t.csv", ["n,start_time,x", *rows]), "--write-profile", tmp_path / "p.yaml")
    assert list(profile.load(str(tmp_path / "p.yaml")).features) == ["numbers"]
    assert adjusted_rand_score([0, 1] * 60, result["assignments"]) == 1


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["volumes:", "- run_secs"], "line 2: the data has no column 'run_secs'; did you mean run_seconds"),
        (["volume: run_seconds"], "line 1: 'volume' is not a key"),
        (["categories: user"], "names nothing to cluster by"),
        (["volumes: run_seconds", "min_cluster_size: 1"], "line 2: min_cluster_size '1' is less than 2"),
        (["volumes: run_seconds", "min_io: 1 GB"], "no io_bytes"),
        (["volumes: [[run_seconds]]"], "takes a single value"),
        (["volumes: user"], "260 jobs: user is not a number"),
        (["volumes: run_seconds", "io_bytes: moved_bytes", "min_io: 9 PB"], "no job is left"),
    ],
)
def test_a_bad_profile_is_explained(table, tmp_path, lines, message):
    with pytest.raises(DatapilotError, match=message):
        run(table, "--profile", write(tmp_path / "p.yaml", lines))


def test_limits_and_missing_extras_are_explained(table, monkeypatch):
    bare = write(table.with_suffix(""), planted_lines())
    with pytest.raises(DatapilotError, match="one of the inputs"):
        run(bare, "-o", bare)
    monkeypatch.setattr(datasets, "MAX_ROWS", 100)
    with pytest.raises(DatapilotError, match="260 jobs are more than the limit of 100"):
        run(table)
    monkeypatch.setitem(extras.MODULES, "cluster", ("no_such_module",))
    with pytest.raises(DatapilotError, match=r"pip install '.\[cluster\]'"):
        run(table)


def test_csv_lists_the_clusters(table):
    rows = list(csv.DictReader(io.StringIO(run(table, "--format", "csv").stdout)))
    assert [int(row["size"]) for row in rows] == [cluster["size"] for cluster in clustered(table)["clusters"]]


def test_the_ledger_is_grouped_by_figures_and_running_jobs_wait(site):
    def report(number, step, status, work, read):
        measures = {"work_seconds": work + number % 3, "read_bytes": read, "written_bytes": 1000}
        return Report(Labels(f"run-{number % 2}"), Job(f"{step}{number}", f"{step} {number}", step, status, measures))

    site.spool([report(n, "big", "completed", 900, 1e9) for n in range(20)])
    site.spool([*(report(n, "small", "completed", 30, 1e3) for n in range(12)), report(0, "late", "pending", 1, 1)])
    result = clustered("--data-dir", site.data_dir)
    by_step = defaultdict(set)
    for place, cluster in zip(result["rows"], result["assignments"], strict=True):
        by_step[place.split()[1]].add(cluster)
    assert by_step == {"big": {1}, "small": {2}, "late": {None}}
    assert list(drops(result)) == ["not finished yet"]
    assert len(clustered("--data-dir", site.data_dir, "--run", "run-1")["rows"]) == 16


def test_a_large_ledger_gives_its_newest_runs(tmp_path, monkeypatch):
    with pytest.raises(DatapilotError, match="no jobs to cluster"):
        run("--data-dir", tmp_path)
    ledgers.fill(tmp_path, 4, 10)
    monkeypatch.setattr(datasets, "MAX_ROWS", 25)
    assert {place.partition(":")[0] for place in clustered("--data-dir", tmp_path)["rows"]} == {"run-2", "run-3"}


@needs_corpus
def test_nine_in_ten_finest_clusters_of_the_tokio_tables_are_mostly_one_application():
    tables = sorted((CORPUS / "darshan" / "tables").glob("*.csv.gz"))
    programs = []
    for path in tables:
        header, *rows = csv.reader(io.StringIO(gzip.decompress(path.read_bytes()).decode()))
        # Counted from the right, as Cori's header has no cell above its row numbers.
        programs += [row[header.index("darshan_app") - len(header)].rpartition("/")[2] for row in rows]
    result = clustered(*tables, "--profile", PROJECT / "examples" / "clustering" / "tokio.yaml")
    parents = {cluster["parent"] for cluster in result["clusters"]}
    members = defaultdict(Counter)
    for program, cluster in zip(programs, result["assignments"], strict=True):
        if cluster not in parents:
            members[cluster][program] += 1
    assert len(members) >= len(set(programs)) == 5
    assert sum(mix.total() for mix in members.values()) > 0.9 * len(programs)
    assert sum(max(mix.values()) >= 0.6 * mix.total() for mix in members.values()) >= 0.9 * len(members)
