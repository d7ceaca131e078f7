"""Whatever tells of a Slurm job, and in whatever order, the ledger ends up the same."""

import time
from datetime import UTC
from itertools import permutations

import pytest

from datapilot.model.records import Daemon, Job, Labels, Quality, Report
from datapilot.model.slurm import Allocation, job_from
from datapilot.readers import read
from datapilot.store import jobs
from datapilot.store.files import write_file
from datapilot.store.ledger import Ledger
from datapilot.store.reports import write_reports
from datapilot.store.settle import settle
from datapilot.store.summary import summaries
from datapilot.store.tables import run_row
from datapilot.tables.source import ReadOptions, Source
from datapilot.wire import codec, spool
from tests.importing.files import Bench
from tests.slurm.listings import FIELDS, T, job_rows, listing

FOLDER = "/work/ab/123456" + "0" * 24


def watched(state="COMPLETED", run="slurm-5", sequence=9, node="n1", usage=None, **facts):
    allocation = Allocation("5", None, "align", state, "alpha", None, T, T + 10, T + 70, 60, "n1", 1)._replace(**facts)
    job = job_from(allocation, usage or {"read_bytes": 6000, "cpu_seconds": 30, "read_syscalls": 7}, node)
    return Report(Labels(run, compute="hpc"), job._replace(sequence=sequence, timeline=[[1, 1, 2, 3, 4, 5]]))


def command(name, status="completed", run="slurm-5", sequence=9, began=T + 11, **facts):
    ended = None if status in ("running", "lost") else began + 20
    details = {"slurm": {"job": "5", "cluster": "alpha"}}
    job = Job(name, name, name, status, {"read_bytes": 100 * sequence}, 1, started_at=began, ended_at=ended)
    job = job._replace(quality=int(Quality.MEASURED), sequence=sequence, details=details)
    return Report(Labels(run), job._replace(**facts))


def trace(*run):
    header = "task_id\thash\tname\tstatus\tsubmit\tduration\trealtime\trchar\n"
    return (f"{header}1\tab/123456\tALIGN (1)\tCOMPLETED\t{T}000\t72000\t58000\t4000\n", *run)


def sacct(*run, fields=FIELDS, **facts):
    return (listing(job_rows(5, **facts), fields=fields), *run)


def deliver(db, arrival, folder):
    if isinstance(arrival, Report):
        write_reports(db, codec.decode(codec.encode([arrival]), "a node"), T + 1000)
        settle(db)
    else:
        text, *named = arrival
        (folder / "file.txt").write_text(text)
        write_file(db, read(Source(folder / "file.txt"), ReadOptions(UTC)), Labels(*named))


@pytest.fixture
def any_order(tmp_path, monkeypatch):
    """Deliver reports and files in every order, and the first once more. Return the one outcome."""

    def outcome(*arrivals):
        outcomes = []
        for order in permutations(arrivals):
            db.execute("SAVEPOINT empty")
            for arrival in (*order, order[0]):
                deliver(db, arrival, tmp_path)
            runs = {run.labels.run: run for run in summaries(db)}
            held = {
                name: sorted(jobs.of_run(db, run.id, timelines=True), key=lambda job: job.id)
                for name, run in runs.items()
            }
            outcomes.append(({name: run_row(run) for name, run in runs.items()}, held))
            db.execute("ROLLBACK TO empty")
            assert outcomes[-1] == outcomes[0], order
        return outcomes[0]

    # A lost run ends when the ledger hears of that.
    monkeypatch.setattr(time, "time", lambda: T + 1000)
    with Ledger(tmp_path) as ledger, ledger.writing() as db:
        yield outcome


def test_the_agent_and_sacct_make_one_job_with_the_best_of_each(any_order):
    runs, held = any_order(watched("RUNNING", sequence=1), watched(), sacct())
    (job,) = held["slurm-5"]
    figures = [job.measures[c] for c in ("read_bytes", "cpu_seconds", "written_bytes", "full_seconds")]
    assert (figures, job.timeline) == ([6000, 30.5, 700, 70], [[1, 1, 2, 3, 4, 5]])
    assert (list(runs), runs["slurm-5"]["compared"]) == (["slurm-5"], True)


def test_counts_that_stop_where_the_agent_did_are_left_out(any_order):
    _, held = any_order(watched("RUNNING"), sacct(read=9000))
    (job,) = held["slurm-5"]
    assert (job.status, job.measures["read_bytes"], job.measures.get("read_syscalls")) == ("completed", 9000, None)


def test_a_restarted_agent_lowers_no_counter(any_order):
    runs, _ = any_order(watched("RUNNING", sequence=1), watched(usage={"read_bytes": 10}))
    assert runs["slurm-5"]["read_bytes"] == 6000


@pytest.mark.parametrize(
    ("wrapper", "agent", "run", "expected"),
    [
        ("slurm-5", "slurm-5", (), "slurm-5"),
        ("slurm-5", "commented", (), "commented"),
        ("slurm-5", "commented", ("imported",), "imported"),
        ("chosen", "commented", ("imported",), "chosen"),
    ],
)
def test_wrapped_commands_stand_for_their_job(any_order, wrapper, agent, run, expected):
    commands = [command(name, run=wrapper) for name in ("a", "b")]
    runs, _ = any_order(*commands, watched(run=agent), sacct(*run))
    assert {name: (r["jobs"], r["read_bytes"], r["compute"]) for name, r in runs.items()} == {
        expected: (2, 1800, "hpc")
    }


