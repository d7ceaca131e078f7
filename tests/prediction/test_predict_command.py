"""`datapilot predict`, after `datapilot import`."""

import csv
import io
import re

import pytest

from datapilot import extras
from datapilot.analysis.prediction import history
from datapilot.analysis.prediction.request_files import nextflow_config
from datapilot.analysis.prediction.requests import Request, Reserved, Sizing
from tests.prediction.examples import GIB, MB, csv_of, job_table, rows_of, run_table


@pytest.fixture
def study(bench):
    bench.load(csv_of(job_table() + job_table("q") + job_table("q", "there", slowness=2)), name="history.csv")
    return bench


def predict(bench, table, *flags, status=0):
    return bench("predict", "--jobs", bench.write("jobs.csv", table), *flags, status=status)


def test_each_row_gets_its_estimate_in_order_for_where_it_will_run(study):
    table = "note,step,compute,input_bytes\nx,INDEX,here,1e8\n=1+1,ALIGN,there,1e8\n,NEW,here,\ny,ALIGN,,900000000\n"
    result = predict(study, table, "--pipeline", "p", "--compute", "here", "--format", "csv")
    index, there, new, large = rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert list(index)[:7] == ["note", "step", "compute", "input_bytes", "predicted_work_seconds", "low", "high"]
    assert [row["note"] for row in rows] == ["x", "'=1+1", "", "y"]
    for row, seconds in ((index, 100), (there, 460), (large, 1830)):
        assert float(row["predicted_work_seconds"]) == pytest.approx(seconds, rel=0.04)
        assert float(row["low"]) < seconds < float(row["high"])
    assert float(there["predicted_peak_resident_memory_bytes"]) == pytest.approx(GIB + 400 * MB, rel=0.02)
    assert (index["warning"], new["predicted_work_seconds"], new["low"]) == ("", "", "")
    for row, warning in ((there, "never ran on there"), (new, "no estimate"), (large, "extrapolates")):
        assert row["warning"].startswith(warning)
        assert warning in result.stderr


def test_the_error_is_reported_beside_a_baseline_and_for_new_places_apart(study):
    said = predict(study, "pipeline,compute,step,input_bytes\np,here,ALIGN,1e8\np,there,ALIGN,1e8\n").stderr
    error, baseline = re.search(r"Work: median error (.*)% on 6 jobs of held-out runs, against (.*?)%", said).groups()
    assert float(error) < 3 < 20 < float(baseline)
    # Only q has run there, so holding it out leaves nothing to check by.
    assert "Warning: too little history to measure the error of Work in a new place" in said


def test_outcomes_in_the_table_are_not_used(study):
    table = "pipeline,step,input_bytes,work_seconds,read_bytes\np,ALIGN,1e8,,\np,ALIGN,1e8,99999,5\n"
    without, with_outcome = rows_of(predict(study, table, "--format", "json"))
    assert without["predicted_work_seconds"] == with_outcome["predicted_work_seconds"]
    assert with_outcome["work_seconds"] == 99999


def test_a_size_under_another_name_is_not_passed_over_in_silence(study):
    result = predict(study, "pipeline,step,size,offset\np,ALIGN,9 GB,-5\n", "--format", "csv")
    assert "no input_bytes for 1 job" in result.stderr
    assert result.stdout.splitlines()[1].startswith("p,ALIGN,9 GB,-5,")


def test_the_exported_json_is_a_job_table(study):
    study("export", "--level", "job", "--pipeline", "p", "-o", exported := study.folder / "jobs.json")
    result = study("predict", "--jobs", exported, "--format", "json")
    assert len(rows := rows_of(result)) == len(job_table())
    assert [row["predicted_work_seconds"] for row in rows] == pytest.approx(
        [row["work_seconds"] for row in rows], rel=0.1
    )
    assert "no input_bytes" not in result.stderr


def test_failed_jobs_teach_nothing(bench):
    bench.load("step,status,work_seconds\n" + "A,failed,1\n" * 9 + "A,completed,50\n" * 3, name="history.csv")
    (row,) = rows_of(predict(bench, "step\nA\n", "--format", "json"))
    assert row["predicted_work_seconds"] == pytest.approx(50, rel=0.001)


def test_of_a_large_ledger_the_latest_jobs_are_read_and_a_busy_pipeline_hides_no_other(bench, monkeypatch):
    monkeypatch.setattr(history, "MAX_JOBS", 3)
    for run, pipeline, work in (("old", "p", 500), ("new", "p", 50), ("busy", "q", 7)):
        bench.load("run,pipeline,step,work_seconds\n" + f"{run},{pipeline},A,{work}\n" * 4, name=f"{run}.csv")
    (row,) = rows_of(predict(bench, "pipeline,step\np,A\n", "--format", "json"))
    assert row["predicted_work_seconds"] == pytest.approx(50, rel=0.001)


def test_a_spreadsheets_table_reads_like_a_clean_one(study):
    clean = predict(study, "pipeline,step,input_bytes\np,ALIGN,104857600\n", "--format", "json")
    saved = predict(
        study, "\ufeffPlan;;\r\n\r\nPipeline;Step;Input bytes\r\np;ALIGN;100 MB\r\n;;\r\n", "--format", "json"
    )
    assert rows_of(saved) == rows_of(clean)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("job,cpus\na,1\n", "has no step column"),
        ("step,input_bytes\nA,1\nA,big\n", "line 3: input_bytes 'big' is not a number"),
        ("step,cpus\nA,1\n,2\n", "line 3: step is blank"),
        ("step,cpus\n", "has a header but no rows"),
        ("step\nA\n", "has 0 finished jobs of A"),
    ],
)
def test_a_table_that_cannot_be_answered_prints_nothing(bench, table, message):
    result = predict(bench, table, status=1)
    assert message in str(result.exception)
    assert not result.stdout


