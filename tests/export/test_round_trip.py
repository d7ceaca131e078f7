"""What `export` writes, `import` reads back."""

import csv
import io
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from datapilot.analysis.clustering import datasets
from datapilot.analysis.prediction.history import job_examples
from datapilot.model.labels import tidy_name
from datapilot.model.measures import JOB_COLUMNS
from datapilot.model.records import Job, Labels, Run
from datapilot.store.ledger import Ledger
from tests.export.ledgers import T0, TRACE, Desk, measured, write
from tests.support.tools import CORPUS, needs_corpus

FORMATS = ("csv", "tsv", "json")


def without(rows, *prefixes):
    return {run: {k: v for k, v in row.items() if not k.startswith(prefixes)} for run, row in rows.items()}


@pytest.mark.parametrize("kind", FORMATS)
def test_job_table_brings_back_every_job_and_each_runs_outcome(home, empty, kind):
    home("export", "--level=job", "-o", f"jobs.{kind}")
    empty.take(f"jobs.{kind}")
    for name in ("wrapped", "broken", "traced", "resumed"):
        assert empty.jobs(name) == home.jobs(name)
    of_run_table = ("rclone_", "input_", "output_")
    assert without(empty.runs(), *of_run_table) == without(home.runs(), *of_run_table)
    runs = empty.runs()
    assert (runs["broken"]["status"], runs["wrapped"]["wall_seconds"]) == ("failed", 1000.765432)
    assert (runs["traced"]["compared"], runs["resumed"]["compared"]) == (True, False)


@pytest.mark.parametrize("kind", FORMATS)
def test_run_table_brings_back_totals_rclone_and_sizes(home, empty, kind):
    home("export", "-o", f"runs.{kind}")
    empty.take(f"runs.{kind}")
    assert empty.runs() == home.runs()
    wrapped = empty.runs()["wrapped"]
    assert (wrapped["work_seconds"], wrapped["rclone_read_bytes"], wrapped["output_bytes"]) == (151.875, 5600, 0)
    assert wrapped["intermediate_bytes"] is None
    assert empty("export", "--format", kind).stdout.count("wrapped") == 1
    assert json.loads(empty("export", "--level=job", "--format=json").stdout) == []


def test_a_runs_totals_are_not_studied_as_a_job(home, empty):
    home("export", "-o", "runs.csv")
    empty.take("runs.csv")
    with Ledger(empty.folder) as ledger, ledger.reading() as db:
        assert job_examples(db) == []
        assert datasets.from_ledger(db, {}).places == []
    assert "no finished job" in empty.refusal("correlate")


@pytest.mark.parametrize("order", [("runs.csv", "jobs.csv"), ("jobs.csv", "runs.csv")])
def test_both_tables_give_the_whole_run_in_either_order(home, empty, order):
    home("export", "-o", "runs.csv")
    home("export", "--level=job", "-o", "jobs.csv")
    empty.take(*order)
    assert empty.runs() == home.runs()
    assert empty("export").stdout == Path("runs.csv").read_text()
    assert empty("export", "--level=job").stdout == Path("jobs.csv").read_text()
    before = empty.contents()
    empty.take(*order)
    assert empty.contents() == before


@pytest.mark.parametrize("level", ["run", "job"])
def test_an_export_changes_nothing_in_its_own_ledger_even_after_relabelling(home, level):
    home.report(Labels("live"), Run("running", T0), measured(7, "x", "running", ended_at=None), run_id="id-3")
    home.report(Labels("bare"), measured(8, "x"))
    home("runs", "label", "traced", "--compute=aws", "--status=failed")
    home("export", "--level", level, "-o", "old.csv")
    for rename in (False, True):
        for name in home.runs() if rename else ():
            home("runs", "label", name, "--run", f"new-{name}", "--storage=ceph")
        before = home.contents()
        assert set(home.take("old.csv").values()) == {"unchanged"}
        assert home.contents() == before


