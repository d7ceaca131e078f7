"""The comparison metrics: their figures, when they are worked out, and their cap."""

import subprocess
from unittest import mock

import pytest

from datapilot.analysis.contests import Contest
from datapilot.metrics.comparisons import Comparisons
from datapilot.metrics.exporter import Exporter, plain
from datapilot.metrics.folding import Limits
from datapilot.store import rankings
from datapilot.store.ledger import Ledger
from datapilot.store.settle import settled
from tests.comparing.examples import HOUR, job, phased, run, runs
from tests.support.site import Samples
from tests.support.tools import tool

PRICES = "{currency: EUR, compute: {hpc: {instance_hour: 2}}}"


@pytest.fixture
def ledger(desk):
    with Ledger(desk.site.data_dir) as opened:
        yield opened


def parsed(members):
    return Samples.parse(b"".join(plain(members)).decode())


def scraped(comparisons, ledger):
    with settled(ledger) as db:
        compared = comparisons.scrape(db)
    return compared, parsed(compared.members)


def test_the_metrics_say_what_compare_does_and_pass_promtool(desk):
    awkward = 'n"f\\s'
    desk.add(*(run(wall, phased(wall, 1, 2), storage=awkward) for wall in (200, 210, 230)))
    desk.add(*(run(wall, phased(wall, 1, 0), storage="ssd") for wall in (100, 104)), runs([101, 109], storage="ram"))
    desk.add(runs([1], storage="ram", status="failed"))
    desk.price(PRICES)
    text = desk("metrics").stdout
    lint = subprocess.run(
        [tool("promtool"), "check", "metrics"], input=text, text=True, capture_output=True, check=False
    )
    assert (lint.returncode, lint.stdout + lint.stderr) == (0, "")
    scrape = Samples.parse(text)
    for measure, name in (("wall_seconds", "wall_{}_seconds"), ("cost", "cost_{}")):
        for storage, row in desk.by_storage("--measure", measure).items():
            names = {key: name.format(key) for key in ("mean", "standard_error", "difference", "ci_low", "ci_high")}
            for key, metric in (names | {"unbeaten": "unbeaten", "failure_rate": "failure_ratio"}).items():
                expected = [] if row[key] is None else [row[key]]
                assert scrape.values(f"datapilot_comparison_{metric}", storage=storage) == expected
            labels = {"storage": storage, "measure": measure}
            assert scrape.one("datapilot_comparison_rank", **labels, verdict=row["verdict"]) == row["rank"]
            assert scrape.values("datapilot_comparison_more_runs", **labels) == [*filter(None, [row["more_runs"]])]
    assert scrape.one("datapilot_comparison_phase_gap_seconds", storage=awkward, phase="pending") == 2
    assert scrape.one("datapilot_comparison_step_gap_seconds", storage=awkward) == pytest.approx(640 / 3 - 100)
    exposed = [sample for sample in scrape if sample.name.startswith("datapilot_comparison_")]
    assert scrape.one("datapilot_exporter_comparison_series") == len(exposed)


def test_only_a_finished_run_or_a_new_price_makes_work(desk, ledger, monkeypatch):
    ranked, ranking = set(), Contest.ranking

    def watched(contest, criterion):
        ranked.add((contest.workload.pipeline, criterion.key))
        return ranking(contest, criterion)

    def work_of_a_scrape():
        ranked.clear()
        scrape = parsed(exporter.gzip_members(ledger))
        return sorted(ranked), scrape.values("datapilot_comparison_cost_mean", pipeline="rna"), scrape

    monkeypatch.setattr(Contest, "ranking", watched)
    exporter = Exporter(desk.site.spool_dir, Limits())
    desk.add(runs([HOUR]), runs([5], pipeline="atac"))
    assert work_of_a_scrape()[:2] == ([("atac", "wall_seconds"), ("rna", "wall_seconds")], [])
    desk.add(run(5, status="running"))
    with mock.patch.object(rankings, "tried", side_effect=AssertionError):
        assert work_of_a_scrape()[:2] == ([], [])
    desk.price(PRICES)
    assert work_of_a_scrape()[:2] == (
        [(name, key) for name in ("atac", "rna") for key in ("cost", "wall_seconds")],
        [2],
    )
    desk.config.write_text(desk.config.read_text() + "# a remark\n")
    assert work_of_a_scrape()[:2] == ([], [2])
    desk.add(run(3 * HOUR, name="long"))
    assert work_of_a_scrape()[:2] == ([("rna", "cost"), ("rna", "wall_seconds")], [4])
    desk("runs", "delete", "long")
    assert work_of_a_scrape()[1] == [2]

    desk.price("{compute: {hpc: {instance_hour: two}}}")
    _, costs, scrape = work_of_a_scrape()
    assert (costs, scrape.one("datapilot_exporter_prices_invalid")) == ([], 1)
    assert scrape.one("datapilot_comparison_wall_mean_seconds", pipeline="rna") == HOUR
    desk.price(PRICES)
    _, costs, scrape = work_of_a_scrape()
    assert (costs, scrape.one("datapilot_exporter_prices_invalid")) == ([2], 0)


def test_first_prices_are_spread_over_scrapes_and_never_shown_in_part(desk, ledger):
    desk.add(runs([HOUR * hours for hours in range(1, 6)]))
    comparisons = Comparisons(max_series=1000, jobs_per_scrape=2)
    scraped(comparisons, ledger)
    desk.price(PRICES)
    assert [scraped(comparisons, ledger)[1].values("datapilot_comparison_cost_mean") for _ in range(3)] == [[], [], [6]]


def test_past_the_cap_lone_rankings_and_then_the_oldest_are_left_out_whole(desk, ledger):
    desk.add(runs([5], pipeline="rivals"), runs([5], pipeline="rivals", storage="tape"))
    desk.add(*(runs([5], pipeline=name) for name in "bdac"))
    # A lone run has a rank, a count, a mean, a difference and a failure rate. A gap has a phase and a step.
    compared, scrape = scraped(Comparisons(max_series=26), ledger)
    assert (compared.series, compared.omitted, len(scrape)) == (22, 2, 22)
    assert {sample.labels["pipeline"] for sample in scrape} == {"rivals", "a", "c"}


def test_caveats_and_findings_follow_runs_that_fail_and_peers_that_arrive(desk, ledger):
    exporter = Exporter(desk.site.spool_dir, Limits())

    def said():
        scrape = parsed(exporter.gzip_members(ledger))
        return (
            {s.labels["storage"]: s.labels["caveat"] for s in scrape.where("datapilot_comparison_caveat_info")},
            {s.labels["run"]: s.labels["detail"] for s in scrape.where("datapilot_run_finding_info")},
        )

    desk.add(run(5, job(), name="cut short"))
    assert said() == ({}, {})
    desk.add(*(run(9, job(), job(), storage="ssd") for _ in range(2)))
    assert said() == ({"nfs": "1 short of jobs"}, {"cut short": "1 job, usually 2"})
    desk.add(runs([1, 2], status="failed"), runs([1], status="failed", storage="tape"), runs([1], status="running"))
    assert said()[0] == {"nfs": "2 of 3 runs failed; 1 short of jobs", "tape": "1 of 1 run failed"}
