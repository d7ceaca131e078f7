"""What `datapilot job` costs and how right it is, beside GNU time, psrecord and Snakemake's benchmark."""

import csv
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from datapilot.store import intake, jobs, runs
from datapilot.store.ledger import Ledger

BIN = Path(sys.executable).parent
WORKLOAD_SOURCE = Path(__file__).parents[1] / "tests/measuring/workload.c"
MIB = 2**20
START_REPEATS = 60
SETTLING_SECONDS, WATCHED_SECONDS = 45, 40

# Workload: the measure that tells the tools apart, and its true value.
TRUTHS = {
    "brief": ("cpu_seconds", 0.02),
    "children": ("read_bytes", 500 * MIB),
    "pipeline": ("written_bytes", 192 * MIB),
    "threads": ("voluntary_context_switches", 4000),
    "spike": ("peak_resident_memory_bytes", 300 * MIB),
    "concurrent": ("peak_resident_memory_bytes", 400 * MIB),
    "shared": ("peak_resident_memory_bytes", 200 * MIB),
    "orphan": ("disk_written_bytes", 64 * MIB),
    "killed": ("peak_resident_memory_bytes", 100 * MIB),
}
SNAKEMAKE = """
import subprocess, sys
from snakemake.benchmark import benchmarked
process = subprocess.Popen(sys.argv[1:])
with benchmarked(process.pid) as record:
    process.wait()
print(record.cpu_time or 0, record.max_rss or 0, record.io_out or 0)
"""


def cpu_seconds(command: list[str | Path]) -> float:
    """Of the command and all that it reaped."""
    with subprocess.Popen(command) as process:
        used = os.wait4(process.pid, 0)[2]
    return used.ru_utime + used.ru_stime


def start_up() -> None:
    bare, wrapped = [], []
    for _ in range(START_REPEATS):
        bare.append(cpu_seconds([sys.executable, "-c", "pass"]))
        wrapped.append(cpu_seconds([BIN / "datapilot", "job", "--run", "start", "--", "true"]))
    baseline, ours = statistics.median(bare), statistics.median(wrapped)
    print(f"datapilot job -- true: {ours * 1000:.1f} ms of CPU; python -c pass: {baseline * 1000:.1f} ms")
    print(f"  {ours / baseline:.2f} times (target: at most 1.5)")


def _scheduled_seconds(processes: list[psutil.Process]) -> float:
    # Unlike utime, this is in nanoseconds.
    return sum(int(Path(f"/proc/{p.pid}/schedstat").read_text().split()[0]) for p in processes) / 1e9


def sampling() -> None:
    """Both watch at the same time, once Datapilot's first, closer samples are over."""
    workload = ["./workload", "ten", str(SETTLING_SECONDS + WATCHED_SECONDS + 3)]
    peer = ["--interval", "1", "--include-children", "--include-io", "--log", "psrecord.log"]
    with (
        subprocess.Popen([BIN / "datapilot", "job", "--run", "sampling", "--", *workload]) as ours,
        subprocess.Popen([BIN / "psrecord", "exec " + " ".join(workload), *peer], stdout=subprocess.DEVNULL) as theirs,
    ):
        time.sleep(SETTLING_SECONDS)
        wrapper = psutil.Process(ours.pid)
        watchers = {
            "datapilot job": [wrapper, *(child for child in wrapper.children() if child.name() != "workload")],
            "psrecord": [psutil.Process(theirs.pid)],
        }
        before = {name: _scheduled_seconds(processes) for name, processes in watchers.items()}
        time.sleep(WATCHED_SECONDS)
        cost = {name: (_scheduled_seconds(p) - before[name]) / WATCHED_SECONDS for name, p in watchers.items()}
        for name, processes in watchers.items():
            # The recorder shares the wrapper's pages, so only what is its own is added.
            memory = processes[0].memory_info().rss + sum(p.memory_full_info().uss for p in processes[1:])
            print(f"{name}, ten processes each second: {cost[name] * 1000:.2f} ms of CPU, {memory / 1e6:.1f} MB")
    print(f"  {cost['datapilot job'] / cost['psrecord']:.2f} of psrecord's CPU (target: at most 0.33, under 20 MB)")


def by_datapilot(workload: str) -> dict[str, float]:
    subprocess.run([BIN / "datapilot", "job", "--run", workload, "--", "./workload", workload], check=False)
    with Ledger(Path("data")) as ledger:
        intake.refresh(ledger, Path("data/spool"))
        return dict(jobs.of_run(ledger.db, runs.id_of(ledger.db, workload), timelines=True)[0].measures)


def by_gnu_time(workload: str) -> dict[str, float]:
    command = [shutil.which("time") or "time", "-q", "-o", "time.log", "-f", "%U %S %M %w %O", "./workload", workload]
    subprocess.run(command, check=False)
    user, system, peak, switches, blocks = map(float, Path("time.log").read_text().split())
    return {
        "cpu_seconds": user + system,
        "peak_resident_memory_bytes": peak * 1024,
        "voluntary_context_switches": switches,
        "disk_written_bytes": blocks * 512,
    }


def by_psrecord(workload: str) -> dict[str, float]:
    flags = ["--interval", "1", "--include-children", "--include-io", "--log", "log.csv", "--log-format", "csv"]
    subprocess.run([BIN / "psrecord", f"exec ./workload {workload}", *flags], capture_output=True, check=False)
    rows = list(csv.DictReader(Path("log.csv").read_text().splitlines()))
    return {
        "cpu_seconds": sum(float(row["cpu"]) for row in rows) / 100,
        "peak_resident_memory_bytes": max((float(row["mem_real"]) for row in rows), default=0) * MIB,
        "disk_written_bytes": max((float(row["write_bytes"]) for row in rows), default=0),
    }


def by_snakemake(workload: str) -> dict[str, float]:
    printed = subprocess.check_output([sys.executable, "-c", SNAKEMAKE, "./workload", workload], text=True)
    cpu, peak, written = map(float, printed.split())
    return {"cpu_seconds": cpu, "peak_resident_memory_bytes": peak * MIB, "disk_written_bytes": written * MIB}


def errors() -> None:
    tools = {"datapilot": by_datapilot, "GNU time": by_gnu_time, "psrecord": by_psrecord, "Snakemake": by_snakemake}
    print(f"{'error against the truth':<42}" + "".join(f"{name:>11}" for name in tools))
    for workload, (column, truth) in TRUTHS.items():
        found = (measure(workload).get(column) for measure in tools.values())
        cells = ("-" if value is None else f"{value / truth - 1:+.1%}" for value in found)
        print(f"{workload + ': ' + column:<42}" + "".join(f"{cell:>11}" for cell in cells))


def main() -> None:
    start = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ |= {"DATAPILOT_DATA_DIR": "data", "DATAPILOT_CONFIG": ""}
        try:
            subprocess.run(["cc", "-O1", "-static", "-pthread", WORKLOAD_SOURCE, "-o", "workload"], check=True)
            start_up()
            errors()
            sampling()
        finally:
            os.chdir(start)


if __name__ == "__main__":
    main()
