"""A job inside a job, and a run inside a sweep's trial: everything counts once."""

import shlex
import subprocess
import sys
import time

import pytest

from tests.support.tools import require, wait_for

MIB = 2**20


def write(mebibytes):
    return f"dd if=/dev/zero of=/dev/null bs=1M status=none count={mebibytes}"


def python(code):
    return shlex.join([sys.executable, "-ISc", code])


def by_step(site, run="r"):
    return {job["step"]: job for job in site.show(run)["job_details"]}


def nest(site, script, *flags, **options):
    return site("job", "--run", "r", "--step", "outer", *flags, "--", "bash", "-c", script, **options)


def test_each_byte_belongs_to_the_innermost_job(site):
    deep = f"{write(4)}; datapilot job --step deep -- {write(8)}; true"
    script = f"{write(1)}; datapilot job --step inner -- {write(2)}; datapilot job --step middle -- sh -c '{deep}'"
    # The last command takes the shell's place, with the shell's counters.
    nest(site, f"{script}; {write(16)}; exec datapilot job --step last -- {write(32)}", "--storage", "nfs")
    jobs = by_step(site)
    for column in ("read_bytes", "written_bytes"):
        found = {step: job[column] / MIB for step, job in jobs.items()}
        assert found == pytest.approx({"outer": 17, "inner": 2, "middle": 4, "deep": 8, "last": 32}, abs=0.05)
    assert [(name, run["storage"]) for name, run in site.runs().items()] == [("r", "nfs")]


def test_cpu_memory_and_work_are_the_inner_jobs_alone(site):
    burn = python("import time\nheld = b'x' * (200 << 20)\nwhile time.process_time() < 1: pass")
    began = time.monotonic()
    nest(site, f"sleep 0.3; datapilot job --step inner -- {burn}; true")
    took, jobs = time.monotonic() - began, by_step(site)
    inner, outer = jobs["inner"], jobs["outer"]
    assert outer["cpu_seconds"] < 0.2 < 1 <= inner["cpu_seconds"]
    assert outer["peak_resident_memory_bytes"] < 40 * MIB < 200 * MIB < inner["peak_resident_memory_bytes"]
    assert 0.29 <= outer["work_seconds"] <= took - inner["work_seconds"]


def test_many_at_once(site):
    began = time.monotonic()
    nest(site, f"sleep 0.3; for _ in $(seq 40); do datapilot job -- sh -c '{write(3)}; sleep 1' & done; wait")
    took, run = time.monotonic() - began, site.runs()["r"]
    assert run["jobs"] == 41
    assert run["written_bytes"] == pytest.approx(120 * MIB, rel=0.001)
    assert 0.29 <= by_step(site)["outer"]["work_seconds"] <= took - 1


def test_an_inner_job_that_fails_keeps_its_figures_and_its_exit_code(site):
    result = nest(site, f"datapilot job --step inner -- sh -c '{write(5)}; exit 3'; echo $?")
    jobs = by_step(site)
    assert (result.stdout, jobs["outer"]["status"], jobs["inner"]["status"]) == ("3\n", "completed", "failed")
    assert (round(jobs["inner"]["written_bytes"] / MIB), round(jobs["outer"]["written_bytes"] / MIB)) == (5, 0)


def test_what_outlives_its_job_counts_once(site):
    lingering = f"({write(6)}; touch ready; until [ -e stop ]; do sleep 0.05; done) >/dev/null 2>&1 &"
    wait = "until [ -e ready ]; do sleep 0.05; done"
    nest(site, f"datapilot job --step left -- sh -c '{lingering} {wait}'; touch stop; sleep 0.2")
    assert site.runs()["r"]["written_bytes"] == pytest.approx(6 * MIB, rel=0.01)


def test_an_inner_job_that_outlives_the_outer_one(site):
    inner = f"{write(7)}; touch ready; until [ -e stop ]; do sleep 0.05; done"
    nest(site, f"datapilot job -- sh -c '{inner}' >/dev/null 2>&1 & until [ -e ready ]; do sleep 0.05; done")
    site.write("stop", "")
    wait_for(lambda: by_step(site).get("sh", {}).get("status") == "completed")
    assert site.runs()["r"]["written_bytes"] == pytest.approx(7 * MIB, rel=0.01)


def test_inside_a_run_and_with_the_outer_jobs_ledger(site):
    script = f"datapilot job -- {write(3)}; true"
    site("run", "--run", "r", "--", "datapilot", "job", "--", "sh", "-c", script)
    assert (site.runs()["r"]["jobs"], round(site.runs()["r"]["written_bytes"] / MIB)) == (2, 3)
    nest(site, f"cd /; {script}", "--data-dir", "other")
    assert len(list((site.folder / "other/spool").glob("*.jsonl"))) >= 2
    assert list(site.runs()) == ["r"]


@pytest.mark.parametrize("flags", ["--run apart", "--storage other", "--data-dir other"])
def test_a_job_that_asks_to_be_apart_is_counted_by_the_outer_one(site, flags):
    nest(site, f"datapilot job {flags} -- {write(3)}; true")
    assert (list(by_step(site)), round(site.runs()["r"]["written_bytes"] / MIB)) == (["outer"], 3)


def test_from_another_user_namespace_the_outer_job_counts_it(site):
    require(subprocess.run(["unshare", "-r", "true"], check=False).returncode == 0, "user namespaces")
    result = nest(site, f"unshare -r datapilot job --run r -- {write(3)}; true")
    assert (site.runs()["r"]["jobs"], round(site.runs()["r"]["written_bytes"] / MIB)) == (1, 3)
    assert "unmeasured" in result.stderr
