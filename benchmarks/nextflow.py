"""500 short tasks under `datapilot run`, beside bare Nextflow with its own trace on.

Usage: python -m benchmarks.nextflow [PAIRS]
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.tools import DATAPILOT, SEARCH_PATH

TASKS, PAIRS, TARGET = 500, 4, 1.05
PIPELINE = f"""
process COUNT {{
    input:
    val number
    path text

    output:
    path 'count'

    script: "wc --lines $text > count; echo $number >> count"
}}
workflow {{ COUNT(Channel.of(1..{TASKS}), file('main.nf')) }}
"""
NEXTFLOW = ["nextflow", "run", "main.nf"]
COMMANDS = {"bare": [*NEXTFLOW, "-with-trace"], "measured": [DATAPILOT, "run", "--run=tasks", "--", *NEXTFLOW]}


def timed(command: list[str]) -> tuple[float, float]:
    """Wall time, and the machine's busy time, which takes in the processes that nobody waits for."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "main.nf").write_text(PIPELINE)
        settings = {"PATH": SEARCH_PATH, "NXF_HOME": f"{folder}/home", "DATAPILOT_DATA_DIR": f"{folder}/data"}
        environment = os.environ | settings
        began, busy = time.monotonic(), busy_seconds()
        subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
        found = time.monotonic() - began, busy_seconds() - busy
        if command[0] == DATAPILOT:
            jobs = subprocess.check_output([DATAPILOT, "export", "--level=job", "--format=csv"], env=environment)
            if jobs.count(b",completed,") != TASKS:
                sys.exit("the ledger lacks some of the tasks")
        return found


def busy_seconds() -> float:
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system)


def main(pairs: int) -> None:
    if not shutil.which("nextflow", path=SEARCH_PATH):
        sys.exit("needs nextflow; `make test-tools` fetches it")
    ratios = []
    for pair in range(pairs):
        # Each goes first in turn, so that a machine that drifts favours neither.
        found = {name: timed(COMMANDS[name]) for name in sorted(COMMANDS, reverse=bool(pair % 2))}
        ratios.append(found["measured"][0] / found["bare"][0])
        print("; ".join(f"{name} {found[name][0]:.1f} s ({found[name][1]:.1f} s of CPU)" for name in COMMANDS))
    spread = f"{min(ratios):.3f} to {max(ratios):.3f}"
    print(f"{TASKS} tasks take {statistics.median(ratios):.3f} times as long ({spread}; target: at most {TARGET})")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else PAIRS)
