"""The same inputs give the same ledger, in any order and however often."""

import random
from itertools import permutations

import pytest

from datapilot.store.ledger import Ledger
from tests.identity import sources
from tests.identity.sources import Clerk

MIXTURES, ORDERS = 12, 5
# Runs, jobs and Work, added up by hand from what the sources were made of.
WHOLE = {
    sources.nextflow: {"rna-1": (True, 4, 107.892), "again": (False, 4, 110.892)},
    sources.slurm_script: {"trial": (True, 3, 100)},
    sources.snakemake: {"flow-1": (True, 3, 8.4)},
    sources.cwl: {"cwl-1": (True, 2, 39)},
}


@pytest.fixture
def clerk(bench):
    with Ledger(bench.folder / "data") as ledger, ledger.writing():
        yield Clerk(ledger)


def after(clerk, told, order):
    clerk.db.execute("SAVEPOINT empty")
    for name in order:
        clerk.take(told[name])
    contents = clerk.contents()
    clerk.db.execute("ROLLBACK TO empty")
    return contents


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
        assert figures(after(clerk, told, order)) == WHOLE[engine], order


@pytest.mark.parametrize("engine", WHOLE, ids=lambda engine: engine.__name__)
def test_any_mixture_gives_one_ledger_in_any_order_and_with_repeats(bench, clerk, engine):
    told = with_exports(bench, clerk, engine)
    for seed in range(MIXTURES):
        chance = random.Random(seed)
        mixture = chance.sample(list(told), chance.randint(2, len(told)))
        expected = after(clerk, told, mixture)
        for _ in range(ORDERS):
            order = [*mixture, *chance.choices(mixture, k=2)]
            chance.shuffle(order)
            assert after(clerk, told, order) == expected, (mixture, order)


def test_jobs_find_the_totals_that_are_still_waiting_for_them(bench, clerk):
    told = with_exports(bench, clerk, sources.slurm_script)
    for order in permutations(("run table", "part of sacct", "command a", "command b")):
        assert figures(after(clerk, told, order)) == WHOLE[sources.slurm_script], order


def test_a_third_source_joins_two_stored_runs(bench, clerk):
    told = sources.nextflow(bench)
    told |= clerk.export(bench.folder, [told["trace"]])
    for order in permutations(("work folder", "trace", "report", "job table", "run table")):
        assert list(figures(after(clerk, told, order)).values()) == [(True, 4, 107.892)], order


def test_commands_of_one_allocation_stay_together_in_the_run_of_its_totals(bench, clerk):
    told = with_exports(bench, clerk, sources.slurm_script)
    for order in permutations(("run table", "command a", "command b")):
        assert list(after(clerk, told, order)) == ["trial"], order
