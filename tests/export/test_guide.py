import json
import re
import subprocess

from datapilot.export.rows import JOB_KEYS
from datapilot.model.measures import JOB_METRICS
from tests.support.tools import PROJECT

GUIDE = (PROJECT / "docs/guides/export.md").read_text()
FORMATS = (PROJECT / "docs/reference/formats.md").read_text()


def test_the_examples_run(site):
    script = "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL))
    subprocess.run(["bash", "-ec", script], cwd=site.folder, env=site.environment, check=True, capture_output=True)
    for ledger in ("copy", "third"):
        (run,) = json.loads(site("export", "--run=monday", "--format=json", "--data-dir", ledger).stdout)
        assert (run["jobs"], run["work_seconds"], run["read_bytes"]) == (2, 690, 2.5 * 2**30)


def test_every_column_is_described():
    assert set(JOB_KEYS) - {measure.column for measure in JOB_METRICS} <= set(re.findall(r"\w+", FORMATS))
