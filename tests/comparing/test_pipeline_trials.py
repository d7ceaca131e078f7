"""A trial that is a whole pipeline is one run, in which everything counts once."""

import json

import pytest

from tests.support.tools import tool

MIB = 2**20
WRITE = "dd if=/dev/zero of=/dev/null bs=1M status=none count="
SNAKEFILE = f"""
rule all:
    input: "a", "b"
rule a:
    output: touch("a")
    shell: "{WRITE}30"
rule b:
    output: touch("b")
    run: shell("{WRITE}50")
"""
MAIN_NF = f"""
process WRITE {{
    input: val count
    script: "{WRITE}$count"
}}
workflow {{ WRITE(channel.of(30, 50)) }}
"""


def sweep(site, command, repeats=1, **options):
    """The one run of each trial, and the first one's jobs."""
    file = site.write("s.yaml", json.dumps({"pipeline": "p", "command": command, "grid": {"repeats": repeats}}))
    trials = json.loads(site("sweep", file, "--format", "json", **options).stdout)
    runs = site.runs()
    assert runs.keys() == {trial["run"] for trial in trials}
    assert {(run["pipeline"], run["compute"], run["status"]) for run in runs.values()} == {("p", "local", "succeeded")}
    assert len(site.metrics().where("datapilot_run_info", compared="true")) == repeats
    return runs[trials[0]["run"]], site.show(trials[0]["run"])["job_details"]


def written(jobs):
    return sorted(round(job["written_bytes"] / MIB) for job in jobs)


def test_a_run_with_jobs_of_its_own(site):
    script = f"datapilot job -- {WRITE}30; datapilot job -- {WRITE}50; {WRITE}2"
    flags = "--run fixed --pipeline other --data-dir elsewhere"
    run, jobs = sweep(site, f"{WRITE}1; datapilot run {flags} -- sh -c '{script}'; sleep 0.5", repeats=2)
    assert written(jobs) == [3, 30, 50]
    assert 0.5 < run["work_seconds"] <= run["wall_seconds"]
    assert not (site.folder / "elsewhere").exists()


def test_a_run_without_jobs_is_measured_by_its_step(site):
    assert written(sweep(site, f"datapilot run -- {WRITE}30")[1]) == [30]


def test_snakemake(site):
    site.write("Snakefile", SNAKEFILE)
    run, jobs = sweep(site, f'{WRITE}1; datapilot snakemake -- -c1 --scheduler=greedy --directory "$SWEEP_DIR"')
    assert written(jobs) == [1, 30, 50]
    (step,) = (job for job in jobs if job["step"] not in ("a", "b"))
    # Snakemake's own start alone reads far more, and takes most of the time.
    assert (step["read_bytes"] < 2 * MIB, step["work_seconds"] < run["wall_seconds"] / 2) == (True, True)


def test_an_engine_whose_jobs_cannot_be_measured_is_measured_by_its_step(site):
    site.write("old/snakemake/__init__.py", "")
    site.write("old/snakemake/__main__.py", f"import os; os.system('{WRITE}30; sleep 1')")
    run, jobs = sweep(site, "PYTHONPATH=old datapilot snakemake")
    assert (written(jobs), run["work_seconds"] > 1) == ([30], True)


@pytest.mark.parametrize("before", ["", "datapilot run --"])
def test_nextflow(site, before):
    tool("nextflow")
    site.write("main.nf", MAIN_NF)
    variables = {"NXF_OFFLINE": "true", "NXF_HOME": str(site.folder / "home"), "NXF_DISABLE_CHECK_LATEST": "true"}
    run, jobs = sweep(site, f'{before} nextflow run main.nf -work-dir "$SWEEP_DIR"', env=variables)
    assert written(jobs) == [0, 30, 50]
    (step,) = (job for job in jobs if job["step"] != "WRITE")
    assert (step["cpu_seconds"] < 1, step["work_seconds"] < run["wall_seconds"] / 2) == (True, True)
