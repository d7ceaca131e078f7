"""Every released format still opens whole. Add a folder under formats/ for each new one, and never change one."""

import json
import shutil
from pathlib import Path

import pytest

from datapilot.store import schema

FORMATS = Path(__file__).with_name("formats")
# Each folder holds this run three times: in its ledger, pruned, and in its spool.
RUN = {
    "pipeline": "rnaseq",
    "storage": "webdav",
    "status": "succeeded",
    "compared": True,
    "wall_seconds": 90,
    "jobs": 2,
    "retried_jobs": 1,
    "work_seconds": 31.5,
    "read_bytes": 3000,
    "peak_resident_memory_bytes": 4000,
    "rclone_transferred_bytes": 300,
    "output_bytes": 5000,
}


@pytest.mark.parametrize("version", range(1, schema.VERSION + 1))
def test_the_ledger_spool_and_configuration_open(site, version):
    shutil.copytree(FORMATS / str(version), site.folder, dirs_exist_ok=True)
    del site.environment["DATAPILOT_DATA_DIR"]
    runs = site.runs()
    assert {name: {key: run[key] for key in RUN} for name, run in runs.items()} == dict.fromkeys(
        ("stored", "pruned", "spooled"), RUN
    )
    assert site.metrics().values("datapilot_job_work_seconds", step="STAR_ALIGN", job="(folded)") == [31.5] * 3
    for name in ("stored", "spooled"):
        exported = json.dumps(json.loads(site("export", "--level", "job", "--run", name, "--format", "json").stdout))
        assert "star:2.7" in exported
        assert [job["exit_code"] for job in site.show(name)["job_details"]] == [137, 0]
    site("ledger", "check")
