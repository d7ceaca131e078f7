"""A scheduler's ids repeat. A record that has no time of day may fit two jobs, which does not make them one."""

from itertools import permutations

import pytest

from datapilot.model.records import Labels, Report
from tests.identity.sources import command, file
from tests.slurm.listings import T, job_rows, listing

FIELDS = ("JobID", "JobName", "State", "Submit", "Start", "End", "ElapsedRaw")
LATER = T + 10**7 + 7


def seff(*ids):
    figures = "State: COMPLETED (exit code 0)\nCores: 1\nCPU Utilized: 00:00:45\nJob Wall-clock time: 00:01:00\n"
    arrays = [f"Array Job ID: {job}\n" if "_" in job else "" for job in ids]
    return "".join(
        f"Job ID: {job.replace('_', '')}\n{array}Cluster: alpha\n{figures}Memory Efficiency: 0.00% of 1.00 GB\n"
        for job, array in zip(ids, arrays, strict=True)
    )


def short_listing(*ids):
    return "JobID|State|Elapsed|TotalCPU\n" + "".join(f"{job}|COMPLETED|00:01:00|00:45.000\n" for job in ids)


def outcomes(bench, clerk, first, second, undated, names=({}, {}, {})):
    """For each order, the start, jobs and CPU time of each run."""
    texts = [listing(job_rows(job, submit=at), fields=FIELDS) for job, at in ((first, T), (second, LATER))]
    told = [file(bench, f"{n}.txt", text, **names[n]) for n, text in enumerate((*texts, undated))]
    for order in permutations(range(3)):
        runs = [run for run, _ in clerk.after(told, (*order, order[0])).values()]
        yield [(run["jobs"], run["cpu_seconds"]) for run in sorted(runs, key=lambda run: run["started_at"])]


@pytest.mark.parametrize("undated", [seff, short_listing])
@pytest.mark.parametrize(
    "names",
    [({}, {}, {}), ({"run": "a"}, {"run": "b"}, {})],
    ids=["unnamed", "named"],
)
def test_it_describes_only_the_later_of_two_jobs_that_it_fits(bench, clerk, undated, names):
    assert list(outcomes(bench, clerk, 501, 501, undated("501"), names)) == [[(1, None), (1, 45)]] * 6


@pytest.mark.parametrize("undated", [seff, short_listing])
@pytest.mark.parametrize(
    ("second", "tasks", "names", "jobs"),
    [
        ("7_1", ["7_1"], {"run": "mine"}, 2),
        ("7_2", ["7_1"], {}, 2),
        ("7_2", ["7_1", "7_2"], {}, 2),
        ("7_1", ["7_2"], {}, 3),
    ],
)
def test_it_never_joins_two_arrays_of_one_number(bench, clerk, undated, second, tasks, names, jobs):
    for runs in outcomes(bench, clerk, "7_1", second, undated(*tasks), ({}, {}, names)):
        assert (len(runs), sum(run[0] for run in runs)) == (2, jobs)
        assert sum(run[1] or 0 for run in runs) == 45 * len(tasks)


@pytest.mark.parametrize("undated", [seff, short_listing])
def test_it_never_joins_the_wrapped_commands_of_two_jobs(bench, clerk, undated):
    commands = [command(number, "align", 50, scheduler_job="5", cluster="alpha") for number in (0, 10**5)]
    told = [*([Report(Labels("slurm-5"), job)] for job in commands), file(bench, "job.txt", undated("5"))]
    for order in permutations(range(3)):
        runs = [(run["jobs"], run["work_seconds"]) for run, _ in clerk.after(told, (*order, order[0])).values()]
        assert runs == [(1, 50), (1, 50)], order


def test_a_listing_without_clusters_never_joins_the_jobs_of_two(bench, clerk):
    texts = [f"JobID|Cluster|State|Elapsed\n5|{cluster}|COMPLETED|00:01:00\n" for cluster in ("alpha", "beta")]
    told = [file(bench, f"{number}.txt", text) for number, text in enumerate((*texts, short_listing("5")))]
    for order in permutations(range(3)):
        assert [run["jobs"] for run, _ in clerk.after(told, (*order, order[0])).values()] == [1, 1], order
