"""`datapilot snakemake` on real Snakemake."""

import csv
import importlib.util

import pytest

from datapilot.cli.snakemake import runs_nothing
from tests.engines.support import MIB, in_both_orders, jobs_of
from tests.support.site import Site
from tests.support.tools import require

SNAKEFILE = """
rule all:
    input: "copy.x", "scripted", "inline", "shaded", "flaky", "nested"

rule make:
    output: "made.{sample}"
    shell: "head -c 8388608 /dev/zero > {output}"

rule copy:
    input: "made.{sample}"
    output: "copy.{sample}"
    threads: 2
    resources: mem_mib=300
    benchmark: "benchmarks/copy/{sample}.tsv"
    shell: "dd if={input} of={output} status=none; echo $OMP_NUM_THREADS $0 > seen; env > environment; sleep 0.7"

rule scripted:
    output: "scripted"
    script: "script.py"

rule inline:
    input: "made.x"
    output: "inline"
    run:
        with open(input[0], "rb") as source, open(output[0], "wb") as target:
            target.write(source.read())
        shell("cat {input} >> {output}")

rule shaded:
    input: "made.x"
    output: "shaded"
    shadow: "minimal"
    resources: mem_mib=200
    shell: "dd if={input} of={output} status=none"

rule flaky:
    output: "flaky"
    retries: 1
    shell: "test -e tried || {{ touch tried; false | true; }}; touch {output}"

rule nested:
    output: "nested"
    shell: "datapilot job -- touch {output}"
"""
SCRIPT = 'open(snakemake.output[0], "wb").write(bytes(3 * 2**20))\n'
QUICK = ("--cores=2", "--scheduler=greedy")


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("snakemake"))
    site.write("Snakefile", SNAKEFILE)
    site.write("script.py", SCRIPT)
    labels = ("--run", "r", "--compute", "here", "--instance-type", "m5.large", "--outputs", "copy.*")
    site("snakemake", *labels, "--", *QUICK, "--benchmark-extended")
    return site


@pytest.fixture(scope="module")
def jobs(launched):
    return {(job.name, job.attempt): job for job in jobs_of(launched, "r")}


def test_every_job_is_recorded_once_under_its_rule(launched, jobs):
    steps = sorted(job.step for job in jobs_of(launched, "r"))
    assert steps == ["copy", "flaky", "flaky", "inline", "make", "nested", "scripted", "shaded"]
    assert launched.metrics().one("datapilot_run_file_size_bytes", compute="here", role="output") == 8 * MIB
    copy = jobs["copy (sample=x)", 1]
    facts = {"cpus": 2, "threads": 2, "memory_bytes": 300 * MIB, "input_bytes": 8 * MIB}
    assert facts.items() <= copy.measures.items()
    assert copy.details["instance_type"] == "m5.large"


@pytest.mark.parametrize(("name", "mebibytes"), [("copy (sample=x)", 8), ("shaded", 8), ("inline", 16)])
def test_io_is_the_jobs_own_without_snakemakes_start(jobs, name, mebibytes):
    for column in ("read_bytes", "written_bytes"):
        assert jobs[name, 1].measures[column] == pytest.approx(mebibytes * MIB, rel=0.02)


def test_a_job_that_snakemake_spawns_has_only_the_memory_that_it_asked_for(jobs):
    assert "memory_bytes" not in jobs["inline", 1].measures
    assert jobs["shaded", 1].measures["memory_bytes"] == 200 * MIB


def test_a_script_is_one_job(jobs):
    assert jobs["scripted", 1].measures["written_bytes"] >= 3 * MIB


def test_strict_mode_still_fails_a_job_and_its_retry_is_counted(jobs):
    assert [(jobs["flaky", n].status, jobs["flaky", n].exit_code) for n in (1, 2)] == [("failed", 1), ("completed", 0)]


def test_the_job_sees_nothing_of_its_wrapper(launched):
    threads, shell = (launched.folder / "seen").read_text().split()
    assert (threads, shell.rpartition("/")[2]) == ("2", "bash")
    assert "DATAPILOT_STEP" not in (launched.folder / "environment").read_text()


def test_benchmark_files_leave_out_the_wrapper_and_can_be_imported(launched, site):
    (row,) = csv.DictReader((launched.folder / "benchmarks/copy/x.tsv").read_text().splitlines(), delimiter="\t")
    # The wrapper and its recorder are two Pythons of 10 MiB each.
    assert 0 < float(row["max_rss"]) < 15
    site("import", launched.folder / "benchmarks", "--run", "imported")
    (job,) = jobs_of(site, "imported")
    assert (job.name, job.measures["input_bytes"]) == ("copy (sample=x)", 8 * MIB)
    assert job.measures["work_seconds"] == float(row["s"])


