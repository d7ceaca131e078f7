"""The CPU that `datapilot agent` takes to watch 100 jobs on a real Slurm node. The target is 3% of a core.

Usage, as root: python -m benchmarks.agent [--jobs N] [--seconds S]

The baseline does the obvious thing in the same seconds: `scontrol listpids` and psutil, every second.
Both figures include the Slurm commands that they run, and neither what Slurm's daemons spend on answering.
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

from tests.support.site import Site
from tests.support.slurm import slurm_cluster
from tests.support.tools import DATAPILOT, wait_for

TARGET_PERCENT = 3
SETTLING_SECONDS = 8
# Every file of /proc that the agent reads changes every second, as for a busy job, at little cost in CPU.
STEADY = """
import mmap, os, time
while True:
    with mmap.mmap(-1, 4096) as page:
        page[0] = 1
    os.write(1, b".")
    time.sleep(0.5)
"""
WORKLOADS = {
    "a shell and a working program": f"{sys.executable} -ISc '{STEADY}'; true",
    "a shell with a new child every second": "while :; do echo; sleep 1; done",
}
BASELINE = """
import subprocess, time, psutil
while True:
    began = time.monotonic()
    for line in subprocess.run(["scontrol", "listpids"], capture_output=True, text=True).stdout.splitlines()[1:]:
        try:
            process = psutil.Process(int(line.split()[0]))
            with process.oneshot():
                process.cpu_times(), process.memory_info(), process.io_counters()
        except (psutil.Error, ValueError):
            pass
    time.sleep(max(0, began + 1 - time.monotonic()))
"""


def cpu_seconds(process):
    return sum(process.cpu_times()[:4])


def measure(cluster, site, script, jobs, seconds):
    """Percent of a core and resident MiB, for the agent and for the baseline."""
    array = cluster.submit(script, f"--array=1-{jobs}", "--output=/dev/null")
    wait_for(lambda: cluster.states(array).count("RUNNING") == jobs, "all jobs to run", seconds=300)
    with (
        cluster.running(DATAPILOT, "agent", env=site.environment) as agent,
        cluster.running(sys.executable, "-c", BASELINE) as baseline,
    ):
        time.sleep(SETTLING_SECONDS)
        before = [cpu_seconds(process) for process in (agent, baseline)]
        time.sleep(seconds)
        figures = [
            (100 * (cpu_seconds(process) - then) / seconds, process.memory_info().rss / 2**20)
            for process, then in zip((agent, baseline), before, strict=True)
        ]
    watched = [job for job in site.show(f"slurm-{array}")["job_details"] if job["written_bytes"]]
    if len(watched) != jobs:
        raise SystemExit(f"the agent measured {len(watched)} of {jobs} jobs")
    cluster.run("scancel", array)
    cluster.wait(array)
    return figures


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args(arguments)
    with slurm_cluster() as cluster, tempfile.TemporaryDirectory() as folder:
        for title, script in WORKLOADS.items():
            (agent, size), (baseline, _) = measure(cluster, Site(Path(folder)), script, options.jobs, options.seconds)
            verdict = "met" if agent <= TARGET_PERCENT else "MISSED"
            print(
                f"{options.jobs} jobs, each {title}: agent {agent:.1f}% of a core and {size:.0f} MiB"
                f" (target {TARGET_PERCENT}%: {verdict}); listpids with psutil {baseline:.1f}%",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
