"""The demo of compose.yaml, run outside Docker, fills every panel."""

import shutil

import yaml

from tests.grafana.conftest import without_rules
from tests.grafana.viewer import DASHBOARDS, View
from tests.support.site import prometheus
from tests.support.tools import PROJECT


def test_the_containers_demo_leaves_no_panel_empty(site, transform):
    command = yaml.safe_load((PROJECT / "compose.yaml").read_text())["services"]["demo"]["command"]
    # As in the image, there is no Rclone, and the exporter starts in the data directory.
    site.environment["DATAPILOT_DATA_DIR"] = str(site.folder)
    tools = site.folder / "bin"
    tools.mkdir()
    for name in ("sh", "awk", "cat", "date", "gzip", "mkdir", "seq", "sort", "uniq", "xargs"):
        (tools / name).symlink_to(shutil.which(name))
    said = site(*(word.replace("/data", str(site.folder)) for word in command), env={"PATH": str(tools)}).stderr
    assert "Leaving out the Rclone mount" in said

    with site.serving() as exporter, prometheus(site.folder / "prometheus", exporter, adjust=without_rules) as server:
        for name in DASHBOARDS:
            view = View(server, name, transform=transform)
            assert view.notices() == {"none"}
            empty = [shown.title for shown in view.panels() if not any(q.run(server.url) for q in shown.queries)]
            assert not empty, name
