"""Made-up ledgers of any size. The same seed gives the same figures."""

import itertools
import random
import sqlite3
from collections.abc import Iterator, Sequence
from pathlib import Path

from datapilot.demo.made_up import rclone_figures
from datapilot.model.records import Daemon, FileSet, Job, Labels, Report, Run
from datapilot.store import bulk, jobs, runs
from datapilot.store.ledger import Ledger
from datapilot.store.reports import write_reports
from datapilot.store.settle import settle

FIRST_START = 1_700_000_000
GIB = 2**30
PIPELINES = ("rnaseq", "smrnaseq", "atacseq")
SAMPLES = (2, 8, 16, 64)
WORKLOADS = tuple(itertools.product(PIPELINES, map(str, SAMPLES)))
# Each provider's effect on the time that a job takes.
COMPUTE = {"national": 1.0, "university": 1.25, "cloud": 0.85}
STORAGE = {"local": 1.0, "blob": 1.3, "files": 1.6, "webdav": 2.2}
STEPS = ("FASTQC", "TRIM", "STAR_ALIGN", *(f"STEP_{number}" for number in range(4, 26)))
RETRY_CHANCE = 0.001
FAILED_RUN_CHANCE = 0.02
RUNS_PER_COMMIT = 100


def fill(
    data_dir: Path, run_count: int, jobs_per_run: int, seed: int = 0, workloads: Sequence[tuple[str, str]] = WORKLOADS
) -> None:
    """Add finished runs with every measure: run-0, run-1 and so on, in turn over each workload on 12 providers."""
    rng = random.Random(seed)
    combinations = itertools.cycle(itertools.product(workloads, COMPUTE, STORAGE))
    with Ledger(data_dir) as ledger:
        for first in range(0, run_count, RUNS_PER_COMMIT):
            with ledger.writing() as db:
                for number in range(first, min(first + RUNS_PER_COMMIT, run_count)):
                    (pipeline, samples), compute, storage = next(combinations)
                    labels = Labels(f"run-{number}", pipeline, compute, storage, samples)
                    _add_run(db, rng, labels, FIRST_START + 3600 * number + rng.uniform(0, 3000), jobs_per_run)
                settle(db)


def _add_run(db: sqlite3.Connection, rng: random.Random, labels: Labels, start: float, job_count: int) -> None:
    made = list(itertools.islice(_jobs(rng, labels, start, job_count), job_count))
    end = max((job.ended_at or start for job in made), default=start)
    status = "failed" if rng.random() < FAILED_RUN_CHANCE else "succeeded"
    records = [Run(status, start, end), *_files_and_daemon(rng, labels, start, end)]
    write_reports(db, [Report(labels, record, run_id=labels.run) for record in records], end)
    # One insert for all jobs: reporting them one by one would take minutes for a million.
    bulk.insert(db, "jobs", jobs.columns_of([runs.id_of(db, labels.run)] * len(made), made))


def _jobs(rng: random.Random, labels: Labels, start: float, count: int) -> Iterator[Job]:
    pace = COMPUTE[labels.compute] * STORAGE[labels.storage] * int(labels.samples) ** 0.5 * rng.gauss(1, 0.05)
    for number in range(count):
        position = number * len(STEPS) // count
        step = f"{labels.pipeline.upper()}:{STEPS[position]}"
        submitted = start + 7200 * pace * number / count
        for attempt in itertools.count(1):
            measures = _measures(rng, pace * (600 if position == 2 else 40 + 10 * (position % 7)))
            started, ended = submitted + measures["pending_seconds"], submitted + measures["full_seconds"]
            failed = rng.random() < RETRY_CHANCE
            identity = (f"{number}.{attempt}", f"{step} ({number})", step, "failed" if failed else "completed")
            yield Job(*identity, measures, attempt, int(failed), f"node{number % 16}", submitted, started, ended)
            if not failed:
                break
            submitted = ended


def _measures(rng: random.Random, typical_seconds: float) -> dict[str, float]:
    work, setup, pending = typical_seconds * rng.uniform(0.6, 1.4), rng.uniform(1, 9), rng.expovariate(1 / 30)
    read, memory = round(work * 4e6 * rng.uniform(0.5, 1.5)), round(GIB * rng.uniform(0.2, 8))
    return {
        "work_seconds": work,
        "setup_seconds": setup,
        "pending_seconds": pending,
        "execution_seconds": work + setup,
        "full_seconds": work + setup + pending,
        "cpu_seconds": work * 1.7,
        "read_bytes": read,
        "written_bytes": read // 3,
        "disk_read_bytes": read // 2,
        "disk_written_bytes": read // 4,
        "read_syscalls": read // 65536,
        "write_syscalls": read // 131072,
        "peak_resident_memory_bytes": memory,
        "peak_virtual_memory_bytes": memory * 3,
        "resident_memory_bytes": memory // 2,
        "virtual_memory_bytes": memory * 2,
        "voluntary_context_switches": round(work * 90),
        "involuntary_context_switches": round(work * 7),
    }


def _files_and_daemon(rng: random.Random, labels: Labels, start: float, end: float) -> Iterator[FileSet | Daemon]:
    samples = int(labels.samples)
    size = 2 * GIB * samples
    yield FileSet("input", end, size, 2 * samples)
    yield FileSet("intermediate", end, round(size * rng.uniform(3, 4)))
    yield FileSet("output", end, round(size * rng.uniform(0.7, 0.8)), 30 * samples)
    if labels.storage != "local":
        measures = rclone_figures(size, round(size * STORAGE[labels.storage] * rng.uniform(1.8, 2.2)))
        yield Daemon(labels.run, "node0", rng.randrange(300, 30000), start, end, "mount", "/mnt/data", measures, True)