def run_rows(bench, *flags):
    return {(row["compute"], row["measure"]): row for row in rows_of(bench("predict", *flags, "--format", "json"))}


def test_a_run_is_predicted_for_a_new_sample_count_and_a_new_provider(bench):
    runs = run_table("p", "a", (990, 1010), 4) + run_table("p", "a", (1790, 1810), 8)
    for pipeline, walls in (("q", (495, 500, 505)), ("r", (990, 1000, 1010))):
        runs += run_table(pipeline, "a", walls) + run_table(pipeline, "b", [3 * wall for wall in walls])
    bench.load(csv_of(runs), name="runs.csv")
    here = run_rows(bench, "--pipeline", "p", "--samples", 16, "--compute", "a")
    assert here["a", "wall_seconds"]["predicted"] == pytest.approx(3400, rel=0.05)
    assert here["a", "wall_seconds"]["warning"] == "extrapolates: the history has samples of 4 to 8 only"
    assert here["a", "peak_resident_memory_bytes"]["predicted"] == pytest.approx(GIB, rel=0.01)

    wall = run_rows(bench, "--pipeline", "p", "--samples", 8, "--compute", "b")["b", "wall_seconds"]
    assert wall["predicted"] == pytest.approx(5400, rel=0.03)
    assert wall["low"] < 5400 < wall["high"]
    assert wall["held_out_error"] < 0.02
    assert wall["baseline_error"] == pytest.approx(2 / 3, abs=0.01)
    assert {compute for compute, _ in run_rows(bench, "--pipeline", "q")} == {"a", "b"}


def test_a_run_needs_three_successful_ones(bench):
    assert "no successful runs" in str(bench("predict", status=1).exception)
    runs = [
        row | {"status": status}
        for row, status in zip(run_table("p", "a", (5, 6, 7)), ("ok", "ok", "failed"), strict=True)
    ]
    bench.load(csv_of(runs), name="runs.csv")
    assert "has 2 finished runs of p" in str(bench("predict", status=1).exception)
    assert "x has no successful run; the ledger has p" in str(bench("predict", "--pipeline", "x", status=1).exception)


def test_requests_cover_the_largest_job_and_state_the_saving(study):
    """The largest run: ALIGN takes 630 s and 2,168 MiB, INDEX 100 s and 512 MiB. Both ask for 8 CPUs and 32 GiB."""
    printed = study("predict", "--pipeline", "p", "--requests", "sbatch").stdout
    assert "# ALIGN\n#SBATCH --cpus-per-task=2 --mem=2816M --time=00:30:00\n" in printed
    assert "# INDEX\n#SBATCH --cpus-per-task=2 --mem=768M --time=00:10:00\n" in printed
    # 32 GiB for 730 s, against 2.75 GiB for 630 s and 0.75 GiB for 100 s.
    assert re.search(r"Memory: saves (5.9|6.0) GiB-hours \(92%\), from 6.5 to 0.5", printed)
    assert "CPUs: saves 1.2 core-hours (75%), from 1.6 to 0.4" in printed
    config = study("predict", "--pipeline", "p", "--requests", "nextflow").stdout
    assert "withName: 'ALIGN' {\n        cpus = 2\n        memory = { 2816.MB * task.attempt }\n" in config


def test_requests_for_a_job_table_follow_its_inputs(study):
    printed = predict(study, "pipeline,step,input_bytes\np,ALIGN,3e9\np,NEW,1\n", "--requests", "sbatch").stdout
    assert int(re.search(r"--mem=(\d+)M", printed)[1]) * 2**20 > GIB + 12e9
    assert "too little history: 1 step" in printed


def test_a_tiny_input_asks_for_no_more_memory_than_the_large_ones_needed(study):
    printed = predict(study, "pipeline,step,input_bytes\np,ALIGN,100\n", "--requests", "sbatch").stdout
    # The greatest past peak is 2,168 MiB, and 1.2 times that rounds up to 2,816.
    assert 1024 < int(re.search(r"--mem=(\d+)M", printed)[1]) <= 2816


def test_what_is_unknown_is_not_requested(bench):
    bench.load("step,work_seconds\nA,50\nA,51\nA,52\n", name="history.csv")
    printed = bench("predict", "--requests", "sbatch").stdout
    assert printed.endswith("#SBATCH --time=00:10:00\n")
    assert "Memory: the present requests are not known" in printed


def test_a_steps_name_stays_text_in_a_nextflow_selector():
    config = nextflow_config(Sizing([Request("!a.b' {", 600, None, None)], Reserved(), Reserved(), []))
    assert r"withName: '\\!a\\.b\\\' \\{' {" in config


@pytest.mark.parametrize("command", ["predict", "correlate"])
def test_a_missing_extra_is_named(bench, monkeypatch, command):
    monkeypatch.setitem(extras.MODULES, "analysis", ("not_installed",))
    assert "pip install '.[analysis]'" in str(bench(command, status=1).exception)
