"""A run comes back from a table, and then its trace or listing is imported. It still counts once."""

import pytest

from datapilot.model.records import Labels
from tests.export.crates import action, export, foreign
from tests.export.ledgers import RESUMED, TRACE, Desk, write
from tests.slurm.listings import FIELDS, T, job_rows, listing
from tests.slurm.test_counting_once import watched

TWO_JOBS = listing(job_rows(4), job_rows(5), fields=[field for field in FIELDS if field != "Comment"])
LEVELS = pytest.mark.parametrize("level", ["run", "job"])


@pytest.fixture
def site(tmp_path):
    return Desk(tmp_path / "site")


def move(site, empty, level="run"):
    site("export", "--level", level, "-o", "table.csv")
    empty.take("table.csv")


def figures(desk):
    return {name: (run["status"], run["jobs"], run["read_bytes"]) for name, run in desk.runs().items()}


def test_a_trace_replaces_the_totals_of_its_own_run_and_no_other(home, empty):
    move(home, empty)
    assert empty.take("second/trace.txt") == {"resumed": "updated"}
    assert empty.jobs("traced") == []
    assert empty.take("first/trace.txt") == {"traced": "updated"}
    assert [job.measures["read_bytes"] for job in empty.jobs("traced")] == [1000, 2000, 4000]
    assert empty.runs() == home.runs()


def test_totals_are_recognised_after_a_second_move_and_after_pruning(site, empty, tmp_path):
    site.take(write("trace.txt", TRACE), "--run=a")
    site("ledger", "prune", "--older-than=0")
    move(site, middle := Desk(tmp_path / "middle"))
    move(middle, empty)
    assert empty.take("trace.txt") == {"a": "updated"}
    assert figures(empty) == {"a": ("succeeded", 3, 7000)}


def test_a_grown_trace_replaces_the_totals_and_their_outcome(site, empty):
    site.take(write("trace.txt", TRACE), "--run=a")
    move(site, empty)
    empty.take(write("trace.txt", TRACE + "4\tab/000009\tQC\tFAILED\t1\t1729173700123\t1000\t500\t1.0\t1\n"))
    assert (figures(empty), empty.runs()["a"]["wall_seconds"]) == ({"a": ("failed", 4, 7001)}, 101)


@pytest.mark.parametrize(
    "poorer",
    ["".join(TRACE.splitlines(True)[:3]), "".join(line.rpartition("\t")[0] + "\n" for line in TRACE.splitlines())],
)
def test_a_trace_with_fewer_jobs_or_figures_takes_nothing_away(site, empty, poorer):
    site.take(write("trace.txt", TRACE), "--run=a")
    move(site, empty)
    assert empty.take(write("trace.txt", poorer)) == {"a": "updated"}
    assert figures(empty) == {"a": ("succeeded", 3, 7000)}


@pytest.mark.parametrize("other", [TRACE.replace("\t17291", "\t17391"), TRACE.replace("COMPLETED", "CACHED"), RESUMED])
def test_another_launch_leaves_the_totals_alone(site, empty, other):
    site.take(write("trace.txt", TRACE), "--run=a")
    move(site, empty)
    assert list(empty.take(write("other/trace.txt", other)).values()) == ["new"]
    assert (empty.jobs("a"), figures(empty)["a"]) == ([], ("succeeded", 3, 7000))


def test_a_trace_under_another_name_counts_once(site, empty):
    site.take(write("trace.txt", TRACE), "--run=a")
    move(site, empty)
    empty.take("trace.txt", "--run=b")
    assert figures(empty) == {"b": ("succeeded", 3, 7000)}


@LEVELS
def test_listings_find_their_jobs_whatever_the_runs_are_called(site, empty, level):
    other_cluster = {"Cluster": "beta", "submit": T + 10**7}
    site.take(write("a.psv", listing(job_rows(4), job_rows(5), job_rows(6, Comment="run=six"))))
    site.take(write("b.psv", listing(job_rows(4, state="RUNNING", **other_cluster))))
    site("runs", "label", "slurm-5", "--run=five")
    site("runs", "label", "six", "--run=renamed")
    move(site, empty, level)
    empty.take(write("b.psv", listing(job_rows(4, read=9, **other_cluster))), "a.psv")
    once = ("succeeded", 1, 5000)
    assert figures(empty) == {"slurm-4": once, "five": once, "renamed": once, "slurm-4-2": ("succeeded", 1, 9)}


