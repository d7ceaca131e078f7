"""What the Where to run dashboard receives, against figures worked out by hand."""

import pytest

from tests.comparing.examples import phased, run, runs
from tests.grafana.conftest import without_honor_labels
from tests.grafana.viewer import View
from tests.support.site import prometheus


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
        assert [row["Notice"][:16] for row in everything.rows("Before you compare")] == ["Set honor_labels"]
        unpriced = View(server, "where", transform=transform, pipeline=['a "b"'])
        assert unpriced.rows("Ranking by cost") == unpriced.rows("Cost against time") == []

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
        assert cells("Extra time by phase", "Work", "Setup", "Pending") == [[20, 0, 10], [48, 0, 0]]
        assert cells("Steps that add most", "Storage", "Step", "Extra time") == [
            ["archive", "align", 48],
            ["nfs", "align", 30],
        ]
        assert cells("Ranking by cost", "Rank", "Mean", "Currency") == [[1, 42, "EUR"], [2, 60, "EUR"], [3, 120, "EUR"]]
        assert cells("Unbeaten on both", "Compute", "Wall time", "Cost per run") == [
            ["zippy", 12, 120],
            ["hpc", 42, 42],
        ]

        def points(view):
            frames = view.frames(view.find("Cost against time"))
            numbers = [[field for field in frame if field["type"] == "number" and field["values"]] for frame in frames]
            return {
                (x["displayName"], y["displayName"]): sorted(zip(x["values"], y["values"], strict=True))
                for x, y in filter(None, numbers)
            }

        assert points(view) == {("Wall time", "Unbeaten"): [(12, 120), (42, 42)], ("Wall time", "Beaten"): [(60, 60)]}
