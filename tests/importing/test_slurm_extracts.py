"""What seff prints, and the efficiency table of Snakemake's Slurm executor."""

from contextlib import suppress

import pytest
from hypothesis import given

from datapilot.errors import InputError
from tests.importing.test_properties import EDITS, damaged
from tests.slurm.listings import T, job_rows, listing

GIB = 2**30
SEFF = """\
[ann@login ~]$ seff 501
Job ID: 501
Cluster: alpha
User/Group: ann/lab
State: FAILED (exit code 3)
Nodes: 2
Cores per node: 2
CPU Utilized: 1-00:00:10
CPU Efficiency: 48.01% of 2-02:00:00 core-walltime
Job Wall-clock time: 10:00:00
Memory Utilized: 1.50 GB (estimated maximum)
Memory Efficiency: 18.75% of 8.00 GB (4.00 GB/node)

    Job ID: 512
    Array Job ID: 510_2
    Cluster: alpha
    User/Group: ann/lab
    State: COMPLETED (exit code 0)
    Cores: 1
    CPU Utilized: 00:00:00
    CPU Efficiency: 0.00% of 00:00:04 core-walltime
    Job Wall-clock time: 00:00:04
    Memory Utilized: 16.00 EB
    Memory Efficiency: 0.00% of 1.00 GB
Job ID: 520
Cluster: alpha
User/Group: ann/lab
State: PENDING
Cores: 1
Efficiency not available for jobs in the PENDING state.
"""
LAUNCH = "3f2b8c1e-7a44-4d0b-9c55-0e6a1d2b7f90"
FIGURES = "Elapsed,TotalCPU,NNodes,NCPUS,MaxRSS,ReqMem,Elapsed_sec,TotalCPU_sec,MaxRSS_MB,RequestedMem_MB"
STEPS_ONLY = f"""\
,JobID,JobName,RuleName,{FIGURES},MainJobID,CPU Efficiency (%),Memory Usage (%)
3,61.0,python3,rule_map_reads_wildcards_a,00:20:00,01:00:00,1,4,2097152K,,1200,3600,2048.0,4096.0,61,75.0,50.0
7,62.0,python3,rule_report,00:00:30,00:12.500,1,1,0,,30,12.5,0.0,1024.0,62,41.6,0.0
"""
WITH_JOB_ROWS = f"""\
,JobID,JobName,RuleName,{FIGURES},CPU Efficiency (%),Memory Usage (%)
0,61,{LAUNCH},rule_map_reads_wildcards_a,00:20:00,01:00:00,1,4,,4G,1200,3600,0,4096.0,75.0,0.0
3,61.0,python3,,00:19:58,59:58.000,1,4,2097152K,,1198,3598,2048.0,0,75.0,0.0
4,62,{LAUNCH},rule_report,00:00:30,00:12.500,1,1,,1G,30,12.5,0,1024.0,41.6,0.0
"""
COLUMNS = ("work_seconds", "cpu_seconds", "peak_resident_memory_bytes", "cpus", "memory_bytes")


def jobs_of(launches):
    return [(job.name, job.status, *map(job.measures.get, COLUMNS)) for launch in launches for job in launch.jobs]


@pytest.mark.parametrize("copies", [1, 2])
def test_seff_summaries_pasted_together(bench, copies):
    launches = bench.read_all(SEFF * copies)
    assert jobs_of(launches) == [
        ("unknown (501)", "failed", 36_000, 86_410, 1.5 * GIB, 5, 8 * GIB),
        ("unknown (510_2)", "completed", 4, None, None, 1, GIB),
        ("unknown (520)", "pending", None, None, None, 1, None),
    ]
    assert launches[0].jobs[0].exit_code == 3


def test_a_summary_that_is_cut_short_is_refused(bench):
    assert "line 2: the summary of this job has no line" in bench.load(SEFF[:200], status=1).stderr


@pytest.mark.parametrize(
    "table",
    [STEPS_ONLY, STEPS_ONLY.replace(".0,python", ",python"), WITH_JOB_ROWS],
    ids=["current", "saved again", "old"],
)
def test_an_efficiency_table_is_one_run_of_rules(bench, table):
    assert jobs_of(bench.read_all(table)) == [
        ("map_reads (61)", "completed", 1200, 3600, 2 * GIB, 4, 4 * GIB),
        ("report (62)", "completed", 30, 12.5, None, 1, GIB),
    ]


@pytest.mark.parametrize("order", [1, -1], ids=["sacct last", "sacct first"])
@pytest.mark.parametrize(
    ("name", "extract", "listed", "expected"),
    [
        (
            "job.seff",
            SEFF.partition("\n\n")[0],
            job_rows(501, "fold", "FAILED", work=36_000),
            {"run": "slurm-501", "jobs": 1, "failed_jobs": 1, "work_seconds": 36_000, "read_bytes": 5000},
        ),
        (
            "job.seff",
            SEFF.partition("\n\n")[0],
            job_rows(501, "fold", "REQUEUED") + job_rows(501, "fold", "FAILED", submit=T + 77, work=36_000),
            {"run": "slurm-501", "retried_jobs": 1, "work_seconds": 36_060, "read_bytes": 10_000},
        ),
        (
            f"efficiency_report_{LAUNCH}.csv",
            STEPS_ONLY,
            job_rows(61, LAUNCH, "FAILED", work=1207, Comment="rule_map_reads_wildcards_a"),
            {"run": "snakemake-3f2b8c1e", "jobs": 2, "failed_jobs": 1, "work_seconds": 1237, "read_bytes": 5000},
        ),
    ],
    ids=["seff", "seff of a requeue", "efficiency"],
)
def test_a_job_that_sacct_lists_too_counts_once_with_its_figures(bench, name, extract, listed, expected, order):
    for path in (bench.write(name, extract), bench.write("jobs.psv", listing(listed)))[::order]:
        bench("import", path)
    run = bench.only_run()
    assert {column: run[column] for column in expected} == expected


@pytest.mark.parametrize("order", [1, -1], ids=["sacct last", "sacct first"])
def test_a_summary_of_another_length_is_of_another_clusters_job(bench, order):
    summary = bench.write("job.seff", SEFF.partition("\n\n")[0])
    listed = bench.write("jobs.psv", "JobID|State|Elapsed\n501|FAILED|11:00:00\n")
    for path in (summary, listed)[::order]:
        bench("import", path)
    assert sorted(run["work_seconds"] for run in bench.runs().values()) == [36_000, 39_600]


def test_a_folders_efficiency_table_gives_way_to_its_benchmarks(bench):
    bench.write(f"results/efficiency_report_{LAUNCH}.csv", STEPS_ONLY)
    bench.write("results/benchmarks/map_reads.tsv", "s\th:m:s\tmax_rss\n1198\t0:19:58\t2048\n")
    bench("import", "results")
    assert bench.only_run()["work_seconds"] == 1198


@pytest.mark.parametrize("sample", [SEFF, STEPS_ONLY], ids=["seff", "efficiency"])
@given(edits=EDITS)
def test_a_damaged_file_is_read_or_refused_and_never_crashes(bench, sample, edits):
    with suppress(InputError):
        jobs = [job for launch in bench.read_all(damaged(sample, edits)) for job in launch.jobs]
        assert all(value >= 0 for job in jobs for value in job.measures.values())
