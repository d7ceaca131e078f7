"""The same inputs give the same ledger, in any order and however often."""

import random
from itertools import permutations

import pytest

from tests.identity import sources

MIXTURES, ORDERS = 12, 5
# Runs, jobs and Work, added up by hand from what the sources were made of.
WHOLE = {
    sources.nextflow: {"rna-1": (True, 4, 107.892), "again": (False, 4, 110.892)},
    sources.slurm_script: {"trial": (True, 3, 100)},
    sources.snakemake: {"flow-1": (True, 3, 8.4)},
    sources.cwl: {"cwl-1": (True, 2, 39)},
}


def figures(contents):
    return {name: (run["compared"], run["jobs"], round(run["work_seconds"], 3)) for name, (run, _) in contents.items()}


def with_exports(bench, clerk, engine):
    told = engine(bench)
    return told | clerk.export(bench.folder, [source for name, source in told.items() if "resumed" not in name])


@pytest.mark.parametrize("engine", WHOLE, ids=lambda engine: engine.__name__)
def test_all_sources_together_count_each_job_once(bench, clerk, engine):
    told, chance = with_exports(bench, clerk, engine), random.Random(0)
    for _ in range(ORDERS):
        order = chance.sample(list(told), len(told))
        assert figures(clerk.after(told, order)) == WHOLE[engine], order


@pytest.mark.parametrize("engine", WHOLE, ids=lambda engine: engine.__name__)
def test_any_mixture_gives_one_ledger_in_any_order_and_with_repeats(bench, clerk, engine):
    told = with_exports(bench, clerk, engine)
    for seed in range(MIXTURES):
        chance = random.Random(seed)
        mixture = chance.sample(list(told), chance.randint(2, len(told)))
        expected = clerk.after(told, mixture)
        for _ in range(ORDERS):
            order = [*mixture, *chance.choices(mixture, k=2)]
            chance.shuffle(order)
            assert clerk.after(told, order) == expected, (mixture, order)


def test_jobs_find_the_totals_that_are_still_waiting_for_them(bench, clerk):
    told = with_exports(bench, clerk, sources.slurm_script)
    for order in permutations(("run table", "part of sacct", "command a", "command b")):
        assert figures(clerk.after(told, order)) == WHOLE[sources.slurm_script], order


def test_a_third_source_joins_two_stored_runs(bench, clerk):
    told = sources.nextflow(bench)
    told |= clerk.export(bench.folder, [told["trace"]])
    for order in permutations(("work folder", "trace", "report", "job table", "run table")):
        assert list(figures(clerk.after(told, order)).values()) == [(True, 4, 107.892)], order


def test_commands_of_one_allocation_stay_together_in_the_run_of_its_totals(bench, clerk):
    told = with_exports(bench, clerk, sources.slurm_script)
    for order in permutations(("run table", "command a", "command b")):
        assert list(clerk.after(told, order)) == ["trial"], order


def test_benchmarks_of_a_live_run_and_of_more_are_another_run_that_counts_no_job_twice(bench, clerk):
    told = sources.snakemake(bench)
    bench.write("flow/benchmarks/plot.tsv", sources.HEADER + "77.5\t0:01:17\t1\t2\t1\t1\t3\t1\t50\t9\n")
    found = figures(clerk.after(told, sorted(told, key=lambda name: name == "benchmarks")))
    assert sorted(found.values()) == [(False, 3, 80.969), (True, 3, 8.4)]