def test_tables_that_runs_prints_are_read_too(home):
    write("list.csv", home("runs", "list", "--format=csv").stdout)
    write("show.tsv", home("runs", "show", "wrapped", "--format=tsv").stdout)
    write("trace.csv", home("runs", "show", "traced", "--format=csv").stdout)
    before = home.contents()
    home.take("list.csv", "show.tsv", "trace.csv")
    assert home.contents() == before


@pytest.mark.parametrize("level", ["run", "job"])
def test_a_later_export_finishes_a_run_and_an_earlier_one_does_not_undo_it(tmp_path, empty, level):
    site, labels = Desk(tmp_path / "site"), Labels("live")
    site.report(labels, Run("running", T0), measured(1, "x", "running", ended_at=None, sequence=1), run_id="a")
    site("export", "--level", level, "-o", "early.csv")
    site.report(labels, Run("failed", T0, T0 + 500, sequence=1), measured(1, "x"), measured(2, "y"), run_id="a")
    site("export", "--level", level, "-o", "late.csv")
    assert [empty.take(name)["live"] for name in ("early.csv", "late.csv", "early.csv")] == [
        *("new", "updated", "unchanged")
    ]
    run = empty.runs()["live"]
    assert (run["status"], run["wall_seconds"], run["work_seconds"]) == ("failed", 500, 30.375)


def test_the_trace_finds_its_run_after_a_round_trip_and_can_still_grow(home, empty):
    home("export", "--level=job", "--run=traced", "-o", "jobs.csv")
    empty.take("jobs.csv")
    grown = write("trace.txt", TRACE + "4\tab/000009\tQC\tFAILED\t1\t1729173700123\t1000\t500\t1.0\t1\n")
    assert empty.take(grown) == {"traced": "updated"}
    assert (empty.runs()["traced"]["status"], empty.runs()["traced"]["wall_seconds"]) == ("failed", 101)


def test_one_launch_under_two_names_still_counts_once(home, empty):
    home.take("first/trace.txt", "--run=copy")
    home("export", "--level=job", "-o", "jobs.csv")
    empty.take("jobs.csv")
    assert sorted(empty.runs()[name]["compared"] for name in ("traced", "copy")) == [False, True]


def test_a_figure_added_to_an_export_is_taken_and_an_altered_one_is_not(home):
    rows = json.loads(home("export", "--level=job", "--run=traced", "--format=json").stdout)
    write("jobs.json", json.dumps([row | {"input_bytes": 5, "read_bytes": 1} for row in rows]))
    assert home.take("jobs.json") == {"traced": "updated"}
    assert [(j.measures["input_bytes"], j.measures["read_bytes"]) for j in home.jobs("traced")] == [
        *((5, 1000), (5, 2000), (5, 4000))
    ]


def test_filters(home):
    def names(*filters, key="run"):
        return [row[key] for row in csv.DictReader(io.StringIO(home("export", *filters).stdout))]

    assert names("--storage=nfs") == ["traced", "resumed"]
    assert names("--status=failed") == ["broken"]
    assert names("--since=2025-01-01", "--until=2025-10-10") == ["wrapped"]
    assert names("--level=job", "--run=traced", "--step=SO*", key="job") == ["SORT (s1)"]
    assert names("--compute=none") == []
    assert "no run is called 'nope'" in home.refusal("export", "--run=nope")
    assert "--step needs --level job" in home.refusal("export", "--step=x")
    assert "cannot write" in home.refusal("export", "-o", "no/folder.csv")


def test_part_of_a_run_does_not_pass_for_the_whole(home, empty):
    home("export", "--level=job", "--step=SORT", "-o", "part.csv")
    assert "holds 1 of the 3 jobs of the run 'traced'" in empty.refusal("import", "part.csv")
    assert not empty.runs()
    assert set(home.take("part.csv").values()) == {"unchanged"}


def test_runs_of_one_name_never_merge(home, empty):
    empty.report(Labels("traced"), measured(1, "other"))
    for level in ("run", "job"):
        home("export", "--level", level, "-o", "all.csv")
        assert "has another run called 'traced'" in empty.refusal("import", "all.csv")
        assert "cannot share one name" in empty.refusal("import", "all.csv", "--run=x")
    assert list(empty.runs()) == ["traced"]