def test_importing_the_benchmarks_of_a_measured_launch_adds_nothing(site, tmp_path):
    rules = 'rule all:\n    input: "a", "b"\n'
    rules += 'rule a:\n    output: "a"\n    benchmark: repeat("benchmarks/a.tsv", 2)\n'
    rules += '    shell: "head -c 1048576 /dev/zero > a"\n'
    rules += 'rule b:\n    output: "b"\n    benchmark: "benchmarks/b.jsonl"\n    run: shell("touch b")\n'
    site.write("Snakefile", rules)
    site("snakemake", "--run", "r", "--", *QUICK)
    for ledger in in_both_orders(site, tmp_path, site.folder / "benchmarks"):
        assert list(ledger.runs()) == ["r"]
        written = sorted((job.step, round(job.measures["written_bytes"] / MIB)) for job in jobs_of(ledger, "r"))
        assert written == [("a", 1), ("a", 1), ("b", 0)]


def test_a_version_that_cannot_be_measured_runs_unchanged(site):
    # As Snakemake 7 is laid out. Its one rule calls the wrapper itself.
    site.write("old/snakemake/__init__.py", "")
    site.write(
        "old/snakemake/__main__.py", "import os, sys; os.system('datapilot job -- echo ' + sys.argv[1]); exit(3)"
    )
    result = site("snakemake", "--run", "r", "--", "target", env={"PYTHONPATH": str(site.folder / "old")}, check=False)
    assert (result.returncode, result.stdout, "running it unchanged" in result.stderr) == (3, "target\n", True)
    assert [job.step for job in jobs_of(site, "r")] == ["echo"]


def test_jobs_that_were_up_to_date_are_shown_and_a_dry_run_is_no_run(launched):
    before = launched.runs().keys()
    assert "Nothing to be done" in launched("snakemake", "--", "-n").stdout
    result = launched("snakemake", "--", *QUICK, "--forcerun", "flaky")
    (name,) = launched.runs().keys() - before
    assert name.startswith("snakemake-")
    assert [job.status for job in jobs_of(launched, name)] == ["cached"] * 6 + ["completed"]
    assert "6 jobs reused earlier results" in result.stderr


def test_a_job_that_snakemake_kills_dies(site):
    site.write(
        "Snakefile",
        """
rule reader:
    input: "stream"
    output: "result"
    shell: "cat {input}; exit 5"

rule writer:
    output: pipe("stream")
    shell: "echo > {output}; exec sleep 100"
""",
    )
    assert site("snakemake", "--run", "r", "--", *QUICK, check=False).returncode == 1
    jobs = {job.step: job for job in jobs_of(site, "r")}
    assert {step: job.exit_code for step, job in jobs.items()} == {"reader": 5, "writer": 137}
    assert "input_bytes" not in jobs["reader"].measures


def test_a_cluster_job_joins_the_run_without_inheriting_its_environment(site):
    require(importlib.util.find_spec("snakemake_executor_plugin_cluster_generic"), "Snakemake's cluster-generic plugin")
    site.write("Snakefile", 'rule far:\n    output: "made"\n    shell: "head -c 1048576 /dev/zero > {output}"\n')
    site.write("submit", '#!/bin/sh\nenv -i PATH="$PATH" HOME="$PWD" sh "$1" >&2\necho 1\n').chmod(0o755)
    cluster = (
        "--executor=cluster-generic",
        "--cluster-generic-submit-cmd=./submit",
        "--seconds-between-status-checks=1",
    )
    site("snakemake", "--run", 'it\'s "$r"', "--", "--jobs=1", "--scheduler=greedy", *cluster)
    (job,) = jobs_of(site, 'it\'s "$r"')
    assert (job.step, job.measures["written_bytes"]) == ("far", MIB)


@pytest.mark.parametrize(
    "flag", ["-n", "-np", "-Fn", "--dry-run", "--dag", "--list-rules", "--report=r.zip", "--unlock"]
)
def test_calls_that_run_nothing(flag):
    assert runs_nothing(["-c1", flag])


def test_calls_that_run_jobs():
    assert not runs_nothing(["-pk", "-c4", "--nolock", "--notemp", "--latency-wait", "-T", "--report-after-run", "dag"])
