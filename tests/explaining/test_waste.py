"""Requested against used."""

import csv
import json

import pytest

from datapilot.model.records import Run
from tests.explaining.examples import GIB, T0, job, run, said
from tests.support.site import Samples
from tests.support.tools import CORPUS, needs_corpus

HOUR = 3600
JOBS = (
    job("big", (0, 0, 600, HOUR), cpus=8, cpu_seconds=2 * HOUR, memory_bytes=10 * GIB, peak_resident_memory_bytes=GIB),
    job("small", (0, 0, 0, HOUR), cpus=2, cpu_seconds=HOUR, memory_bytes=2 * GIB, peak_resident_memory_bytes=2 * GIB),
    job("unmeasured", (0, 0, 0, HOUR), cpus=5, memory_bytes=50 * GIB),
    job("unasked", (0, 0, 0, HOUR), cpu_seconds=HOUR, peak_resident_memory_bytes=GIB),
)
FIGURES = {"reserved_core_seconds": 15 * HOUR, "cpu_efficiency": 0.3, "memory_efficiency": 0.25}


def test_only_jobs_with_both_figures_count_and_the_worst_step_comes_first(desk, explained):
    desk.add(run("r", *JOBS))
    desk.price("{currency: EUR, compute: {hpc: {core_hour: 0.5, gb_hour: 0.1}}}")
    found = explained("r")
    assert found["waste"].items() >= FIGURES.items()
    steps = [(step["step"], step["idle_core_seconds"], step["idle_cost"]) for step in found["waste"]["steps"]]
    assert steps == [("big", 6 * HOUR, pytest.approx(3.9)), ("small", HOUR, 0.5), ("unmeasured", None, None)]
    assert "30% of the cores that it reserved, and left 7.0 core hours idle" in said(found, "waste")
    assert "What was idle cost 4.40 EUR" in said(found, "waste")
    scrape = Samples.parse(desk("metrics").stdout)
    names = ("reserved_core_seconds", "cpu_efficiency_ratio", "memory_efficiency_ratio")
    assert [scrape.one(f"datapilot_run_{name}") for name in names] == list(FIGURES.values())


def test_the_efficiencies_outlast_the_jobs(desk, explained):
    desk.add(run("r", *JOBS))
    table, copy = desk.site.folder / "runs.csv", desk.site.folder / "copy"
    desk("export", "-o", table)
    desk("import", table, "--data-dir", copy)
    assert (
        json.loads(desk("explain", "r", "--format=json", "--data-dir", copy).stdout)["waste"].items() >= FIGURES.items()
    )
    desk("ledger", "prune", "--older-than=1")
    assert explained("r")["waste"].items() >= FIGURES.items()
    assert "not in the ledger" in said(explained("r"), "wall_time")


def test_a_long_run_adds_each_new_job_to_its_sums(desk, explained):
    desk.add(run("r", Run("running", T0), *(job(f"a {n}", (0, 0, 0, 10), cpus=1, cpu_seconds=10) for n in range(300))))
    for number in range(2):
        assert explained("r")["waste"]["cpu_efficiency"] == pytest.approx(1 / (1 + number))
        desk.add(run("r", job(f"b {number}", (0, 0, 0, 1000), cpus=3, cpu_seconds=0)))


def test_higher_efficiency_ranks_first(desk):
    for storage, used in (("slow", 20), ("quick", 80)):
        for n in range(3):
            own = job("a", (0, 0, 0, 100), origin=T0 + n + used, cpus=1, cpu_seconds=used + n)
            desk.add(run(f"{storage}-{n}", own, storage=storage))
    rows = desk.compare("--measure=cpu_efficiency")
    assert [(row["storage"], row["mean"]) for row in rows] == [
        ("quick", pytest.approx(0.81)),
        ("slow", pytest.approx(0.21)),
    ]
    assert rows[0]["verdict"] == "best"
    assert "is best: 60.0 points" in desk("compare", "--measure=cpu_efficiency").stdout


@needs_corpus
@pytest.mark.parametrize("name", ["ceph-1", "nfs-1"])
def test_the_efficiencies_match_a_sum_over_a_real_trace(desk, explained, name):
    trace = CORPUS / f"nextflow/sets/rnaseq-storage/{name}.csv"
    rows = list(csv.DictReader(trace.read_text().splitlines()))
    reserved = sum(int(row["cpus"]) * (int(row["complete"]) - int(row["start"])) / 1000 for row in rows)
    used = sum(float(row["%cpu"]) / 100 * int(row["realtime"]) / 1000 for row in rows)
    sampled = [row for row in rows if int(row["peak_rss"])]
    memory = sum(int(row["peak_rss"]) for row in sampled) / sum(int(row["memory"]) for row in sampled)
    desk("import", trace)
    waste = explained(name)["waste"]
    found = [waste[key] for key in (*FIGURES, "idle_core_seconds")]
    assert found == pytest.approx([reserved, used / reserved, memory, reserved - used], rel=1e-5)
