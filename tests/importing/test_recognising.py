"""One launch is one run, however often and from whichever files it is imported. Two never merge."""

import signal
import subprocess

import pytest

from datapilot.importing.engine import Importer, LocalLedger
from datapilot.importing.manifest import Entry
from datapilot.store import runs, summary
from datapilot.store.ledger import Ledger
from tests.importing.files import DEFAULT, FULL, cached, report, task, trace, without
from tests.support.tools import wait_for

TASKS = [task(11, work=12_340), task(12, work=91_200), task(13, work=352)]
OTHERS = [task(number, launch=1, work=20_000 + number) for number in (11, 12, 13)]
SHAPES = {
    "all": FULL,
    "default": DEFAULT,
    "no hash": without(DEFAULT, "hash"),
    "no ids": without(DEFAULT, "hash", "task_id"),
    "names and spans": ("name", "status", "realtime"),
    "processes": ("process", "status", "realtime", "rchar"),
}
each_shape = pytest.mark.parametrize("columns", SHAPES.values(), ids=SHAPES)
either_order = pytest.mark.parametrize("step", [1, -1])


def sizes(bench):
    return sorted((run["jobs"], round(run["work_seconds"], 3)) for run in bench.runs().values())


@each_shape
def test_repeated_grown_moved_and_older_files(bench, columns):
    assert "new" in bench.load(trace(TASKS[:2], columns)).stdout
    assert "updated" in bench.load(trace(TASKS, columns)).stdout
    before = bench.runs()
    assert sizes(bench) == [(3, 103.892)]
    for name, tasks in (("trace.txt", TASKS), ("moved/copy.txt", TASKS), ("older.txt", TASKS[:1])):
        assert "unchanged" in bench.load(trace(tasks, columns), name=name).stdout
    assert bench.runs() == before


@each_shape
@pytest.mark.parametrize("second_path", ["a/trace.txt", "b/trace.txt"])
def test_two_runs_called_trace_txt(bench, columns, second_path):
    bench.load(trace(TASKS, columns), name="a/trace.txt")
    bench.load(trace(OTHERS, columns), name=second_path)
    assert bench.compared() == {"a", "a-2" if second_path[0] == "a" else "b"}
    assert sizes(bench) == [(3, 60.036), (3, 103.892)]


def test_runs_that_differ_only_in_their_sizes(bench):
    for size in (1000, 1001):
        bench.load(trace([task(1, rchar=size)], ("task_id", "name", "realtime", "rchar")))
    assert sorted(run["read_bytes"] for run in bench.runs().values()) == [1000, 1001]


def test_a_hash_that_runs_again_about_a_quarter_of_an_hour_later_is_another_launch(bench):
    for submit in ("10:00:00.120", "10:15:00.480"):
        bench.load(f"hash\tname\tstatus\tsubmit\trealtime\nab/123456\tA\tCOMPLETED\t2025-03-01 {submit}\t10s\n")
    assert sizes(bench) == [(1, 10), (1, 10)]


def test_a_figure_corrected_by_hand_updates_the_run(bench):
    bench.load(trace(TASKS))
    bench.load(trace([TASKS[0] | {"realtime": 2340}, *TASKS[1:]]))
    assert sizes(bench) == [(3, 93.892)]


@pytest.mark.parametrize(
    ("columns", "human"),
    [
        (DEFAULT, True),
        (("task_id", "hash", "script", "status", "realtime"), False),
        (("task_id", "name", "realtime"), False),
        (("name", "realtime"), True),
        (("hash", "realtime", "task_id"), False),
        (("status", "realtime", "hash"), False),
        (("realtime", "status", "name"), False),
        (("name", "realtime", "submit"), True),
    ],
    ids=str,
)
def test_a_file_cut_at_any_byte_heals(bench, columns, human):
    tasks = [task(11, "M:A (é)", work=12_300), task(12, "M:B", work=91_000)]
    whole = trace([one | {"script": "a\nb"} for one in tasks], columns, human=human).encode()
    with Ledger(bench.folder / "data") as ledger, ledger.writing() as db:
        importer = Importer(LocalLedger(ledger))
        for cut in range(whole.index(b"\n"), len(whole)):
            for content in (whole[:cut], whole, whole[:cut]):
                assert importer.run([Entry(bench.write("trace.txt", content))]).errors == [], content
            (run,) = summary.summaries(db)
            assert (run.job_count, run.totals["work_seconds"], run.status) == (2, 103.3, "succeeded"), whole[:cut]
            runs.delete(db, run.id)


def test_an_unfinished_line_is_left_out_and_named(bench):
    assert "Line 4 is unfinished" in bench.load(trace(TASKS)[:-30]).stderr
    assert sizes(bench) == [(2, 103.54)]


@each_shape
@either_order
def test_trace_and_report_of_one_launch(bench, columns, step):
    bench.load(trace(OTHERS, columns, human=True), name="other.txt")
    files = [bench.write("trace.txt", trace(TASKS, columns, human=True)), bench.write("report.html", report(TASKS))]
    for path in (*files[::step], *files):
        bench("import", path, "--timezone", "Asia/Kathmandu")
    assert [jobs for jobs, _ in sizes(bench)] == [3, 3]
    assert (3, 103.892) in sizes(bench)


@either_order
@pytest.mark.parametrize("columns", [("name", "status", "realtime"), ("name", "status", "submit")])
def test_many_namesakes_without_ids_meet_their_report(bench, columns, step):
    tasks = [task(number, "A", work=60_000 + number * 7919 % 200_000) for number in range(1, 301)]
    files = [("trace.txt", trace(tasks[::-1], columns, human=True)), ("report.html", report(tasks))]
    for name, text in files[::step]:
        bench.load(text, name=name)
    assert sizes(bench) == [(300, sum(one["realtime"] for one in tasks) / 1000)]