def test_import_through_the_exporter(home, site):
    home("runs", "label", "traced", "--storage=ceph")
    home("export", "-o", site.folder / "runs.csv")
    home("export", "--level=job", "-o", site.folder / "jobs.csv")
    with site.serving() as exporter:
        site("import", "runs.csv", "--server", exporter.url)
        totals = exporter.scrape().values("datapilot_job_work_seconds", run="wrapped")
        site("import", "jobs.csv", "--server", exporter.url)
    site("import", Path("first/trace.txt").absolute(), "--run=traced", "--storage=nfs")
    assert sum(totals) == 151.875
    assert site.runs() == home.runs()


AWKWARD = (
    *("=1+1", "+1", "-x", "@SUM(A1)", "'quoted", "007", "1e5", "1,5", "50%", "1/2", "2024-01-02", "12:30", "TRUE"),
    *("MAR1", "1-Sep", "#N/A", "NA", "none", "(1)", "$5", 'a "b", c', "é 日本", "total"),
)


def test_text_that_a_spreadsheet_would_compute_is_marked_and_comes_back(tmp_path, empty):
    site = Desk(tmp_path / "site")
    for number, text in enumerate(AWKWARD):
        site.report(Labels(text, text), Job(str(number), text, text, "completed", {"work_seconds": 1.234}, node=text))
    site("export", "--level=job", "-o", "out.csv")
    shown = [row["step"] for row in csv.DictReader(Path("out.csv").read_text(encoding="utf-8-sig").splitlines())]
    assert all(cell in (text, f"'{text}") for cell, text in zip(shown, AWKWARD, strict=True)), shown
    assert not [cell for cell in shown if cell[0] in "=+-@" or cell[0].isdigit()]
    empty.take("out.csv")
    assert [empty.jobs(text) for text in AWKWARD] == [site.jobs(text) for text in AWKWARD]


_texts = (st.text(max_size=8) | st.sampled_from(AWKWARD)).map(tidy_name).filter(bool)
_figures = st.floats(0, 2**53) | st.integers(0, 10**6).map(lambda n: n / 1000)
_jobs = st.builds(
    # Given the class itself, Hypothesis would invent every field that has a default.
    lambda *fields, **named: Job(*fields, **named),  # noqa: PLW0108
    _texts,
    _texts,
    _texts,
    st.sampled_from(("completed", "cached", "failed", "aborted")),
    st.dictionaries(st.sampled_from(JOB_COLUMNS), _figures, max_size=6),
    attempt=st.none() | st.integers(1, 3),
    node=st.none() | _texts,
    started_at=st.none() | st.floats(1e9, 2e9),
    quality=st.integers(2, 4),
    details=st.none() | st.dictionaries(st.text(max_size=4), st.text(max_size=6), min_size=1, max_size=2),
)


@settings(max_examples=16, phases=[Phase.generate])
@given(st.lists(_jobs, min_size=1, max_size=4, unique_by=lambda job: job.id), st.sampled_from((*FORMATS, "rocrate")))
def test_any_jobs_come_back(jobs, kind):
    with tempfile.TemporaryDirectory() as name:
        first, second, file = Desk(Path(name, "a")), Desk(Path(name, "b")), Path(name, "out")
        first.report(Labels("r"), *jobs)
        first("export", "--run=r", "--format", kind, "-o", file, *([] if kind == "rocrate" else ["--level=job"]))
        second.take(file)
        assert second.jobs("r") == first.jobs("r")
        assert second.summaries()["r"].totals == pytest.approx(first.summaries()["r"].totals)
        assert first.take(file) == {"r": "unchanged"}


@needs_corpus
def test_runs_of_public_files_come_back(tmp_path, empty):
    site, folders = Desk(tmp_path / "site"), [CORPUS / name for name in ("cwl-metrics", "slurm")]
    site.take(*folders)
    site("export", "-o", "runs.csv")
    site("export", "--level=job", "-o", "jobs.csv")
    empty.take("jobs.csv", "runs.csv")
    assert empty.runs() == site.runs()
    empty.take(folders[0])
    assert empty.runs() == site.runs()
