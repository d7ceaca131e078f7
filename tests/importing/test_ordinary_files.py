"""Ordinary files that are easily misread, by kind of fault. The files in cases/ are made up."""

import json
import shutil
from pathlib import Path

import pytest

from tests.importing.files import FULL, task, trace, without
from tests.slurm.listings import job_rows, listing

CASES = Path(__file__).with_name("cases")
KIB, MIB, GIB = 2**10, 2**20, 2**30
WORK, CPU, PEAK, VIRTUAL = "work_seconds", "cpu_seconds", "peak_resident_memory_bytes", "peak_virtual_memory_bytes"


def exported(bench, *columns):
    """Every job's values, in order."""
    rows = json.loads(bench("export", "--level", "job", "--format", "json").stdout)
    return sorted((tuple(row[column] for column in columns) for row in rows), key=str)


def said(result):
    return " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("case", "columns", "jobs", "runs", "note"),
    [
        ("shifted-cells/wide-cputime.txt", ("step", PEAK), [("assemble", 50 * GIB), ("polish", 2 * GIB)], 2, ""),
        ("shifted-cells/wide-elapsed.txt", (WORK,), [(120,), (957_600,)], 2, ""),
        ("shifted-cells/comma-delimiter.csv", ("step", "node"), [("solve", "elm02"), ("solve", "elm[01,04]")], 2, ""),
        ("shifted-cells/line-break.psv", (WORK, CPU), [(300, 270), (60, 50)], 2, ""),
        ("cut-values/job-names.txt", (WORK,), [(60,), (7200,)], 2, "Job names are cut short"),
        ("cut-values/array-step-ids.txt", (WORK, PEAK), [(240, GIB), (360, 2 * GIB)], 1, ""),
        ("cut-values/total-cpu.txt", (WORK, CPU), [(28_800, None)], 1, "totalcpu are cut short"),
        ("counted-twice/carbon-trace", (WORK, "co2e_grams"), [(300, 0.78), (60, 0.39)], 1, ""),
        ("counted-twice/carbon-report", (WORK,), [(300,), (60,)], 1, ""),
        ("counted-twice/joined", (WORK,), [(120.5,), (200.25,), (30.25,)], 1, "summary.tsv joins the files"),
        ("false-zeros/unsampled.psv", (WORK, PEAK, VIRTUAL), [(120, 512 * MIB, None), (9, None, None)], 2, ""),
        ("false-zeros/never-started.psv", (WORK, "pending_seconds"), [(None, 2700)], 1, ""),
        ("false-zeros/benchmark-cpu.tsv", (CPU, "disk_read_bytes"), [(None, 4200 * MIB)], 1, ""),
        (
            "false-zeros/trace-memory.txt",
            (PEAK, VIRTUAL, "read_bytes"),
            [(512 * MIB, GIB, 300 * MIB), (None, None, 80 * KIB)],
            1,
            "",
        ),
        ("negative-times/end-before-start.psv", (WORK,), [(300,), (None,)], 2, "negative times"),
        ("negative-times/clocks-go-back.psv", (WORK, "full_seconds"), [(1200, 1800)], 1, "daylight saving"),
        ("negative-times/trace-realtime.txt", (WORK, CPU), [(10, 9), (None, None)], 1, "negative times"),
        ("wrong-field/requested-cpus.psv", ("cpus", "memory_bytes"), [(36, 4 * GIB)], 1, ""),
        ("wrong-field/snakemake-uuid.psv", ("step",), [("map_reads",), ("map_reads",), ("report",)], 1, ""),
        ("side-actions/one-run", (WORK,), [(750,)], 1, "belong to no step were left out: 1"),
        ("side-actions/two-runs", (WORK,), [(60,), (90,)], 2, ""),
        ("unhelpful-messages/relative-times.psv", (WORK, "started_at"), [(1800, None)], 1, "SLURM_TIME_FORMAT"),
    ],
    ids=lambda value: value if isinstance(value, str) and "/" in value else "",
)
def test_each_case_has_its_right_figures(bench, case, columns, jobs, runs, note):
    assert note in said(bench("import", CASES / case, "--timezone", "Europe/Berlin"))
    assert exported(bench, *columns) == jobs
    assert len(bench.runs()) == runs


def in_columns(widths, *rows):
    """As sacct prints them: a span spills over its column, and anything else is cut."""

    def cell(name, width, text):
        fits = len(text) <= width or name in ("Elapsed", "CPUTime", "Timelimit")
        text = text if fits else f"{text[: width - 1]}+"
        return text.ljust(width) if name == "JobID" else text.rjust(width)

    lines = [list(widths), ["-" * width for width in widths.values()], *(row.split("|") for row in rows)]
    return "".join(" ".join(map(cell, widths, widths.values(), line)) + " \n" for line in lines)


