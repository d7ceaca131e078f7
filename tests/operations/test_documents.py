"""The pages and the unit file say what is so."""

import json
import re
import runpy
import subprocess
import sys
import time

import pytest
import yaml

from datapilot.model.records import Daemon, FileSet, Job, Labels, Report, Run
from tests.support.site import Site, prometheus
from tests.support.tools import DATAPILOT, PROJECT, tool, wait_for

COOKBOOK = (PROJECT / "docs/reference/api.md").read_text().partition("## Prometheus")[2]
ASK, *QUESTIONS = re.findall(r"```sh\n(.*?)```", COOKBOOK, re.DOTALL)
GIB, DAY = 2**30, 86400

# For each query of a question: a label, and the values by that label. Worked out by hand from `campaign`.
ANSWERS = [
    [("storage", {"ceph": 200, "nfs": 600, "s3": 900})],
    [("storage", {"ceph": 100, "nfs": 200}), ("storage", {"ceph": 2, "nfs": 2, "s3": 1})],
    [("pipeline", {"rnaseq": 3})],
    [("run", {None: 7})],
    [("step", {"ALIGN": 300, "SORT": 100})],
    [("run", {"nfs-1": 0.2})],
    [("step", {"ALIGN": 8, "SORT": 0.5})],
    [("status", {"running": 1, "failed": 1})],
    [("node", {"n3": pytest.approx(0, abs=300)})],
    [("run", {"s3-1": 2.5})],
]


def campaign(now):
    """Five runs of an hour of CPU each, of which one is old; and a running one, also of an hour.

    Then two that no mean may take, each with another hour of its own: a failed one, and one that resumed it.
    """
    runs = {"ceph-1": (100, 1), "ceph-2": (300, 1), "nfs-1": (400, 1), "nfs-2": (800, 30), "s3-1": (900, 1)}
    for name, (wall, days_ago) in runs.items():
        labels, start = Labels(name, "rnaseq", "slurm", name[:-2], "8"), now - days_ago * DAY
        yield Report(labels, Run("succeeded", start, start + wall))
        for step, work, memory in (("ALIGN", wall * 0.75, wall / 100 * GIB), ("SORT", wall * 0.25, GIB / 2)):
            measures = {"work_seconds": work, "pending_seconds": 50, "full_seconds": work + 50, "cpu_seconds": 1800}
            measures["peak_resident_memory_bytes"] = min(memory, 8 * GIB)
            yield Report(labels, Job(step, step, f"RNASEQ:{step}", "completed", measures))
    yield Report(labels, FileSet("input", start, 400, 1))
    for node in ("n1", "n2"):
        for read in (100, 500):
            yield Report(labels, Daemon("1", node, 7, start, start + read, "ALIGN", "/m", {"read_bytes": read}, True))
    hour = Job("a", "a", "SORT", "completed", {"cpu_seconds": 3600})
    for name, status, jobs in (
        ("broken", "failed", [hour]),
        ("resumed", "succeeded", [hour._replace(status="cached"), hour._replace(id="b", name="b")]),
    ):
        for record in (Run(status, now - DAY, now - DAY + 5), *jobs):
            yield Report(Labels(name, "rnaseq", "slurm", "ceph", "8"), record)
    live = Labels("live", "rnaseq", "slurm", "nfs", "8")
    yield Report(live, Run("running", now))
    yield Report(live, Job("a", "a", "SORT", "running", {"cpu_seconds": 3600}))
    yield Report(live, Job("b", "b", "SORT", "failed", {}, exit_code=1, node="n3", ended_at=now))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("cookbook"))
    site.spool(campaign(int(time.time())))
    rules = yaml.safe_load((PROJECT / "prometheus/rules/recording.yml").read_text())
    for group in rules["groups"]:
        group["interval"] = "2s"
    quicker = {"rule_files": [str(site.write("recording.yml", yaml.safe_dump(rules)))]}
    with (
        site.serving() as exporter,
        prometheus(site.folder / "prometheus", exporter, adjust=lambda config: config.update(quicker)) as server,
    ):
        wait_for(lambda: server.query("group:datapilot_rclone_read_bytes:count"), "the recording rules")
        yield site.environment | {"PROMETHEUS": server.url, "PYTHONUTF8": "1"}


@pytest.mark.parametrize(("commands", "answers"), list(zip(QUESTIONS, ANSWERS, strict=True)), ids=range(1, 11))
def test_cookbook_question(environment, commands, answers):
    tool("curl")
    lines = subprocess.check_output(["sh", "-ec", ASK + commands], env=environment, text=True).splitlines()
    for line, (label, expected) in zip(lines, answers, strict=True):
        found = json.loads(line)["data"]["result"]
        assert len(found) == len(expected)
        assert {series["metric"].get(label): round(float(series["value"][1]), 9) for series in found} == expected


def test_cookbook_python(environment):
    (program,) = re.findall(r"```python\n(.*?)```", COOKBOOK, re.DOTALL)
    assert subprocess.check_output([sys.executable, "-c", program], env=environment).decode().splitlines() == [
        "slurm on ceph: 200 ± 100 s, n = 2",
        "slurm on nfs: 600 ± 200 s, n = 2",
        "slurm on s3: 900 s, n = 1",
    ]


def test_the_metric_reference_is_current_and_complete(site):
    page = (PROJECT / "docs/reference/metrics.md").read_text()
    generated = runpy.run_path(str(PROJECT / "scripts/metric_reference.py"))["page"]()
    assert page == generated, "run: python scripts/metric_reference.py"
    site.spool(campaign(int(time.time())))
    for sample in site.metrics():
        (row,) = re.findall(rf"^\| `{sample.name}` .*", page, re.MULTILINE)
        assert all(f"`{label}`" in row for label in sample.labels.keys() - set(Labels._fields))


def test_systemd_accepts_the_unit(tmp_path):
    unit = (PROJECT / "exporter/datapilot.service").read_text().replace("/opt/datapilot/bin/datapilot", DATAPILOT)
    (tmp_path / "datapilot.service").write_text(unit)
    command = [tool("systemd-analyze"), "verify", tmp_path / "datapilot.service"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    # A misspelt key is only a warning.
    assert "datapilot.service" not in result.stderr
