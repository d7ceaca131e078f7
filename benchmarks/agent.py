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

from tests.slurm.listings import stored
from tests.support.site import Site
from tests.support.slurm import slurm_cluster
from tests.support.tools import DATAPILOT, wait_for

TARGET_PERCENT = 3
SETTLING_SECONDS = 5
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
import subprocess, sys, time, psutil
rounds = open(sys.argv[1], "ab", 0)
while True:
    began = time.monotonic()
    for line in subprocess.run(["scontrol", "listpids"], capture_output=True, text=True).stdout.splitlines()[1:]:
        try:
            process = psutil.Process(int(line.split()[0]))
            with process.oneshot():
                process.cpu_times(), process.memory_info(), process.io_counters()
        except (psutil.Error, ValueError):
            pass
    rounds.write(b".")
    time.sleep(max(0, began + 1 - time.monotonic()))
"""


def cpu_seconds(process):
    return sum(process.cpu_times()[:4])


def measure(cluster, site, script, jobs, seconds):
    """For the agent and the baseline: percent of a core, and samples a second. A starved sampler would look cheap."""
    array = cluster.submit(script, f"--array=1-{jobs}", "--output=/dev/null")
    wait_for(lambda: cluster.states(array).count("RUNNING") == jobs, "all jobs to run", seconds=300)
    rounds = site.write("rounds", "")
    with (
        cluster.running(DATAPILOT, "agent", env=site.environment) as agent,
        cluster.running(sys.executable, "-c", BASELINE, rounds) as baseline,
    ):
        wait_for(lambda: list(site.spool_dir.glob("*.jsonl")), "the agent's first report")
        time.sleep(SETTLING_SECONDS)
        began, before = time.time(), [cpu_seconds(agent), cpu_seconds(baseline), rounds.stat().st_size]
        time.sleep(seconds)
        ended, after = time.time(), [cpu_seconds(agent), cpu_seconds(baseline), rounds.stat().st_size]
    watched = [job for job in stored(site.folder)[f"slurm-{array}"] if job.measures.get("written_bytes")]
    if len(watched) != jobs:
        raise SystemExit(f"the agent measured {len(watched)} of {jobs} jobs")
    samples = min(sum(began < job.started_at + point[0] <= ended for point in job.timeline) for job in watched)
    cluster.run("scancel", array)
    cluster.wait(array)
    agent_cpu, baseline_cpu, baseline_rate = ((b - a) / (ended - began) for a, b in zip(before, after, strict=True))
    return (100 * agent_cpu, samples / (ended - began)), (100 * baseline_cpu, baseline_rate)


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--seconds", type=int, default=60, help="at most 100, or the timeline is thinned")
    options = parser.parse_args(arguments)
    with slurm_cluster() as cluster, tempfile.TemporaryDirectory() as folder:
        for title, script in WORKLOADS.items():
            site = Site(Path(tempfile.mkdtemp(dir=folder)))
            agent, baseline = measure(cluster, site, script, options.jobs, options.seconds)
            verdict = "met" if agent[0] / min(agent[1], 1) <= TARGET_PERCENT else "MISSED"
            print(f"{options.jobs} jobs, each {title}: target of {TARGET_PERCENT}% {verdict}")
            for name, (percent, rate) in (("datapilot agent", agent), ("listpids with psutil", baseline)):
                print(f"  {name:<22}{percent:4.1f}% of a core, at {rate:.2f} samples a second", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
