"""The agent's arithmetic, on real processes that do as they are told between samples."""

import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from datapilot.probe.agent.sampling import JobSampler, SharedPages
from tests.support.tools import wait_for

MIB = 2**20
PRELUDE = """
import os, signal, sys
def write(mebibytes):
    with open("/dev/null", "wb", 0) as sink:
        sink.write(bytes(mebibytes << 20))
def pause():
    os.write(1, b".")
    os.read(0, 1)
"""


@contextmanager
def job(script):
    """Each `step` lets the script run to its next pause or its end, and samples."""
    pages = SharedPages()
    sampler, pipes = JobSampler(pages), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-ISc", f"{PRELUDE}pause()\n{script}"], **pipes) as process:
        process.stdout.read(1)
        sampler.add({process.pid})

        def again():
            sampler.sample()
            pages.read_some()
            return dict(sampler.measures)

        def step():
            process.stdin.write(b".")
            if not process.stdout.read(1):
                process.wait()
            return again()

        step.pid, step.again = process.pid, again
        yield step


def written(measures):
    return round(measures["written_bytes"] / MIB)


def test_a_reaped_child_counts_once_with_what_it_did_after_its_last_sample():
    script = "if not os.fork(): write(10); pause(); write(5); os._exit(0)\nos.wait(); pause(); write(1); pause()"
    with job(script) as step:
        assert [written(step()) for _ in range(4)] == [10, 15, 16, 16]


def test_a_child_that_nobody_reaps_keeps_its_last_reading_and_later_io_adds_to_it():
    script = """
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
if not os.fork(): write(10); pause(); os._exit(0)
try: os.wait()
except ChildProcessError: pause(); write(3); pause()"""
    with job(script) as step:
        assert [written(step()) for _ in range(3)] == [10, 10, 13]


def test_an_orphan_is_followed_after_its_parent_has_gone():
    script = """
if not os.fork():
    if not os.fork():
        write(10); pause(); parent = os.getppid(); os.kill(parent, signal.SIGKILL)
        while os.path.exists(f"/proc/{parent}"): pass
        write(4); pause(); os._exit(0)
    signal.pause()
os.wait(); signal.pause()"""
    with job(script) as step:
        try:
            assert [written(step()) for _ in range(2)] == [10, 14]
        finally:
            psutil.Process(step.pid).kill()


def test_every_io_counter_is_the_kernels():
    with job("write(2); write(1); pause()") as step:
        measures, truth = step(), psutil.Process(step.pid).io_counters()
    columns = (
        "read_syscalls",
        "write_syscalls",
        "disk_read_bytes",
        "disk_written_bytes",
        "read_bytes",
        "written_bytes",
    )
    assert [measures[column] for column in columns] == list(truth)


def test_a_peak_between_two_samples_is_found():
    with job("pause(); held = b'x' * (150 << 20); del held; pause()") as step:
        step()
        step()
        # With huge pages the peak costs few faults, and is looked for only now and then.
        measures = wait_for(lambda: (m := step.again())["peak_resident_memory_bytes"] > 150 * MIB and m)
    assert measures["resident_memory_bytes"] < 30 * MIB


def test_pages_that_forked_workers_share_count_once():
    script = """held = b'x' * (100 << 20)
for _ in range(3):
    if not os.fork(): signal.pause()
pause()"""
    with job(script) as step:
        try:
            step()
            assert step.again()["peak_resident_memory_bytes"] == pytest.approx(110 * MIB, rel=0.15)
        finally:
            for worker in psutil.Process(step.pid).children():
                worker.kill()