def test_totals_of_a_running_job_do_not_claim_a_later_job_of_its_id(site, empty):
    site.take(write("a.psv", listing(job_rows(4, state="RUNNING"))))
    site.take(write("b.psv", listing(job_rows(4, read=9, Cluster="beta", submit=T + 3600))))
    site("export", "-o", "runs.csv")
    site("export", "--level=job", "-o", "jobs.csv")
    empty.take("jobs.csv", "runs.csv")
    assert empty.runs() == site.runs()


@LEVELS
def test_a_part_of_a_listing_adds_nothing_to_its_run(site, empty, level):
    rows = [job_rows(number, Comment="run=a") for number in (4, 5)]
    site.take(write("all.psv", listing(*rows)))
    move(site, empty, level)
    for part in reversed(rows):
        empty.take(write("part.psv", listing(part)))
        assert figures(empty) == {"a": ("succeeded", 2, 10000)}
    assert [job.name for job in empty.jobs("a")] == ["align (4)", "align (5)"]


@LEVELS
def test_a_listing_takes_nothing_from_what_the_agent_measured(site, empty, level):
    site.report(Labels("slurm-5"), watched().record)
    move(site, empty, level)
    empty.take(write("jobs.psv", listing(job_rows(5))))
    # A total is used only where no job gives the figure.
    read = 6000 if level == "job" else 5000
    assert (figures(empty), empty.runs()["slurm-5"]["read_syscalls"]) == ({"slurm-5": ("succeeded", 1, read)}, 7)
    assert level == "run" or empty.jobs("slurm-5")[0].timeline == [[1, 1, 2, 3, 4, 5]]


def test_another_clusters_job_does_not_join_the_totals_of_its_namesake(site, empty):
    site.take(write("a.psv", listing(job_rows(4))))
    move(site, empty)
    empty.take(write("b.psv", listing(job_rows(4, Cluster="beta", submit=T + 10**7, read=9))))
    assert figures(empty) == {"slurm-4": ("succeeded", 1, 5000), "slurm-4-2": ("succeeded", 1, 9)}


@pytest.mark.parametrize("is_pruned", [False, True])
@pytest.mark.parametrize("name", ["a.txt", "z.txt"])
@pytest.mark.parametrize(("text", "jobs", "read"), [(TRACE, 3, 7000), (TWO_JOBS, 2, 10000)], ids=["trace", "listing"])
def test_a_crate_and_the_trace_inside_it_count_once(site, empty, is_pruned, name, text, jobs, read):
    site.take(write(name, text), "--run=a", "--pipeline=p")
    if is_pruned:
        site("ledger", "prune", "--older-than=0")
    assert "Attached" in export(site, "a")
    empty.take("crate")
    assert list(figures(empty).values()) == [("succeeded", jobs, read)]
    assert is_pruned or [(name, run["pipeline"]) for name, run in empty.runs().items()] == [("a", "p")]


def test_a_table_that_groups_known_jobs_otherwise_counts_none_twice(site, empty):
    site.take(write("both.psv", TWO_JOBS), "--run=both")
    for number in (4, 5):
        empty.take(write("one.psv", listing(job_rows(number))), f"--run=only-{number}")
    move(site, empty, "job")
    assert sum(run["jobs"] for run in empty.runs().values() if run["compared"]) == 2


def test_another_tools_crate_finds_the_totals_of_its_run(site, empty):
    times = {"startTime": "2024-10-17T10:00:00Z", "endTime": "2024-10-17T10:01:30Z"}
    site.take(foreign("crate", *action("#one", "#ALIGN", **times)), "--run=a")
    move(site, empty)
    assert empty.take("crate") == {"a": "updated"}
    assert [(job.step, job.measures["work_seconds"]) for job in empty.jobs("a")] == [("ALIGN", 90)]


@pytest.mark.parametrize("order", [1, -1])
def test_totals_that_name_no_job_meet_their_trace_by_its_start(site, empty, order):
    site.take(write("trace.txt", TRACE), "--run=a")
    write("list.csv", site("runs", "list", "--format=csv").stdout)
    for name in ("list.csv", "trace.txt")[::order]:
        empty.take(name)
    assert figures(empty) == {"a": ("succeeded", 3, 7000)}
