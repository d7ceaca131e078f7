"""A table with planted groups, Darshan's sample logs, and the command run in this process."""

import importlib.util
import json
import random
from pathlib import Path

from click.testing import CliRunner

from datapilot.cli import cluster

# Application: (jobs, bytes, seconds, share of reads)
GROUPS = {
    "align": (80, 1e10, 3000, 0.9),
    "sort": (60, 1e8, 300, 0.5),
    "index": (50, 1e6, 20, 0.1),
    "plot": (40, 1e4, 2000, 0.3),
    "count": (30, 1e12, 10, 0.7),
}
HEADER = "job_id,user,application,moved_bytes,run_seconds,read_share,version"
PLANTED = [name for name, (jobs, *_) in GROUPS.items() for _ in range(jobs)]
# The darshan package ships these, so tests need no copy of their own.
LOGS = Path(importlib.util.find_spec("darshan").origin).parent / "examples" / "example_logs"


def planted_lines():
    """Ann runs all of plot and Bob the rest. Job 1000 is an alignment that took five times as long."""
    rng = random.Random(0)
    lines = [HEADER]
    for number, name in enumerate(PLANTED):
        _, size, seconds, share = GROUPS[name]
        size, seconds = size * rng.uniform(0.9, 1.1), seconds * (5 if number == 0 else rng.uniform(0.9, 1.1))
        user = "ann" if name == "plot" else "bob"
        lines.append(f"{1000 + number},{user},{name},{size:.0f},{seconds:.2f},{share + rng.uniform(-0.02, 0.02):.4f},7")
    return lines


def write(path, lines):
    path.write_text("\n".join(lines) + "\n")
    return path


def run(*arguments):
    result = CliRunner().invoke(cluster.command, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


def clustered(*arguments):
    return json.loads(run(*arguments, "--format", "json").stdout)


def drops(result):
    return {entry["reason"]: entry["rows"] for entry in result["dropped"]}
