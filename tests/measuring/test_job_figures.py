"""`datapilot job` against workloads whose true use is known, as this user and as an unprivileged one."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from datapilot.model.records import Quality
from datapilot.probe import procfs, recorder, usage
from tests.support.site import Site
from tests.support.tools import PROJECT, require, tool

MIB = 2**20
NOBODY = 65534
# What the kernel reads of a static program in order to start it.
START_UP = {"bytes": 2048, "calls": 4}


@pytest.fixture(scope="module")
def stage():
    """A folder that anyone may use, with the workloads and a copy of the package."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        source = Path(__file__).with_name("workload.c")
        subprocess.run([tool("cc"), "-O1", "-static", "-pthread", source, "-o", folder / "workload"], check=True)
        shutil.copytree(PROJECT / "exporter/datapilot", folder / "datapilot")
        yield folder


@pytest.fixture(scope="module", params=["own user", "nobody"])
def measure(request, stage):
    site = Site(stage / request.param)
    site.folder.chmod(0o777)

    def run(workload, program="workload"):
        arguments = ["job", "--run", f"{program}-{workload}", "--", stage / program, workload]
        if request.param == "nobody" and os.geteuid() == 0:
            # The virtual environment may lie where that user cannot go, and `job` needs no package from it.
            require(os.path.exists("/usr/bin/python3"), "the system's python3")
            environment = {"PYTHONPATH": str(stage), "DATAPILOT_DATA_DIR": str(site.data_dir), "DATAPILOT_CONFIG": ""}
            as_nobody = {"user": NOBODY, "group": NOBODY, "extra_groups": []}
            command = ["/usr/bin/python3", "-m", "datapilot", *arguments]
            subprocess.run(command, env=environment, cwd=site.folder, check=False, **as_nobody)
        else:
            site(*arguments, check=False)
        (job,) = site.show(f"{program}-{workload}")["job_details"]
        return job

    return run


def assert_read(job, size, calls):
    assert size <= job["read_bytes"] <= size + START_UP["bytes"]
    assert calls <= job["read_syscalls"] <= calls + START_UP["calls"]


def test_a_brief_job_is_counted_in_full(measure):
    job = measure("brief")
    assert_read(job, MIB, 16)
    assert (job["written_bytes"], job["write_syscalls"]) == (0, 0)
    assert 0.02 <= job["cpu_seconds"] < 0.04
    assert (job["status"], job["exit_code"]) == ("completed", 0)


def test_500_short_lived_children_all_count(measure):
    job = measure("children")
    assert_read(job, 500 * MIB, 8000)
    assert job["cpu_seconds"] >= 500 * 0.002


def test_every_stage_of_a_pipeline_counts(measure):
    job = measure("pipeline")
    assert (job["written_bytes"], job["write_syscalls"]) == (3 * 64 * MIB, 3072)
    assert job["disk_written_bytes"] < MIB


def test_context_switches_of_all_threads_count(measure):
    job = measure("threads")
    # On a busy machine a few sleeps are over before the thread has left the CPU.
    assert job["voluntary_context_switches"] == pytest.approx(4000, rel=0.05)
    assert job["involuntary_context_switches"] is not None


def test_a_50_ms_spike_is_the_peak_and_not_the_end(measure):
    job = measure("spike")
    assert job["peak_resident_memory_bytes"] == pytest.approx(300 * MIB, rel=0.02)
    assert job["resident_memory_bytes"] < 5 * MIB
    assert job["virtual_memory_bytes"] < 5 * MIB


def test_concurrent_children_add_up(measure):
    job = measure("concurrent")
    assert job["peak_resident_memory_bytes"] == pytest.approx(400 * MIB, rel=0.02)
    assert job["peak_virtual_memory_bytes"] == pytest.approx(400 * MIB, rel=0.03)


@pytest.mark.parametrize(("workload", "mebibytes"), [("shared", 200), ("spawning", 200), ("copying", 300)])
def test_memory_counts_once_while_it_is_shared_and_again_once_it_is_copied(measure, workload, mebibytes):
    assert measure(workload)["peak_resident_memory_bytes"] == pytest.approx(mebibytes * MIB, rel=0.05)


@pytest.mark.parametrize("workload", ["orphan", "survivor"])
def test_an_orphan_counts_whether_or_not_it_outlives_the_job(measure, workload, stage):
    job = measure(workload)
    assert (job["written_bytes"], job["write_syscalls"]) == (64 * MIB, 1024)
    on_a_disk = subprocess.check_output(["stat", "-fc%T", stage], text=True).strip() != "tmpfs"
    assert job["disk_written_bytes"] == pytest.approx(64 * MIB * on_a_disk, rel=0.02)


def test_a_killed_job_keeps_its_figures(measure):
    job = measure("killed")
    assert (job["status"], job["exit_code"], job["written_bytes"]) == ("failed", 128 + 9, 32 * MIB)
    assert job["peak_resident_memory_bytes"] == pytest.approx(100 * MIB, rel=0.02)


def test_a_program_that_closes_its_proc_files_is_still_exact(measure, stage):
    # The kernel makes a program that its user cannot read non-dumpable.
    if not (stage / "sealed").exists():
        shutil.copy(stage / "workload", stage / "sealed")
        (stage / "sealed").chmod(0o111)
    assert_read(measure("children", "sealed"), 500 * MIB, 8000)


def test_what_ran_before_an_exec_is_not_the_jobs(site, stage):
    script = f"{stage}/workload children; exec datapilot job --run r -- {stage}/workload brief"
    subprocess.run(["sh", "-c", script], env=site.environment, check=True)
    assert_read(site.show("r")["job_details"][0], MIB, 16)


def test_the_wrappers_own_size_is_not_given_as_a_small_jobs_peak(site, stage):
    site("job", "--run", "r", "--", stage / "workload", "ten", "1")
    # Ten processes of well under a MiB each; the Python that starts them has about ten.
    assert 0 < site.show("r")["peak_resident_memory_bytes"] < 8 * MIB


def test_the_tree_is_found_on_kernels_without_children_files(stage, monkeypatch):
    monkeypatch.setattr(usage.os.path, "exists", lambda path: False)
    tree = usage.ProcessTree()
    monkeypatch.undo()
    with subprocess.Popen(["sh", "-c", "sleep 60 & echo $!; read line; kill $!"], stdin=-1, stdout=-1) as shell:
        sleeper = int(shell.stdout.readline())
        assert list(tree.statuses(shell.pid, set())) == [sleeper]
        shell.communicate(b"\n")


def test_proc_files_are_read_by_name():
    assert procfs.parse_io(b"syscw: 4\nwchar: 2\ncancelled_write_bytes: 9\nrchar: 1\n") == {
        "read_bytes": 1,
        "written_bytes": 2,
        "write_syscalls": 4,
    }
    status = b"Name:\tVmRSS: 7 (a) b\nVmRSS:\t    1234 kB\nThreads:\t3\n"
    assert [procfs.field(status, key) for key in (b"\nVmRSS:", b"\nThreads:", b"\nVmHWM:")] == [1234, 3, 0]


def test_the_wrapper_states_the_quality_that_the_ledger_knows():
    assert recorder.MEASURED == Quality.MEASURED