USAGE = {"JobID": 12, "JobName": 10, "Partition": 10, "State": 10, "Elapsed": 10, "CPUTime": 10, "MaxRSS": 10}


def test_a_row_can_spill_twice(bench):
    spans = "COMPLETED|11-00:00:00|123-00:00:00"
    bench.load(in_columns(USAGE, f"1|a|long|{spans}|", f"1.batch|batch||{spans}|1048576K") * 2)
    assert exported(bench, WORK, PEAK) == [(950_400, GIB)]


def test_a_terminals_colours_are_no_part_of_the_text(bench):
    bench.load(in_columns(USAGE, "1|a|p|COMPLETED|00:01:00||").replace("COMPLETED", "\x1b[32mCOMPLETED\x1b[0m"))
    assert exported(bench, "status", WORK) == [("completed", 60)]


def test_one_cut_step_leaves_the_jobs_figure_unknown(bench):
    rest = "COMPLETED|00:01:00|00:01:00"
    result = bench.load(in_columns(USAGE, f"1|a|p|{rest}|", f"1.batch|batch||{rest}|1K", f"1.0|b||{rest}|1073741824K"))
    assert "maxrss are cut short" in said(result)
    assert exported(bench, WORK, PEAK) == [(60, None)]


def test_a_cut_id_is_a_step_only_where_the_row_shows_it(bench):
    rest = "COMPLETED|00:01:00|00:01:00"
    job = f"52005000_10|a|p|{rest}|"
    assert "is cut short" in said(bench.load(in_columns(USAGE, job, f"52005000_1000|a|p|{rest}|"), status=1))
    bench.load(in_columns(USAGE, job, f"52005000_10.0|solver||{rest}|2G"))
    assert exported(bench, PEAK) == [(2 * GIB,)]


def test_the_pasted_command_is_not_the_header(bench):
    bench.load("$ sacct -P -o JobName,JobID,State,Elapsed\nJobName|JobID|State|Elapsed\na|1|COMPLETED|00:01:00\n")
    assert exported(bench, "step", WORK) == [("a", 60)]


def test_lists_keep_their_commas(bench):
    fields = ["JobID", "JobName", "State", "AllocTRES", "ElapsedRaw", "NodeList"]
    bench.load(listing(job_rows(1, "a,b", NodeList="elm[01,04-06],oak1")[:1], fields=fields, separator=","))
    assert exported(bench, "step", "cpus", "memory_bytes", "node") == [("a,b", 2, GIB, "elm[01,04-06],oak1")]


@pytest.mark.parametrize("separator", "|\t")
@pytest.mark.parametrize("place", range(6))
@pytest.mark.parametrize("field", ["SubmitLine", "Comment"])
def test_line_breaks_may_be_in_any_column(bench, field, place, separator):
    fields = ["JobID", "JobName", "State", "ElapsedRaw", "TRESUsageInTot"]
    fields.insert(place, field)
    rows = (job_rows(n, work=n, read=10 * n, **{field: "cd ref &&\n\n# then\n3 times\nmake"}) for n in (1, 2))
    jobs = [launch.jobs[0] for launch in bench.read_all(listing(*rows, fields=fields, separator=separator))]
    assert [(job.step, job.measures[WORK], job.measures["read_bytes"]) for job in jobs] == [
        *(("align", 1, 10), ("align", 2, 20))
    ]


@pytest.mark.parametrize(
    ("batch", "expected"),
    [("mem=0,fs/disk=0|fs/disk=0", (None, None, None)), ("mem=1M,fs/disk=9|fs/disk=0", (MIB, 9, 0))],
)
def test_zeros_count_only_for_a_job_that_was_sampled(bench, batch, expected):
    rows = ["1|COMPLETED|9||", f"1.batch|COMPLETED|9|{batch}", "1.extern|COMPLETED|9|mem=4K,fs/disk=0|fs/disk=0"]
    bench.load("\n".join(["JobID|State|ElapsedRaw|TRESUsageInTot|TRESUsageOutTot", *rows, ""]))
    assert exported(bench, PEAK, "read_bytes", "written_bytes") == [expected]


def test_a_start_long_before_the_submission_gives_no_wait(bench):
    bench.load(listing(job_rows(1, wait=-1, work=600), job_rows(2, wait=-300, work=600)))
    assert exported(bench, "pending_seconds", WORK, "full_seconds") == [(-1, 600, 599), (None, 600, None)]


