"""Estimates from the factors in datapilot.yaml, wherever a run's figures are shown."""

import json
from pathlib import Path

import pytest

from tests.importing.files import FULL, task, trace

ENERGY, CO2 = "estimated_energy_joules", "co2e_grams"
GIB, HOUR = 2**30, 3_600_000
COLUMNS = (*FULL, "cpus", "memory", "accelerator")
FACTORS = "watts_per_core: 10, watts_per_gb: 0.5, pue: 1.5, grams_per_kwh"
CONFIG = f"energy:\n  coal: {{{FACTORS}: 800}}\n  hydro-*: {{{FACTORS}: 20, watts_per_gpu: 300}}\n"


def an_hour(number, launch=0, **fields):
    """2 busy cores and 8 GB: (20 W + 4 W) for an hour, times 1.5, is 36 Wh."""
    return task(number, launch=launch, work=HOUR, **{"%cpu": 200.0, "cpus": 4, "memory": 8 * GIB} | fields)


def load(bench, name, compute, tasks):
    bench.load(trace(tasks, COLUMNS), "--run", name, "--compute", compute, "--pipeline", "p", name=f"{name}/trace.txt")


def exported(bench, *flags, **options):
    return json.loads(bench("export", "--format", "json", *flags, **options).stdout)


def test_no_factor_no_figure_and_a_corrected_factor_reaches_every_run(bench):
    load(bench, "a", "coal", [an_hour(1), an_hour(2)])
    load(bench, "b", "gas", [an_hour(1, 1)])
    assert [run[CO2] for run in bench.runs().values()] == [None, None]
    for grams in (800, 400):
        bench.write("datapilot.yaml", CONFIG.replace("800", str(grams)))
        runs = bench.runs()
        assert [runs["a"][key] for key in (ENERGY, CO2, "energy_joules")] == [72 * 3600, grams * 72 / 1000, None]
        assert runs["b"][CO2] is None
    assert [job[CO2] for job in exported(bench, "--level", "job")] == [14.4, 14.4, None]
    assert "72.0 Wh" in bench("runs", "show", "a").stdout
    assert "Estimated" not in bench("runs", "show", "b").stdout
    (line,) = (line for line in bench("metrics").stdout.splitlines() if line.startswith("datapilot_run_co2e_grams"))
    assert ('run="a"' in line, line.split()[-1]) == (True, "28.8")
    bench("ledger", "prune", "--older-than", "1")
    assert bench.runs()["a"][CO2] == 28.8


@pytest.mark.parametrize(
    ("compute", "second", "watt_hours"),
    [
        ("coal", an_hour(2, **{"%cpu": None}), 36 + 66),
        ("coal", an_hour(2, memory=None, peak_rss=2 * GIB), 36 + 31.5),
        ("coal", an_hour(2, memory=None, peak_rss=None), None),
        ("coal", task(2, work=500, peak_rss=None), 36),
        ("coal", an_hour(2, accelerator=2), None),
        ("hydro-1", an_hour(2, accelerator=2), 36 + 936),
    ],
    ids=["use unknown", "no request", "no memory", "brief", "GPU without factor", "GPU"],
)
def test_what_a_job_lacks_is_assumed_as_the_formula_says_or_leaves_no_estimate(bench, compute, second, watt_hours):
    bench.write("datapilot.yaml", CONFIG)
    load(bench, "a", compute, [an_hour(1), second])
    assert bench.only_run()[ENERGY] == (watt_hours and watt_hours * 3600)


def test_they_rank_and_a_run_without_factors_is_named(bench):
    bench.write("datapilot.yaml", CONFIG)
    for launch, compute in enumerate(("coal", "coal", "hydro-1", "hydro-1", "gas")):
        load(bench, f"r{launch}", compute, [an_hour(1, launch, memory=(8 + launch % 2 * 4) * GIB)])
    rows = json.loads(bench("compare", "--measure", CO2, "--format", "json").stdout)
    assert [(row["compute"], row["mean"]) for row in rows] == [("hydro-1", pytest.approx(0.75)), ("coal", 30)]
    shown = bench("compare", "--measure", CO2).output
    assert "30.0" in shown
    assert "no energy factors for compute 'gas'" in shown


@pytest.mark.parametrize(
    "flags", [("-o", "out.csv"), ("--level", "job", "-o", "out.csv"), ("--format", "rocrate", "-o", "out")]
)
def test_they_travel_to_a_ledger_without_factors_and_change_nothing_at_home(bench, flags):
    config = bench.write("datapilot.yaml", CONFIG + "prices: {compute: {'*': {core_hour: 1}}}")
    load(bench, "a", "hydro-1", [an_hour(1), an_hour(2, accelerator=1)])
    before = bench.only_run()
    bench("export", "--run", "a", *flags)
    bench("import", flags[-1])
    assert bench.only_run() == before
    assert json.loads(bench("compare", "--measure", "cost", "--format", "json").stdout)[0]["runs"] == 1
    config.unlink()
    elsewhere = {"DATAPILOT_DATA_DIR": str(bench.folder / "elsewhere")}
    bench("import", flags[-1], env=elsewhere)
    assert [exported(bench, env=elsewhere)[0][key] for key in (ENERGY, CO2)] == pytest.approx([522 * 3600, 10.44])
    if "rocrate" in flags:
        terms = json.loads(Path("out/ro-crate-metadata.json").read_text())["@graph"]
        units = {term["name"]: term["unitCode"].rpartition("/")[2] for term in terms if "unitCode" in term}
        assert (units[ENERGY], units[CO2]) == ("J", "GM")


def test_the_plugins_figures_follow_from_its_inputs(bench):
    """The inputs and results are those of the example in nf-co2footprint's manual."""
    published = [
        ("88.2 %", "3s 1000ms", 17.85, 5),
        ("134 %", "16s 1000ms", 110.49, 30.94),
        ("142.5 %", "14s 407ms", 99.09, 27.74),
    ]
    rows = (f"{n}\tT{n}\t{load}\t4 GB\t{time}\t2\t1 Wh\n" for n, (load, time, *_) in enumerate(published, 1))
    bench.load("task_id\tname\t%cpu\tmemory\trealtime\tcpus\tenergy_consumption\n" + "".join(rows))
    bench.write(
        "datapilot.yaml", "energy: {'*': {watts_per_core: 12.32, watts_per_gb: 0.3725, pue: 1.3, grams_per_kwh: 280}}"
    )
    for job, (*_, milliwatt_hours, milligrams) in zip(bench.jobs(), published, strict=True):
        assert (job[ENERGY] / 3.6, job[CO2] * 1000) == pytest.approx((milliwatt_hours, milligrams), rel=0.001)


@pytest.mark.parametrize(
    ("good", "bad", "cause"),
    [
        ("pue: 1.5", "pue: 0.8", "pue must be 1 or more"),
        ("pue: 1.5, ", "", "coal needs pue"),
        ("800", "-3", "is negative"),
        ("800", "lots", "is not a number"),
        ("watts_per_core", "watts", "unknown name 'watts'"),
        ("coal", "pue", "must stand under a compute label"),
    ],
)
def test_a_bad_factor_is_refused_with_its_line_and_spares_the_scrape(bench, good, bad, cause):
    load(bench, "a", "coal", [an_hour(1)])
    bench.write("datapilot.yaml", CONFIG.replace(good, bad, 1))
    result = bench("export", status=1)
    assert cause in str(result.exception)
    assert "datapilot.yaml, line 2" in str(result.exception)
    assert "datapilot_run_wall_seconds{" in bench("metrics").stdout
