"""Job tables that people type."""

import pytest

from datapilot.readers import reader_for
from datapilot.readers.table import exported as exported_table
from datapilot.tables.source import Source
from tests.export.ledgers import TRACE, Desk, write


def test_only_step_is_needed(empty):
    assert empty.take(write("mine.csv", "step\nalign\nalign\nNA\n")) == {"mine": "new"}
    assert sorted((job.step, job.status, job.measures) for job in empty.jobs("mine")) == [
        *(("NA", "completed", {}), ("align", "completed", {}), ("align", "completed", {}))
    ]


@pytest.mark.parametrize(
    "text",
    [
        "step,work_seconds,read_bytes\na,1.5,2048\nb,90,\n",
        "\ufeffMy jobs\n\nStep;Work seconds;Read bytes;Remark\r\na;1,5;2.048;x\r\n;;\r\nb;90;NA\r\nTotal;91,5;2048\r\n",
        "STEP\twork-seconds\tread_bytes\na\t1500ms\t2 KB\nb\t0:01:30\t-\n",
        '[{"step": "a", "work_seconds": 1.5, "read_bytes": "2048"},\n {"work_seconds": "1m 30s", "step": "b"}]',
    ],
)
def test_usual_spellings(empty, text):
    empty.take(write("t.txt", text))
    assert {job.step: job.measures for job in empty.jobs("t")} == {
        "a": {"work_seconds": 1.5, "read_bytes": 2048},
        "b": {"work_seconds": 90},
    }


def test_other_rows_settle_what_a_comma_means(empty):
    empty.take(write("t.csv", "step;work_seconds\na;1,234\nb;0,5\n"))
    assert empty.runs()["t"]["work_seconds"] == pytest.approx(1.734)


def test_times_statuses_and_attempts(empty):
    rows = ("a,x,1,137,,1729173600,2024-10-17 16:00:10", "a,x,2,0,OK,1729173620000,2024-10-17T14:01:00Z")
    table = "\n".join(("step,job,attempt,exit_code,status,started_at,ended_at", *rows))
    empty.take(write("t.csv", table), "--timezone=+02:00")
    run = empty.runs()["t"]
    assert [run[key] for key in ("status", "failed_jobs", "retried_jobs", "wall_seconds")] == ["succeeded", 1, 1, 60]


def test_runs_with_like_figures_stay_two_runs_in_the_means(empty):
    empty.take(write("named.csv", "run,step,work_seconds\na,x,1\nb,x,1\n"))
    write("labelled.csv", "storage,step,work_seconds\nnfs,y,2\ns3,y,2\n")
    assert list(empty.take("labelled.csv").values()) == ["new", "new"]
    assert list(empty.take("labelled.csv").values()) == ["unchanged", "unchanged"]
    assert [run["compared"] for run in empty.runs().values()] == [True] * 4


@pytest.mark.parametrize("files", [["a,nfs\nb,s3"], ["a,nfs", "b,s3"], ["a,nfs", "b,nfs"]])
def test_typed_totals_that_begin_together_and_read_alike_stay_two_runs(empty, files):
    for number, rows in enumerate(files):
        lines = [f"{row},2025-01-01T09:00:00Z,2048,{100 + ord(row[0])}" for row in rows.split("\n")]
        empty.take(write(f"{number}.csv", "\n".join(["run,storage,started_at,read_bytes,wall_seconds", *lines])))
    assert {name: run["compared"] for name, run in empty.runs().items()} == {"a": True, "b": True}


def test_a_corrected_table_replaces_its_jobs_and_another_table_does_not(empty):
    empty.take(write("t.csv", "run,storage,step,work_seconds\nr,nfs,a,1\nr,nfs,b,20\nr,nfs,typo,300\n"))
    write("t.csv", "run,storage,step,work_seconds\nr,s3,a,1\nr,s3,b,40\nr,s3,c,300\n")
    assert "replaced or removed: 2" in empty("import", "t.csv").said
    assert (empty.runs()["r"]["work_seconds"], empty.runs()["r"]["storage"]) == (341, "s3")
    assert "another run called 'r'" in empty.refusal("import", write("u.csv", "run,step,work_seconds\nr,a,1\nr,b,7\n"))
    assert "another run called 'r'" in empty.refusal("import", write("t.csv", "run,step,work_seconds\nr,a,2\nr,b,7\n"))
    assert empty.runs()["r"]["work_seconds"] == 341


@pytest.mark.parametrize("second", ["s3.csv", "nfs.csv"], ids=["another file", "the file used again"])
@pytest.mark.parametrize("names", [([], []), (["--run=a"], ["--run=b"])], ids=["unnamed", "named"])
def test_tables_of_two_providers_that_share_rows_stay_two_runs(empty, second, names):
    empty.take(write("nfs.csv", "step,work_seconds\na,600\n"), "--storage=nfs", *names[0])
    empty.take(write(second, "step,work_seconds\na,600\nb,90\n"), "--storage=s3", *names[1])
    found = {(run["storage"], run["work_seconds"], run["compared"]) for run in empty.runs().values()}
    assert found == {("nfs", 600, True), ("s3", 690, True)}


