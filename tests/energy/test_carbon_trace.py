"""nf-co2footprint's trace joins the run that it describes."""

import json
from itertools import permutations

import pytest

from tests.importing.files import DEFAULT, cached, failed, report, task, trace, without

ENERGY, CO2 = "estimated_energy_joules", "co2e_grams"
HEADER = "task_id\tstatus\tname\tenergy_consumption\tCO2e\tCO2e_market\t%cpu\tmemory\trealtime\tcpus\tcpu_model\n"
TASKS = [task(1, work=4000), failed(2, work=61_432), task(3, "MAIN:ALIGN (s2)", attempt=2, work=90_250)]


def carbon(tasks):
    """Task n has n Wh and n times 250 mg."""
    return HEADER + "".join(
        f"{t['task_id']}\t{t['status']}\t{t['name']}\t{t['task_id']} Wh\t{250 * t['task_id']} mg\t-"
        f"\t{t['%cpu']} %\t4 GB\t{t['realtime'] // 1000}s {t['realtime'] % 1000}ms\t2\tSome CPU @ 2.50GHz\n"
        for t in reversed(tasks)
    )


@pytest.mark.parametrize(
    "own",
    [
        trace(TASKS),
        trace(TASKS, DEFAULT, human=True),
        trace(TASKS, without(DEFAULT, "task_id", "hash", "submit")),
        report(TASKS),
    ],
    ids=["raw", "human", "bare", "report"],
)
@pytest.mark.parametrize("order", [("a", "b"), ("b", "a"), (".",)])
def test_it_joins_its_run_from_any_folder_in_any_order(bench, own, order):
    bench.write("a/execution_trace.txt", own)
    bench.write("b/co2footprint_trace.txt", carbon(TASKS))
    for folder in (*order, *order):
        bench("import", folder)
    run = bench.only_run()
    assert (run["jobs"], run[ENERGY], run[CO2], run["energy_joules"]) == (3, 6 * 3600, 1.5, None)
    assert run["work_seconds"] == pytest.approx(155.682, abs=1)
    assert "co2" not in run["run"]
    assert {job["peak_resident_memory_bytes"] // 2**20: job[CO2] for job in bench.jobs()} == {1: 0.25, 2: 0.5, 3: 0.75}


def test_each_launch_gets_its_own_in_any_order(bench):
    first = [task(1), task(2)]
    busier = [task(n, launch=1, **{"%cpu": 150.4}) for n in (3, 4)]
    busier = [one | {"name": twin["name"], "task_id": twin["task_id"]} for one, twin in zip(busier, first, strict=True)]
    resumed = [*map(cached, first), task(3, launch=2)]
    files = [
        bench.write(name, content)
        for name, content in {
            "first/trace.txt": trace(first),
            "busier/trace.txt": trace(busier),
            "resumed/trace.txt": trace(resumed),
            "x/co2.txt": carbon(resumed),
            "y/co2.txt": carbon(busier),
        }.items()
    ]
    for number, order in enumerate(list(permutations(files))[::17]):
        place = {"DATAPILOT_DATA_DIR": str(bench.folder / f"data{number}")}
        for path in order:
            bench("import", path, env=place)
        rows = json.loads(bench("export", "--format", "json", env=place).stdout)
        assert {row["run"]: row[CO2] for row in rows} == {"first": None, "busier": 0.75, "resumed": 1.5}


def test_one_that_fits_two_launches_does_not_make_them_one(bench):
    for launch in (0, 1):
        bench.load(trace([task(1, launch=launch)]), name=f"launch{launch}/trace.txt")
    bench.load(carbon([task(1)]), name="co2.txt")
    assert sorted(run[CO2] or 0 for run in bench.runs().values()) == [0, 0.25]


def test_a_trace_that_lacks_tasks_marks_the_sum_until_it_is_whole(bench):
    bench.load(trace(TASKS))
    bench.load(
        carbon(TASKS[:1]) + "-1\tCOMPLETED\tcalm-head_job\t9 Wh\t9 g\t-\t5 %\t1 GB\t99s\t8\tx\n2\t-\n", name="co2.txt"
    )
    assert [bench.only_run()[key] for key in ("jobs", CO2, "caveats")] == [3, 0.25, "partial_estimate"]
    assert "only some of its jobs" in bench("compare", "--measure", CO2).output
    bench.load(carbon(TASKS), name="co2.txt")
    assert [bench.only_run()[key] for key in ("jobs", CO2, "caveats")] == [3, 1.5, ""]


def test_earlier_headings_and_every_scale_are_read(bench):
    (small, large) = bench.read(
        "task_id,name,status,energy_consumption,CO2e,time,cpus,cpu_usage,requested_memory\n"
        "1,a,COMPLETED,50 uWh,20 ng,15ms,1,80.0,0 B\n"
        "2,b,COMPLETED,1.5 kWh,1.2 Kg,1day 2h 3s,4,100.0,8.0 GB\n"
    ).jobs
    assert small.measures == {"work_seconds": 0.015, "cpu_seconds": 0.012, "cpus": 1, ENERGY: 0.18, CO2: 2e-8}
    assert [large.measures[key] for key in ("work_seconds", "memory_bytes", ENERGY, CO2)] == [
        93_603,
        2**33,
        5.4e6,
        1200,
    ]


@pytest.mark.parametrize(
    ("good", "bad", "cause"), [("1 Wh", "1", "is not an energy"), ("\t2\t", "\t", "has 10 fields")]
)
def test_a_damaged_row_is_refused_by_its_line(bench, good, bad, cause):
    result = bench.load(carbon(TASKS[:1]).replace(good, bad), status=1)
    assert cause in result.output
    assert "line 2" in result.output