def test_rclone_daemons_move_with_their_job(bench):
    daemon = Daemon("d", "n1", 9, T + 11, T + 30, "a", "/mnt", {"read_bytes": 77}, owned=True)

    def batch(place):
        reports = [command("a"), Report(Labels("slurm-5"), daemon)]
        spool.write_file(str(place.folder / "data/spool"), codec.encode(reports))

    for number, steps in enumerate(permutations([batch, lambda place: place.load(*sacct("--run", "named"))])):
        place = Bench(bench.folder / f"daemons-{number}")
        for step in (*steps, batch):
            step(place)
        assert (place.only_run()["run"], place.only_run()["rclone_read_bytes"]) == ("named", 77)


@pytest.mark.parametrize(("state", "status"), [("OUT_OF_MEMORY", "failed"), ("CANCELLED", "aborted")])
def test_sacct_corrects_a_killed_wrapper_and_no_other(any_order, state, status):
    killed = [command("b", "running", sequence=1), command("b", "lost", sequence=2)]
    _, held = any_order(command("a"), *killed, sacct(state=state))
    assert [(job.status, job.ended_at, job.measures["read_bytes"]) for job in held["slurm-5"]] == [
        ("completed", T + 31, 900),
        (status, T + 70, 200),
    ]


def test_a_wrappers_late_last_record_takes_the_correction_back(any_order):
    _, held = any_order(command("a", "running", sequence=1), command("a"), sacct(state="TIMEOUT"))
    assert [job.status for job in held["slurm-5"]] == ["completed"]


def test_a_killed_wrapper_in_a_job_that_completed_stays_out_of_the_means(any_order):
    runs, _ = any_order(command("a", "lost"), sacct())
    assert (runs["slurm-5"]["status"], runs["slurm-5"]["compared"]) == ("lost", False)


def test_a_requeued_wrapper_is_retried(any_order):
    both = (listing(job_rows(5, state="REQUEUED"), job_rows(5, submit=T + 70)),)
    first = command("a", "failed", began=T + 50, exit_code=143)
    runs, _ = any_order(first, command("a", began=T + 81, id="again"), both)
    assert (runs["slurm-5"]["status"], runs["slurm-5"]["jobs"]) == ("succeeded", 2)


def test_an_attempt_that_sacct_no_longer_lists_does_not_run_for_ever(any_order):
    runs, _ = any_order(sacct(state="RUNNING"), sacct(submit=T + 200))
    assert [(run["status"], run["retried_jobs"]) for run in runs.values()] == [("succeeded", 1)]


@pytest.mark.parametrize("other", [watched(), command("a", began=T + 10)], ids=["agent", "wrapper"])
def test_a_listing_read_in_the_wrong_zone_or_without_times_is_the_same_job(any_order, other):
    local = {"Submit": "2025-10-09T10:53:20", "Start": "2025-10-09T10:53:30", "End": "2025-10-09T10:54:30"}
    for file in (sacct(**local), sacct(fields=["JobID", "JobName", "State", "ElapsedRaw"])):
        runs, _ = any_order(other, file)
        assert [run["jobs"] for run in runs.values()] == [1]


def test_listings_with_different_fields_fill_each_others_gaps(any_order):
    cut = sacct(name="ali+", fields=["JobID", "JobName", "State", "ElapsedRaw"])
    local = sacct(Submit="2025-10-09T10:53:20", Start="2025-10-09T10:53:30", End="2025-10-09T10:54:30")
    runs, held = any_order(cut, local, sacct())
    assert [(job.name, job.submitted_at) for job in held["slurm-5"]] == [("align (5)", T)]
    assert runs["slurm-5"]["pipeline"] == "align"


def test_a_command_of_another_job_with_that_id_stands_for_nothing(any_order):
    runs, _ = any_order(command("a", run="later", began=T + 9000), sacct())
    assert {name: run["jobs"] for name, run in runs.items()} == {"later": 1, "slurm-5": 1}


def test_a_job_on_two_nodes_has_figures_only_once_both_have_reported(any_order):
    runs, _ = any_order(watched(node_count=2))
    assert (runs["slurm-5"]["work_seconds"], runs["slurm-5"]["read_bytes"]) == (60, None)
    runs, _ = any_order(watched(node_count=2), watched(node_count=2, node="n2", sequence=10))
    assert (runs["slurm-5"]["work_seconds"], runs["slurm-5"]["read_bytes"]) == (60, 12000)


@pytest.mark.parametrize(
    ("agent", "file"),
    [
        ({"folder": FOLDER}, sacct(name="nf-ALIGN_(1)", WorkDir=FOLDER)),
        ({"run": "rna"}, sacct("rna", name="nf-ALIGN_(1)")),
    ],
    ids=["by its folder", "by its name, in one run"],
)
def test_a_nextflow_task_stands_for_the_job_that_ran_it(any_order, agent, file):
    runs, _ = any_order(watched(name="nf-ALIGN_(1)", **agent), file, trace("rna"))
    assert {name: (run["jobs"], run["read_bytes"]) for name, run in runs.items()} == {"rna": (1, 4000)}


def test_a_live_task_stands_for_its_job_and_the_engines_own_but_not_for_others(any_order):
    task = Job(
        "1", "A", "A", "completed", {"read_bytes": 1}, submitted_at=T + 20, ended_at=T + 60, fingerprint="ab/123456"
    )
    listed = job_rows(5, "driver"), job_rows(6, "nf-A", submit=T + 20, work=30), job_rows(7, "upload", submit=T + 80)
    _, held = any_order(Report(Labels("rna"), task), (listing(*listed), "rna"))
    assert [job.step for job in held["rna"]] == ["A", "upload"]