def test_of_snakemakes_comment_only_the_rule_is_kept(bench):
    name = "rna_3f2b8c1e-7a44-4d0b-9c55-0e6a1d2b7f90"
    rows = job_rows(1, name, Comment="rule_call_snps_wildcards_patient7"), job_rows(2, "own", Comment="rule_secret")
    bench.load(listing(*rows))
    assert exported(bench, "run", "step") == [("rna-3f2b8c1e", "call_snps"), ("slurm-2", "own")]
    stored = b"".join(path.read_bytes() for path in (bench.folder / "data").iterdir() if path.is_file())
    assert b"patient7" not in stored
    assert b"secret" not in stored


def test_launches_with_the_same_names_stay_apart_and_a_carbon_trace_alone_is_read(bench):
    bare = without(FULL, "hash", "submit", "start", "complete")
    bench.write("both/a/trace.txt", trace([task(1, work=10_000)]))
    bench.write("both/b/trace.txt", trace([task(1, work=20_000)], bare))
    bench("import", "both", *(CASES / "counted-twice/carbon-trace").glob("co2*"))
    assert sorted(run[WORK] for run in bench.runs().values()) == [10, 20, 360]


def test_joined_benchmarks_in_any_shape_count_once(bench):
    folder = shutil.copytree(CASES / "counted-twice/joined", bench.folder / "joined") / "benchmarks"
    (folder / "all.csv").write_text("s;max_rss\n120,5;900,1\n30,25;310,7\n")
    for name in "ab":
        (folder / f"short_{name}.tsv").write_text("s\th:m:s\tmax_rss\n" + "0.01\t0:00:00\t0\n" * 2)
    bench("import", folder)
    assert (bench.only_run()["jobs"], bench.only_run()[WORK]) == (7, pytest.approx(351.04))


def test_a_joined_table_alone_is_read_without_its_units_and_totals(bench):
    header, *rows = (CASES / "counted-twice/joined/benchmarks/summary.tsv").read_text().splitlines()
    bench.load("\n".join([header, "\t\ts\t\tMB", *rows, "Total\t\t351\t\t2161.1", ""]))
    assert exported(bench, "step", WORK) == [("align", 120.5), ("align", 200.25), ("sort", 30.25)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CASES / "unhelpful-messages/no-header.psv", "sacct's rows with no header"),
        ("52130     merge  COMPLETED   00:03:00\n", "sacct's rows with no header"),
        (CASES / "unhelpful-messages/no-job-id.txt", "lacks JobID"),
        ("JobID,JobName,NodeList,State\n1,solve,elm01,oak02,COMPLETED\n", "another --delimiter"),
        (in_columns(USAGE, "1|a|p|COMPLETED|00:01:00||").replace("1    ", "1 "), "does not line up"),
        ('```json\n{"jobs": []}\n```\n', "a code fence above its JSON"),
        ("step,work_seconds\na,-3\n", "work_seconds '-3' is negative"),
        (next((CASES / "counted-twice/carbon-report").glob("*.html")), "report of the nf-co2footprint plugin"),
        (
            "TIMESTAMP          \tDURATION\tRUN NAME  \tSTATUS\tREVISION ID\tSESSION ID\tCOMMAND\n"
            "2026-02-03 09:00:00\t2.1s    \tcalm_otter\tOK    \t5f2a       \t0a1b      \tnextflow run main.nf\n",
            "the list of launches that `nextflow log` prints",
        ),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_refusal_names_the_true_cause(bench, content, cause):
    assert cause in said(bench.load(content.read_bytes() if isinstance(content, Path) else content, status=1))
    assert not bench.runs()


def test_a_span_among_seconds_is_seconds(bench):
    result = json.loads(bench("cluster", CASES / "cluster-cells/span-among-seconds.csv", "--format", "json").stdout)
    assert result["unusual"] == [{"row": 11, "feature": "work_seconds", "value": 3600, "usual": 61.5}]


def test_prices_are_figures_and_an_unread_column_is_named(bench):
    prices = (CASES / "cluster-cells/currency.csv").read_text()
    after = "\n".join(line.replace("$", "") + " €" * ("$" in line) for line in prices.splitlines())
    for text in (prices, after):
        groups = json.loads(bench("cluster", bench.write("t.csv", text), "--format", "json").stdout)["assignments"]
        assert [len(set(part)) for part in (groups[::2], groups[1::2], groups)] == [1, 1, 2]
    assert "kinds: cost" in said(bench("cluster", bench.write("t.csv", prices.replace("$", "about "))))
