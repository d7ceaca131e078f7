"""Reading sacct's text and JSON."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from datapilot.errors import InputError
from datapilot.model.slurm import labels_in
from datapilot.readers import read
from datapilot.tables.source import ReadOptions, Source
from tests.slurm.listings import FIELDS, T, job_rows, listing, stored
from tests.support.slurm import SACCT_FIELDS
from tests.support.tools import CORPUS, PROJECT, needs_corpus

STEPS = """\
JobID|JobName|State|ExitCode|Submit|Start|End|Elapsed|TotalCPU|NTasks|AllocCPUS|ReqMem|MaxRSS|MaxDiskRead|MaxDiskWrite
41|sort|COMPLETED|0:0|2025-03-01T10:00:00|2025-03-01T10:05:00|2025-03-02T12:05:03|1-02:00:03|02:00:01||4|500Mc|||
41.batch|batch|COMPLETED|0:0|2025-03-01T10:05:00|2025-03-01T10:05:00|2025-03-02T12:05:03|1-02:00:03|00:01.000|1|4||3000K|1M|0
41.0|sort|COMPLETED|0:0|2025-03-01T10:05:00|2025-03-01T10:05:00|2025-03-02T12:05:00|1-02:00:00|02:00:00|1|4||1.50G|2.50M|1G
41.1|brief|COMPLETED|0:0|2025-03-02T12:05:00|2025-03-02T12:05:00|2025-03-02T12:05:00|00:00:00|00:00:00|1|4||||
"""
COLUMNS = """\
JobID           JobName    Elapsed      State ExitCode
------------ ---------- ---------- ---------- --------
7            my long n+   00:01:00 OUT_OF_ME+    0:125
7.batch           batch   00:01:00 OUT_OF_ME+    0:125
8_1                       00:00:05 CANCELLED+      0:0
"""


def test_steps_add_up_to_their_job(bench):
    (job,) = bench.read(STEPS).jobs
    assert (job.name, job.step, job.submitted_at) == ("sort (41)", "sort", 1740823200)
    assert job.measures == {
        "work_seconds": 93603,
        "execution_seconds": 93603,
        "pending_seconds": 300,
        "full_seconds": 93903,
        "cpu_seconds": 7201,
        "read_bytes": 3.5 * 2**20,
        "written_bytes": 2**30,
        "peak_resident_memory_bytes": 1.5 * 2**30,
        "cpus": 4,
        "memory_bytes": 2000 * 2**20,
    }


def test_the_largest_task_does_not_silently_stand_for_a_step_of_several(bench):
    assert not any("largest task" in note for note in bench.read(STEPS).notes)
    assert any("largest task" in note for note in bench.read(STEPS.replace("02:00:00|1|", "02:00:00|8|")).notes)


def test_a_listing_without_steps_has_no_cpu_time_rather_than_none_used(bench):
    launch = bench.read(listing(job_rows(1, TotalCPU="00:00:00")[:1]))
    assert "cpu_seconds" not in launch.jobs[0].measures
    assert "without -X" in launch.shortfalls[0]


@pytest.mark.parametrize(
    ("state", "code", "status", "exit_code"),
    [
        ("FAILED", "3:0", "failed", 3),
        ("FAILED", "0:9", "failed", 137),
        ("TIMEOUT", "0:0", "failed", None),
        ("OUT_OF_MEMORY", "0:125", "failed", None),
        ("NODE_FAIL", "1:0", "failed", 1),
        ("CANCELLED by 1000", "0:0", "aborted", None),
        ("RUNNING", "0:0", "running", None),
    ],
)
def test_states(bench, state, code, status, exit_code):
    (job,) = bench.read(listing(job_rows(1, state=state, ExitCode=code))).jobs
    assert (job.status, job.exit_code, job.details["slurm"]["state"]) == (status, exit_code, state.split()[0])


def test_a_requeue_is_a_retry_and_both_attempts_count(bench):
    bench.load(listing(job_rows(4, state="REQUEUED"), job_rows(4, submit=T + 70)))
    run = bench.only_run()
    assert (run["status"], run["retried_jobs"], run["work_seconds"]) == ("succeeded", 1, 120)


def test_a_later_job_of_the_same_name_is_no_retry(bench):
    bench.load(listing(job_rows(4, state="FAILED"), job_rows(5, submit=T + 100)), "--run", "one")
    assert bench.only_run()["status"] == "failed"


def test_waiting_tasks_of_an_array_become_those_that_ran(bench):
    waiting = job_rows("8_[1-3%2]", state="PENDING", JobIDRaw=8, Start="Unknown", NodeList="None assigned")[:1]
    bench.load(listing(waiting))
    assert (bench.only_run()["pending_jobs"], bench.only_run()["work_seconds"]) == (3, None)
    bench.load(listing(*(job_rows(f"8_{task}", JobIDRaw=11 - task) for task in (1, 2, 3))))
    run = bench.only_run()
    assert (run["run"], run["status"], run["jobs"], run["read_bytes"]) == ("slurm-8", "succeeded", 3, 15000)


def test_a_job_cancelled_in_the_queue_only_waited(bench):
    (job,) = bench.read(listing(job_rows(9, state="CANCELLED", work=0, NodeList="None assigned")[:1])).jobs
    assert (job.started_at, job.node, job.measures["pending_seconds"]) == (None, None, 10)
    assert "work_seconds" not in job.measures


def test_unrelated_jobs_do_not_pass_for_one_run(bench):
    named = [job_rows(number, Comment="run=trial storage='a disk'") for number in (3, 4)]
    result = bench.load(listing(job_rows(1), job_rows(2, "plot"), *named), "--compute", "hpc")
    assert "became a run each" in result.stderr
    assert {name: (r["pipeline"], r["compute"], r["storage"], r["jobs"]) for name, r in bench.runs().items()} == {
        "slurm-1": ("align", "hpc", "unknown", 1),
        "slurm-2": ("plot", "hpc", "unknown", 1),
        "trial": ("unknown", "hpc", "a disk", 2),
    }


def test_run_makes_one_run_of_the_listing_and_says_so(bench):
    both = listing(job_rows(1), job_rows(2))
    bench.load(both)
    assert "Check that they belong together" in bench.load(both, "--run", "all").stderr
    assert "unchanged" in bench.load(both).stdout
    assert "1 sacct listing" in bench.load(both, "--run", "all").stdout
    assert (bench.only_run()["run"], bench.only_run()["jobs"]) == ("all", 2)


def test_importing_again_corrects_labels_but_does_not_undo_relabelling(bench):
    one = listing(job_rows(1))
    bench.load(one, "--run", "r", "--storage", "nsf")
    assert "changed from nsf to nfs" in bench.load(one, "--run", "r", "--storage", "nfs").stderr
    bench("runs", "label", "r", "--storage", "ceph")
    bench.load(one, "--run", "r", "--storage", "nfs")
    assert bench.only_run()["storage"] == "ceph"
    bench("runs", "delete", "r")
    assert "new" in bench.load(one).stdout


@pytest.mark.parametrize("other", [{"Cluster": "beta"}, {"submit": T + 86_407}])
def test_the_same_id_on_another_cluster_or_a_new_one_is_another_run(bench, other):
    bench.load(listing(job_rows(1)))
    bench.load(listing(job_rows(1, **other)))
    assert [run["jobs"] for run in bench.runs().values()] == [1, 1]


def test_output_in_columns(bench):
    bench.load(COLUMNS)
    (greedy,), (cancelled,) = stored(bench.folder).values()
    assert (greedy.details["slurm"]["state"], greedy.measures["work_seconds"]) == ("OUT_OF_MEMORY", 60)
    assert (cancelled.name, cancelled.status) == ("unknown (8_1)", "aborted")


@pytest.mark.parametrize("field", ["JobName", "Comment", "WorkDir"])
def test_text_may_hold_the_delimiter(bench, field):
    (job,) = bench.read(listing(job_rows(1, **{field: "a|b|c"}))).jobs
    assert (job.step, job.measures["read_bytes"]) == ("a|b|c" if field == "JobName" else "align", 5000)


def test_a_trailing_delimiter_tabs_and_joined_listings_read_alike(bench):
    plain = listing(job_rows(1))
    for text in (plain.replace("\n", "|\n"), listing(job_rows(1), separator="\t"), plain + plain):
        assert bench.read(text).jobs == bench.read(plain).jobs


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (listing(job_rows(1), fields=[f for f in FIELDS if f != "State"]), "line 1: lacks State"),
        (listing(job_rows(1, state="DOZING")), "line 2: state 'DOZING' is not a state"),
        (listing(job_rows(1, TotalCPU="soon")), "line 2: totalcpu 'soon'"),
        (listing(job_rows(1)[1:]), "line 2: has the step 1.batch with no row of its job"),
        (listing(job_rows(1))[:-40], "line 3: has 15 fields"),
        (listing(job_rows("1_[0-99999999]")[:1]), "line 2: has more than the limit"),
        (listing(job_rows("1_[1,3,...]")[:1]), "SLURM_BITSTR_LEN"),
        (STEPS.replace("41.0|sort", "41|python"), "a spreadsheet turns the step"),
        (STEPS.replace("41.0|", "41|"), "a spreadsheet turns the step"),
        (COLUMNS.replace("8_1         ", "12345678_10+"), "line 5: jobid '12345678_10+' is cut short"),
        ('{"jobs": [{"derived_exit_code": 0, "job_id": 1}]}', "entry 1 of jobs: state.current"),
        ('{"jobs": [{"derived_exit_code": 0,\n', "line 2: is not valid JSON"),
    ],
    ids=lambda value: value[-25:],
)
def test_bad_input_is_refused_with_line_and_cause(bench, text, message):
    assert message in bench.load(text, status=1).stderr
    assert not bench.runs()


def wrapped(number):
    return {"set": True, "infinite": False, "number": number}


def test_json_of_newer_versions(bench):
    step = {
        "step": {"id": "31.batch", "name": "batch"},
        "time": {"total": {"seconds": 12, "microseconds": 250000}},
        "exit_code": {"status": ["SIGNALED"], "signal": {"id": wrapped(9)}},
        "tres": {"requested": {"total": [{"type": "fs", "name": "disk", "count": 4096}]}},
    }
    job = {
        "job_id": 31,
        "name": "big",
        "nodes": "n2",
        "derived_exit_code": {},
        "steps": [step],
        "array": {"job_id": 30, "task_id": wrapped(0)},
        "comment": {"job": "run=trial"},
        "state": {"current": ["OUT_OF_MEMORY"]},
        "time": {"submission": T, "start": T + 5, "end": T + 25, "elapsed": 20},
    }
    launch = bench.read(json.dumps({"jobs": [job], "errors": []}))
    (found,) = launch.jobs
    assert (launch.labels.run, found.name, found.status, found.exit_code) == ("trial", "big (30_0)", "failed", 137)
    assert [found.measures[c] for c in ("cpu_seconds", "read_bytes", "full_seconds")] == [12.25, 4096, 25]


def test_only_labels_are_taken_from_a_comment(bench):
    labels, faults = labels_in('rerun=no token=hunter2,run=a;compute="big one" samples=many')
    assert (labels.known(), len(faults)) == ({"run": "a", "compute": "big one"}, 1)
    bench.load(listing(job_rows(1, Comment="token=hunter2", WorkDir="/hunter2")))
    assert not any(b"hunter2" in path.read_bytes() for path in (bench.folder / "data").iterdir() if path.is_file())


@given(field=st.sampled_from(FIELDS), cell=st.text("0123456789:-_.,=|[]+KMGcn?é \n", max_size=24))
def test_a_damaged_cell_is_read_or_refused_and_never_crashes(tmp_path_factory, field, cell):
    path = tmp_path_factory.getbasetemp() / "damaged.psv"
    path.write_text(listing(job_rows(1), job_rows(2, **{field: cell})))
    with suppress(InputError):
        assert read(Source(path), ReadOptions())[0].jobs[0].measures["read_bytes"] == 5000


def test_the_guide_recommends_the_fields_that_are_tested():
    assert SACCT_FIELDS in (PROJECT / "docs/guides/slurm.md").read_text().replace("\\\n", "")


@needs_corpus
def test_the_corpus_imports_and_its_spellings_of_the_same_jobs_count_once(bench):
    folder = CORPUS / "slurm"
    bench("import", *folder.glob("22.05/sacct*"), "--timezone", "UTC")
    runs = bench.runs()
    assert sum(run["jobs"] for run in runs.values()) == 18
    assert (runs["slurm-1"]["cpu_seconds"], runs["slurm-1"]["read_bytes"]) == (pytest.approx(0.501, abs=0.002), 1751399)
    bench("import", folder / "sacct-cluster-2019.psv", *folder.glob("sacct-json/*"))
    assert len(bench.runs()) == len(runs) + 4