def test_another_providers_run_of_the_same_name_is_refused(empty):
    empty.take(write("nfs.csv", "run,storage,work_seconds\nrep1,nfs,6000\n"))
    other = write("s3.csv", "run,storage,work_seconds\nrep1,s3,6010\n")
    assert "another run called 'rep1'" in empty.refusal("import", other)
    assert empty.runs()["rep1"]["storage"] == "nfs"


@pytest.mark.parametrize("ledger", ["the same", "a new one"])
@pytest.mark.parametrize("levels", [("run", "job"), ("job", "run")])
def test_repeats_with_equal_figures_stay_in_the_means_through_an_export(empty, ledger, levels):
    empty.take(write("t.csv", "run,storage,step,work_seconds\na,nfs,x,60\nb,nfs,x,60\nc,s3,x,60\n"))
    for level in levels:
        empty("export", "--level", level, "-o", f"{level}.csv")
    for name in "abc" if ledger == "a new one" else "":
        empty("runs", "delete", name)
    for level in levels:
        empty.take(f"{level}.csv")
    assert {name: (run["compared"], run["jobs"]) for name, run in empty.runs().items()} == dict.fromkeys(
        "abc", (True, 1)
    )


def test_a_moved_table_is_the_same_run(empty):
    text = "step,work_seconds\na,1\n"
    empty.take(write("t.csv", text))
    assert empty.take(write("elsewhere/u.csv", text)) == {"t": "unchanged"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step,work_seconds\na,1\nb,soon\n", "line 3: work_seconds 'soon' is not a number"),
        ("step;work_seconds\na;1,234\n", "line 2: work_seconds '1,234' is ambiguous"),
        ("step,read_bytes\na,-5\n", "line 2: read_bytes '-5' is negative"),
        ("step,work_seconds\na,1\n,2\n", "line 3: step is blank"),
        ("job,work_seconds\na,1\n", "has no step column"),
        ("storage,work_seconds\nnfs,1\n", "has work_seconds, but no run column"),
        ("Times\n\nName;Wall seconds\na;1\n", "has wall_seconds, but no run column"),
        ('[{"storage": "nfs", "work_seconds": 1}]', "has work_seconds, but no run column"),
        ("run,work_seconds,who,why\na,1,b,c\n", "too many columns that a run table lacks: who, why"),
        ("step,status\na,great\n", "line 2: status 'great' is not one of"),
        ("step,cpus,cpus\na,1,2\n", "line 1: the column cpus appears twice"),
        ("run,step\nr,a\n,b\n", "line 3: some rows name their run and others do not"),
        ("run,storage,step\nr,nfs,a\nr,s3,b\n", "line 3: the run 'r' has the storage 's3' here, and 'nfs' above"),
        ("step,samples\na,many\n", "line 2: samples 'many' is no label"),
        ("step,started_at\na,01/02/2024 10:00:00\n", "line 2: started_at '01/02/2024 10:00:00' could have the day"),
        ("step,details\na,[1]\n", "line 2: details '[1]' is not a JSON object"),
        ("step,timeline\na,[[1]]\n", "the job 'a': the job record: timeline must have points of 6 numbers"),
        ('step,origin\na,"{""quality"": 9}"\n', "quality must be a whole number"),
        ('step,run_origin\na,"{""launch"": 1}"\n', "launch must be text"),
        ('step,run_origin\na,"{""edit_times"": {""run"": ""now""}}"\n', "edit_times must be a number"),
        ("run,wall_seconds\nr,5\n", "line 2: wall_seconds needs started_at or ended_at beside it"),
        ("run,wall_seconds\nr,-5\n", "line 2: wall_seconds '-5' is negative"),
        ("run,work_seconds\nr,1\nr,2\n", "line 3: the run 'r' has a row above"),
        ('[{"step": "a"},\n{"step": "b", "cpus": "x"}]', "line 2: cpus 'x' is not a number"),
        ('[{"step": "a"},\n{"step": "b"}', "line 2: is not a valid JSON list"),
        ('[{"step": "a", "cpus": Infinity}]', "line 1: cpus 'Infinity' is not a number"),
        ('[{"step": "a", "details": ' + "[" * 100_000, "Nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_tables_are_refused_whole(empty, text, message):
    assert message in empty.refusal("import", write("t.txt", text))
    assert not empty.runs()


@pytest.mark.parametrize(
    "text",
    [
        TRACE,
        "path,run,pipeline,storage\ntrace.txt,a,p,s\n",
        "step,status,owner,remark\nwash,done,me,-\n",
        "run,pipeline,compute,storage,samples,status,jobs,change,files\na,b,c,d,1,succeeded,1,new,1\n",
        '[{"name": "x", "inner": {"step": 1, "cpus": 2}}]',
    ],
)
def test_other_tables_are_not_taken_for_ours(tmp_path, text):
    reader = reader_for(Source(tmp_path / write("t.txt", text)))
    assert reader is None or reader.format != exported_table.FORMAT


def test_a_run_that_has_only_a_wall_time_still_counts_after_an_export(empty, tmp_path):
    empty.take(write("t.csv", "run,started_at,wall_seconds\na,2025-03-01T10:00:00Z,5m\n"))
    empty("export", "-o", "out.csv")
    (other := Desk(tmp_path / "other")).take("out.csv")
    assert (other.runs()["a"]["wall_seconds"], other.runs()["a"]["compared"]) == (300, True)