def test_results_folder(bench):
    bench.write("results/pipeline_info/execution_trace_2024-10-17.txt", trace(TASKS, DEFAULT, human=True))
    bench.write("results/pipeline_info/execution_report_2024-10-17.html", report(TASKS))
    bench.write("results/counts.tsv", "name\tstart\tstatus\nBRCA1\t5\tok\n")
    said = bench("import", "results").stderr
    assert "Read 2 files: 1 run, 3 jobs." in said
    assert "Job Setup" not in said
    assert (bench.only_run()["run"], bench.only_run()["setup_seconds"]) == ("calm_curie", 3)


def test_a_report_above_max_tasks_takes_them_from_its_trace(bench):
    bench.write("out/report.html", report(None, succeeded=False))
    bench.write("out/trace.txt", trace(TASKS))
    bench("import", "out")
    assert [bench.only_run()[key] for key in ("run", "status", "jobs")] == ["calm_curie", "failed", 3]


def test_work_folder(bench):
    bench.write("work/ab/" + "c" * 30 + "/.command.trace", "")
    for tasks in (TASKS[:2], TASKS, TASKS):
        said = bench("import", bench.write_work_folder(tasks)).stderr
    assert "Read 3 files: 1 run, 3 jobs." in said
    run = bench.only_run()
    assert (run["run"], run["peak_resident_memory_bytes"], run["virtual_memory_bytes"]) == ("study", 2**21, None)
    assert run["cpu_seconds"] == pytest.approx(103.892 * 1.5)
    assert {job["job"] for job in bench.jobs()} == {"ALIGN (s11)", "ALIGN (s12)", "ALIGN (s13)"}


@pytest.mark.parametrize("order", ["wab", "awb", "abw", "wabw"])
def test_a_work_folder_of_two_launches_merges_neither(bench, order):
    paths = {"w": bench.write_work_folder([*TASKS, *OTHERS])}
    paths |= {"a": bench.write("a.txt", trace(TASKS)), "b": bench.write("b.txt", trace(OTHERS))}
    for key in order:
        bench("import", paths[key])
    assert sizes(bench) == [(3, 60.036), (3, 103.892)]
    assert [(run["write_syscalls"], run["setup_seconds"]) for run in bench.runs().values()] == [(15, 3)] * 2


@either_order
def test_a_named_run_takes_only_its_own_tasks_from_a_work_folder(bench, step):
    for path in [bench.write("trace.txt", trace(TASKS)), bench.write_work_folder([*TASKS, *OTHERS])][::step]:
        bench("import", path, "--run", "mine")
    assert sizes(bench) == [(3, 103.892)]


def test_a_name_given_later_renames_the_run(bench):
    bench.load(trace(TASKS))
    bench.load(trace(TASKS), "--run", "mine")
    assert bench.only_run()["run"] == "mine"


def test_a_name_never_merges_two_runs(bench):
    bench.load(trace(TASKS), "--run", "mine")
    assert "would merge two runs" in bench.load(trace(OTHERS), "--run", "mine", status=1).stderr
    assert sizes(bench) == [(3, 103.892)]


def test_one_file_under_two_names_counts_once(bench):
    for name in ("one", "two"):
        bench.load(trace(TASKS), "--run", name)
    assert (len(bench.runs()), bench.compared()) == (2, {"one"})


def test_a_new_flag_corrects_a_label_and_no_flag_undoes_an_edit(bench):
    flags = ("--run", "mine", "--storage", "nfs")
    bench.load(trace(TASKS), "--run", "mine", "--storage", "nsf")
    assert "changed from nsf to nfs" in bench.load(trace(TASKS), *flags).stderr
    bench("runs", "label", "mine", "--run", "renamed", "--storage", "ceph")
    bench.load(trace(TASKS), *flags)
    assert (bench.only_run()["run"], bench.only_run()["storage"]) == ("renamed", "ceph")
    assert "stays ceph, not s3" in bench.load(trace(TASKS), "--storage", "s3").stderr


@pytest.mark.parametrize(
    ("path", "name"),
    [
        ("ceph-1.csv.gz", "ceph-1"),
        ("aws/results/pipeline_info/execution_trace_2024-10-17.txt", "aws-2024-10-17"),
        ("nfs/2/trace.csv", "nfs-2"),
        ("trace-big.txt", "big"),
    ],
)
def test_run_names(bench, path, name):
    bench.load(trace(TASKS), name=path)
    assert bench.only_run()["run"] == name


def test_following_a_file_that_later_launches_overwrite(bench):
    resumed = [*map(cached, TASKS), task(14, launch=1)]
    with Ledger(bench.folder / "data") as ledger:
        importer = Importer(LocalLedger(ledger))
        for tasks, growing, statuses in (
            (TASKS, True, ["running"]),
            (resumed, True, ["succeeded", "running"]),
            (resumed, False, ["succeeded", "succeeded"]),
            (resumed[:2], True, ["succeeded", "succeeded"]),
        ):
            importer.run([Entry(bench.write("trace.txt", trace(tasks)))], growing=growing)
            assert [run["status"] for run in bench.runs().values()] == statuses


def test_follow_until_interrupted(site):
    whole = trace(TASKS)
    with site.start("import", "--follow", site.write("live.txt", whole[:-2]), stdout=subprocess.PIPE) as follower:
        try:
            wait_for(lambda: [(run["jobs"], run["status"]) for run in site.runs().values()] == [(2, "running")])
            site.write("live.txt", whole)
        finally:
            follower.send_signal(signal.SIGTERM)
        follower.communicate(timeout=60)
    run = site.runs()["live"]
    assert (follower.returncode, run["jobs"], run["status"], run["read_syscalls"]) == (0, 3, "succeeded", 210)
