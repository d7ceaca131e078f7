"""GPUs and energy from Slurm, and the caveats of runs in which only some jobs have them."""

import json
import random

import pytest

from datapilot.identity.outcome import added, tally_of
from datapilot.model.records import Job
from datapilot.probe import slurm_job
from tests.importing.files import FULL, task, trace
from tests.slurm.listings import T, job_rows, listing

ENERGY = "energy_joules"


def measures(bench, text):
    return {job.allocation: job.measures for launch in bench.read_all(text) for job in launch.jobs}


@pytest.mark.parametrize(
    ("tres", "gpus"),
    [
        ("cpu=2,gres/gpu:a100=2,gres/gpu=2,mem=1G", 2),
        ("cpu=2,gres/gpu:a100=2,gres/gpu:1g.5gb=1", 3),
        ("cpu=2,gres/gpumem=4G,gres/gpuutil=100", None),
    ],
)
def test_gpus_are_counted_once_with_or_without_their_model(bench, tres, gpus):
    assert measures(bench, listing(job_rows(1, AllocTRES=tres)))["1"].get("gpus") == gpus


def test_a_steps_gpu_memory_is_read_and_its_one_sample_of_use_is_not(bench):
    busy, unused = job_rows(1), job_rows(2)
    busy[1]["TRESUsageInTot"] += ",gres/gpumem=6130M,gres/gpuutil=42"
    unused[1]["TRESUsageInTot"] += ",gres/gpumem=0,gres/gpuutil=0"
    found = measures(bench, listing(busy, unused))
    assert [{c: v for c, v in found[job].items() if "gpu" in c} for job in "12"] == [
        {"peak_gpu_memory_bytes": 6130 * 2**20},
        {},
    ]


@pytest.mark.parametrize(("cell", "joules"), [("54156", 54156), ("0", None), ("", None), (2**64 - 2, None)])
def test_energy_of_zero_was_not_measured(bench, cell, joules):
    assert measures(bench, listing(job_rows(1, ConsumedEnergyRaw=cell)))["1"].get(ENERGY) == joules


def test_json_has_both_among_the_allocated_resources(bench):
    allocated = [{"type": "gres", "name": "gpu", "count": 4}, {"type": "energy", "name": "", "count": 900}]
    job = {"job_id": 1, "derived_exit_code": {}, "state": {"current": "COMPLETED"}, "tres": {"allocated": allocated}}
    assert measures(bench, json.dumps({"jobs": [job]}))["1"] == {"gpus": 4, ENERGY: 900}


def test_jobs_that_shared_a_node_have_no_energy(bench):
    def job(number, nodes, begins, **cells):
        return job_rows(number, submit=T + begins, NodeList=nodes, **{"ConsumedEnergyRaw": 100} | cells)

    text = listing(
        job(1, "elm[08-11],oak1", 0),
        job(2, "elm09", 59),
        job(3, "elm10", 60),
        job(3, "elm10", 60),
        job(4, "elm9", 0),
        job(5, "oak1", 0, Cluster="beta"),
        job(6, "fir", 500),
        job(7, "fir", 0, state="RUNNING", ConsumedEnergyRaw=0),
    )
    assert {key for key, found in measures(bench, text).items() if ENERGY in found} == {"3", "4", "5"}
    assert "shared a node with another of the listing: 3" in bench.load(text).output


def test_any_overlap_on_a_node_is_found(bench):
    dice = random.Random(17)
    stays = {str(n): (set(dice.sample(range(12), 2)), dice.randrange(3000), dice.randint(1, 200)) for n in range(1, 90)}
    rows = (
        job_rows(key, submit=T + at, work=work, NodeList=f"n[{min(nodes)},{max(nodes)}]", ConsumedEnergyRaw=5)
        for key, (nodes, at, work) in stays.items()
    )
    alone = {
        key
        for key, (nodes, at, work) in stays.items()
        if sum(
            bool(nodes & theirs) and at < start + span and start < at + work for theirs, start, span in stays.values()
        )
        == 1
    }
    assert 0 < len(alone) < len(stays)
    assert {key for key, found in measures(bench, listing(*rows)).items() if ENERGY in found} == alone


def test_measured_energy_ranks_with_its_caveat_and_a_short_sum_does_not(bench):
    for number, (compute, second) in enumerate((("a", 7200), ("b", 3600), ("c", 0))):
        jobs = [job_rows(2 * number + n, NodeList=f"n{n}", ConsumedEnergyRaw=j) for n, j in ((1, 3600), (2, second))]
        bench.load(listing(*jobs), "--run", compute, "--compute", compute, "--pipeline", "p")
    assert [run["caveats"] for run in bench.runs().values()] == [*["node_energy"] * 2, "partial_energy node_energy"]
    rows = json.loads(bench("compare", "--measure", ENERGY, "--format", "json").stdout)
    assert [(row["compute"], row["mean"]) for row in rows] == [("b", 7200), ("a", 10_800)]
    shown = bench("compare", "--measure", ENERGY).output
    assert "Wh" in shown
    assert "energy of whole nodes" in shown


@pytest.mark.parametrize(
    ("third", "caveats"),
    [
        ("60,,,,", "gpu_energy"),
        ("60,1,0,,", "gpu_energy"),
        ("0.1,1,,,", "gpu_energy"),
        ("60,1,20,1 GB,", "partial_energy gpu_energy"),
        ("60,1,,,", "partial_gpu_time partial_energy gpu_energy"),
    ],
    ids=["no GPU", "idle GPU", "brief", "shared GPU", "unseen"],
)
def test_only_jobs_with_a_gpu_can_lack_its_figures(bench, third, caveats):
    header = "step,work_seconds,gpus,gpu_seconds,peak_gpu_memory_bytes,energy_joules"
    bench.load(f"{header}\na,60,,,,\nb,60,1,30,2 GB,2 Wh\nc,{third}\n", name="jobs.csv")
    assert [bench.only_run()[key] for key in (ENERGY, "caveats")] == [7200, caveats]


def test_a_long_runs_sums_grow_job_by_job():
    figures = [{"cpus": 2, "memory_bytes": 8}, {"gpus": 1}, {"gpu_seconds": 3, "co2e_grams": 1}]
    jobs = [Job(str(n), "j", "s", "completed", own | {"work_seconds": 4}) for n, own in enumerate(figures)]
    assert added(tally_of(jobs[:1]), tally_of(jobs[1:])).power == tally_of(jobs).power


def test_requests_come_from_nextflow_and_from_a_slurm_jobs_environment(bench):
    jobs = bench.read(trace([task(1, accelerator=2), task(2), task(3, accelerator=0)], (*FULL, "accelerator"))).jobs
    assert [job.measures.get("gpus") for job in jobs] == [2, None, None]
    assert slurm_job.requested({"SLURM_GPUS_ON_NODE": "4"}) == {"gpus": 4}
