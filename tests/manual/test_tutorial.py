"""The tutorial, typed into one shell as it stands: from a new virtual environment to the dashboard's verdict."""

import csv
import re
import sys
from pathlib import Path

import pytest
import requests

from tests.grafana.viewer import DASHBOARDS, View, grafana_transformations
from tests.operations.support import programs, up
from tests.support.tools import PROJECT, wait_for

TUTORIAL = (PROJECT / "docs/tutorial.md").read_text()


@pytest.mark.timeout(900)
def test_the_tutorial_leads_to_a_verdict(site):
    *steps, serve = re.findall(r"```sh\n(.*?)```", TUTORIAL, re.DOTALL)
    # HOME stays, because pip's settings are there.
    script = "".join(steps).replace("~/", f"{site.folder}/")
    script = f"cd {PROJECT}\n{script}datapilot compare --format csv > ranking.csv\nexec {serve}"
    # The checkout's own installation is not on this PATH.
    path = Path(programs(site.folder / "bin", "prometheus"))
    (path / "python3").symlink_to(Path(sys.executable).resolve())
    environment = {"PATH": f"{path}:/usr/bin:/bin", "DATAPILOT_DATA_DIR": None}

    with (
        up(site, command=("bash", "-ec", script), env=environment, seconds=800) as stack,
        grafana_transformations() as transform,
    ):
        wait_for(lambda: stack.prometheus.query("datapilot_comparison_rank"), "the first scrape")
        rows = View(stack.prometheus, "where", transform=transform).rows("Ranking by wall time")
        assert "first" in requests.get(stack.urls["Datapilot"], timeout=60).text

    assert f"/d/{DASHBOARDS['where']['uid']}>" in TUTORIAL
    shown = {row["Storage"]: row for row in rows}
    assert (shown["ssd"]["Runs"], shown["cloud"]["Runs"]) == (4, 3)
    assert shown["cloud"]["Mean"] > 4, "it pauses twice for 2 s"
    # A busy machine can blur the gap, so the verdict is held to the command's and not to the page's.
    with open(site.folder / "tutorial/ranking.csv") as file:
        printed = [(row["storage"], row["verdict"]) for row in csv.DictReader(file)]
    assert [(row["Storage"], row["Verdict"]) for row in rows] == printed
    assert "toy, 2 samples: Wall time" in stack.output
    assert "COMPRESS" in (site.folder / "tutorial/report.html").read_text()
