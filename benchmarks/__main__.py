"""Run all benchmarks, or those named: python -m benchmarks [NAME...]"""

import compileall
import subprocess
import sys

from tests.support.tools import PROJECT

NAMES = (
    "wrapper",
    "nextflow",
    "mounts",
    "scale",
    "queries",
    "history",
    "report",
    "comparisons",
    "verdicts",
    "racing",
    "agent",
    "export",
    "prediction",
    "clustering",
    "explain",
)

if unknown := set(sys.argv[1:]) - set(NAMES):
    sys.exit(f"there is no benchmark {min(unknown)}; there are {', '.join(NAMES)}")
# An installed package has its bytecode. A checkout may not.
compileall.compile_dir(PROJECT / "exporter", quiet=1)
for name in sys.argv[1:] or NAMES:
    print(f"\n== {name}", flush=True)
    # A process for each, because a child's peak memory starts from the size of its parent.
    subprocess.run([sys.executable, "-um", f"benchmarks.{name}"], cwd=PROJECT, check=True)
