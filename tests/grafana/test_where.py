"""What the Where to run dashboard receives, against figures worked out by hand."""

import pytest

from tests.comparing.examples import phased, run, runs
from tests.grafana.conftest import without_honor_labels
from tests.grafana.viewer import View
from tests.support.site import prometheus
from tests.support.tools import wait_for


def test_rankings_gaps_and_cost_against_time(site, tmp_path, transform):
    site.write("datapilot.yaml", "prices:\n  currency: EUR\n  instance_types: {hpc: 3600, zippy: 36000}\n")
    for wall in (10, 12, 14):
        site.spool(run(wall, phased(wall, 1, 0), compute="zippy") + run(wall + 30, phased(wall + 20, 1, 10)))
    site.spool(run(60, phased(60, 1, 0), storage="archive") + runs([5], pipeline='a "b"', compute="unpriced"))
    with (
        site.serving() as exporter,
        prometheus(tmp_path / "prometheus", exporter, adjust=without_honor_labels) as server,
    ):
        everything = View(server, "where", transform=transform)
        assert [row["Verdict"] for row in everything.rows("Ranking by wall time")] == [
            *("nothing to compare", "best so far", "worse", "cannot tell yet")
        ]
        assert everything.notices() == {"honor_labels"}
        unpriced = View(server, "where", transform=transform, pipeline=['a "b"'])
        assert unpriced.rows("Ranking by cost EUR") == unpriced.options["priced"] == []

        view = View(server, "where", transform=transform, pipeline=["rna"])

        def cells(title, *names):
            return [[row.get(name) for name in names] for row in view.rows(title)]

        margin, error = 2.776445 * (8 / 3) ** 0.5, 2 / 3**0.5
        names = ("Rank", "Runs", "Mean", "Standard error", "Difference", "95% from", "95% to", "More runs")
        assert cells("Ranking by wall time", *names) == [
            pytest.approx([1, 3, 12, error, 0, None, None, None]),
            pytest.approx([2, 3, 42, error, 30, 30 - margin, 30 + margin, None]),
            [3, 1, 60, None, 48, None, None, 1],
        ]
        assert cells("Extra time by phase", "Work (s)", "Setup (s)", "Pending (s)") == [[20, 0, 10], [48, 0, 0]]
        assert cells("Steps that add most", "Storage", "Step", "Extra time (s)") == [
            ["archive", "align", 48],
            ["nfs", "align", 30],
        ]
        assert cells("Ranking by cost EUR", "Rank", "Mean") == [[1, 42], [2, 60], [3, 120]]
        assert cells("Unbeaten on both", "Compute", "Wall time", "Cost per run") == [
            ["zippy", 12, 120],
            ["hpc", 42, 42],
        ]

        points = view.rows("Cost against time: rna, 8 samples")
        assert sorted(points, key=lambda point: point["Wall time"]) == [
            {"Wall time": 12, "zippy/nfs": 120},
            {"Wall time": 42, "hpc/nfs": 42},
            {"Wall time": 60, "hpc/archive": 60},
        ]

        site.spool(runs([1] * 4, compute="zippy", status="failed") + runs([1], compute="doomed", status="failed"))
        wait_for(lambda: view.refresh().series("Rankings")["Caveats"] == 2, "the failed runs")
        assert cells("Ranking by wall time", "Compute", "Mean", "Caveat") == [
            ["zippy", 12, "4 of 7 runs failed"],
            ["hpc", 42, None],
            ["hpc", 60, None],
            ["doomed", None, "1 of 1 run failed"],
        ]
        (_, best) = View(server, "home", transform=transform).rows("Where to run")
        assert (best["Quickest"], best["Caveat"]) == ("zippy / nfs", "4 of 7 runs failed")
