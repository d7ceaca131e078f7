"""A wrapped job's GPU figures, through the real nvidia-ml-py and a stand-in for the driver's library."""

import ctypes
import json
import os
import subprocess
import sys
from pathlib import Path

import pynvml
import pytest

from datapilot.probe.gpu import GpuUse

GIB = 2**30
OWN, OWN_TOO, OTHER = 10, 11, 99
BUSY, MEMORY, ENERGY = "gpu_seconds", "peak_gpu_memory_bytes", "energy_joules"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("nvml") / "libnvidia-ml.so.1"
    source = Path(__file__).with_name("nvml.c")
    subprocess.run(["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, source], check=True)
    return path


def gpu(percent, joules, *processes):
    return f"gpu {percent} {joules * 1000 if joules >= 0 else -1} 0\n" + "".join(
        f"process {pid} {size} {own}\n" for pid, size, own in processes
    )


@pytest.fixture
def after(library, tmp_path, monkeypatch):
    """The figures after these states of the GPUs, sampled 2 s apart."""
    monkeypatch.setenv("FAKE_GPUS", str(state := tmp_path / "gpus"))
    monkeypatch.setattr(pynvml, "nvmlLib", ctypes.CDLL(library))

    def figures(*states, asked=False):
        state.write_text(states[0])
        use = GpuUse(pynvml, has_asked_for_gpus=asked)
        return [(state.write_text(one), use.sample(lambda pid: pid != OTHER, 2))[1] for one in states][-1]

    return figures


def test_a_gpu_of_its_own_gives_busy_time_memory_and_energy_between_other_jobs(after):
    assert after(
        gpu(100, 0, (OTHER, 9 * GIB, 100)),
        gpu(50, 1000, (OWN, GIB, 50)),
        gpu(100, 1400, (OWN, 2 * GIB, 60), (OWN_TOO, GIB, 40)),
        gpu(25, 1600, (OWN, GIB, 25)),
        gpu(0, 1650),
        gpu(100, 9000, (OTHER, 9 * GIB, 100)),
    ) == {BUSY: 1 + 2 + 0.5, MEMORY: 3 * GIB, ENERGY: 650}


def test_gpus_add_up_and_those_of_others_are_passed_over(after):
    others = gpu(100, 5, (OTHER, GIB, 100)) + gpu(-2, 0)
    assert after(
        gpu(100, 0, (OWN, GIB, 100)) + gpu(50, 0, (OWN, 4 * GIB, 50)) + others,
        gpu(100, 300, (OWN, 3 * GIB, 100)) + gpu(50, 200, (OWN, GIB, 50)) + others,
    ) == {BUSY: 6, MEMORY: 5 * GIB, ENERGY: 500}


def test_a_shared_gpu_gives_only_the_jobs_own_time_and_no_energy(after):
    assert after(
        gpu(100, 0, (OWN, GIB, 100)),
        gpu(100, 500, (OWN, GIB, 30), (OTHER, 9 * GIB, 70)),
        gpu(0, 900, (OWN, GIB, 0), (OTHER, 9 * GIB, 0)),
        gpu(100, 1400, (OWN, GIB, 100)),
    ) == {BUSY: 4.6, MEMORY: GIB}


@pytest.mark.parametrize(
    ("second", "known"),
    [
        (gpu(50, -1, (OWN, GIB, 50)), {BUSY, MEMORY}),
        (gpu(50, 3, (OWN, GIB, 50)), {BUSY, MEMORY}),
        (gpu(-1, 200, (OWN, GIB, 50)), {MEMORY, ENERGY}),
        (gpu(50, 200, (OWN, -1, 50)), {BUSY, ENERGY}),
        (gpu(50, 200, (OWN, GIB, -1), (OTHER, GIB, -1)), {MEMORY}),
    ],
    ids=["no counter", "counter reset", "no rates", "no memory", "shared without samples"],
)
def test_a_figure_with_a_gap_is_absent(after, second, known):
    assert after(gpu(50, 100, (OWN, GIB, 50)), second, gpu(50, 300, (OWN, GIB, 50))).keys() == known


def test_zero_is_claimed_only_for_a_requested_gpu_that_nothing_used(after):
    assert after(gpu(0, 0), gpu(0, 90), asked=True) == {BUSY: 0}
    assert after(gpu(0, 0), gpu(0, 90)) == {}
    # From inside a container, the job's processes have other numbers or are not listed.
    assert after(gpu(80, 0), gpu(0, 90), asked=True) == {}
    assert after(gpu(0, 0, (OTHER, GIB, 0)), asked=True) == {}


WRAPPER = """
import os, sys
from datapilot.__main__ import main
from datapilot.probe import gpu, recorder
recorder.NVIDIA_DEVICE, gpu.SAMPLE_SECONDS = os.environ["FAKE_DEVICE"], 0.02
main()
"""
# It holds 1 GiB of a GPU that is half busy and draws 200 W, until its running record shows that it was seen.
LOAD = """
printf 'gpu 50 0 200\\nprocess %s 1073741824 50\\n' $$ > next && mv next "$FAKE_GPUS"
until grep -rqs peak_gpu_memory "$DATAPILOT_DATA_DIR"; do sleep 0.05; done
"""


@pytest.fixture
def wrap(bench, library):
    (bench.folder / "gpus").write_text(gpu(0, 0))
    (bench.folder / "wrapper.py").write_text(WRAPPER)

    def jobs(*command, **variables):
        environment = os.environ | {
            "DATAPILOT_DATA_DIR": str(bench.folder / "data"),
            "LD_LIBRARY_PATH": str(library.parent),
            "FAKE_GPUS": str(bench.folder / "gpus"),
            "FAKE_DEVICE": os.devnull,
        }
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        words = [sys.executable, "wrapper.py", "job", "--step", "outer", "--", *command]
        done = subprocess.run(
            words, env=environment | variables, capture_output=True, text=True, timeout=120, check=True
        )
        assert done.stderr == ""
        return {job["step"]: job for job in json.loads(bench("export", "--level", "job", "--format", "json").stdout)}

    return jobs


def test_a_wrapped_job_gets_its_gpu_and_the_job_around_it_does_not(wrap):
    jobs = wrap(sys.executable, "wrapper.py", "job", "--step", "train", "--", "sh", "-c", LOAD)
    train = jobs["train"]
    assert train[MEMORY] == GIB
    assert 0 < train[BUSY] < train["work_seconds"]
    assert train[ENERGY] / train[BUSY] == pytest.approx(200 / 0.5, rel=0.5)
    assert [jobs["outer"][column] for column in (BUSY, MEMORY, ENERGY)] == [None] * 3


@pytest.mark.parametrize("fault", [{"LD_LIBRARY_PATH": ""}, {"FAKE_DEVICE": "/no/such/device", "FAKE_GPUS": ""}])
def test_a_job_is_recorded_without_a_driver_and_nvml_is_left_alone_without_a_device(wrap, fault):
    # The stand-in crashes if it is asked anything without its file.
    (job,) = wrap("sleep", "0.6", **fault).values()
    assert (job["status"], job[BUSY]) == ("completed", None)
