"""Made-up runs for what a toy pipeline on one machine cannot show: clusters, remote storage, failures and prices.

Nothing here was measured, and every name says so.
"""

import heapq
import itertools
import random
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from datapilot.model.records import Daemon, FileSet, Job, Labels, Record, Report, Run

PREFIX = "made-up"
GIB, HOUR = 2**30, 3600
PRICES = """\
# Made-up prices, for the demo's labels.
prices:
  currency: EUR
  compute:
    national: {core_hour: 0.02}
    campus: {core_hour: 0.008}
    cloud: {core_hour: 0.045}
    "*-at-a-time": {instance_hour: 40}
  storage:
    blob: {gb_month: 0.02, days: 30, transfer_gb: 0.01}
    "*": {gb_month: 0}
"""


class Provider(NamedTuple):
    """A place to run, and what it does to a job's times."""

    compute: str
    storage: str
    slowness: float
    queue_seconds: float


PROVIDERS = (
    Provider("national", "gpfs", 1.0, 420),
    Provider("national", "webdav", 1.7, 420),
    Provider("campus", "gpfs", 1.25, 150),
    Provider("campus", "blob", 1.5, 150),
    Provider("cloud", "ssd", 0.8, 40),
    Provider("cloud", "blob", 1.1, 40),
)
WORKLOADS = (("rnaseq", 4), ("rnaseq", 8), ("rnaseq", 12), ("smrnaseq", 4))
REPEATS, JOBS_AT_A_TIME = 4, 4
_MOUNTED = ("webdav", "blob")
_STEPS = {"TRIM": (500, 2, 1.5), "STAR_ALIGN": (2100, 12, 31), "QUANTIFY": (800, 4, 7)}
"""For each sample, in turn: seconds, CPUs and GiB of memory."""


class _Plan(NamedTuple):
    labels: Labels
    provider: Provider
    start: float
    mishap: str | None = None


def reports(now: float, providers: Sequence[Provider] = PROVIDERS) -> Iterator[Report]:
    """Two weeks of runs. The last has failed, and one more is still running."""
    grid = list(itertools.product(range(1, REPEATS + 1), WORKLOADS, providers))
    mishaps = {7: "slow", 9: "cut short", 13: "failed", len(grid) // 2 + 1: "failed"}
    for place, (_, (pipeline, samples), provider) in enumerate(grid):
        labels = Labels(f"{PREFIX}-{place + 1}", f"{PREFIX}-{pipeline}", *provider[:2], str(samples))
        yield from _run(
            _Plan(labels, provider, now - 15 * 24 * HOUR * (1 - 0.9 * place / len(grid)), mishaps.get(place)), now
        )
    for name, provider, hours_ago in (("failed", providers[2], 5), ("running", providers[3], 2.2)):
        labels = Labels(f"{PREFIX}-{name}", f"{PREFIX}-rnaseq", *provider[:2], "8")
        yield from _run(_Plan(labels, provider, now - hours_ago * HOUR, name), now)


def _run(plan: _Plan, now: float) -> Iterator[Report]:
    dice = random.Random(plan.labels.run)
    jobs = list(_jobs(plan, dice))
    end = max(job.ended_at or 0 for job in jobs)
    waited = dice.uniform(200, 300) * int(plan.labels.samples) ** 0.5 if plan.provider.storage in _MOUNTED else None
    run = Run(
        "failed" if plan.mishap == "failed" else "succeeded", plan.start, end + (waited or 0), upload_seconds=waited
    )
    if plan.mishap == "running":
        run, jobs = Run("running", plan.start), [_so_far(job, now) for job in jobs if (job.submitted_at or 0) < now]
    records: list[Record] = [run, *jobs, *_files_and_daemon(plan, dice, min(end, now))]
    return (Report(plan.labels, record) for record in records)


def _jobs(plan: _Plan, dice: random.Random) -> Iterator[Job]:
    pace = plan.provider.slowness * dice.gauss(1, 0.02) * (2 if plan.mishap == "slow" else 1)
    pace *= 0.3 if "smrna" in plan.labels.pipeline else 1
    free = [plan.start] * JOBS_AT_A_TIME
    for sample in range(1, int(plan.labels.samples) + (0 if plan.mishap == "cut short" else 1)):
        at = heapq.heappop(free)
        for step in _STEPS:
            is_fatal = plan.mishap == "failed" and (sample, step) == (3, "STAR_ALIGN")
            is_retried = is_fatal or (step == "STAR_ALIGN" and dice.random() < 0.02)
            for attempt in (1, 2) if is_retried else (1,):
                fails = is_fatal or (is_retried and attempt == 1)
                measures = _measures(plan.provider, step, pace * (0.4 if fails else 1), dice)
                times = (at, at + measures["pending_seconds"], at := at + measures["full_seconds"])
                outcome = (
                    "failed" if fails else "completed",
                    measures,
                    attempt,
                    137 * fails,
                    f"node{dice.randint(1, 9)}",
                )
                yield Job(f"{step}.{sample}.{attempt}", f"{step} (sample{sample})", step, *outcome, *times)
            if is_fatal:
                return
        heapq.heappush(free, at)


def _measures(provider: Provider, step: str, pace: float, dice: random.Random) -> dict[str, float]:
    seconds, cpus, memory = _STEPS[step]
    work, setup = seconds * pace * dice.uniform(0.95, 1.05), dice.uniform(10, 50)
    pending, peak = provider.queue_seconds * dice.uniform(0.8, 1.2), memory * GIB * dice.uniform(0.85, 1.05)
    read = seconds * 6e6 * dice.uniform(0.9, 1.1)
    disk_share = 0.002 if provider.storage == "gpfs" else 0.6
    counts = {
        "read_bytes": read,
        "written_bytes": read / 3,
        "disk_read_bytes": read * disk_share,
        "disk_written_bytes": read / 3 * disk_share,
        "read_syscalls": read / 65536,
        "write_syscalls": read / 131072,
        "peak_resident_memory_bytes": peak,
        "peak_virtual_memory_bytes": peak * 1.4,
        "resident_memory_bytes": peak * 0.7,
        "virtual_memory_bytes": peak * 1.2,
        "voluntary_context_switches": work * 90 * provider.slowness,
        "involuntary_context_switches": work * 7,
    }
    times = {
        "work_seconds": work,
        "setup_seconds": setup,
        "pending_seconds": pending,
        "cpu_seconds": seconds * cpus * 0.6,
    }
    times |= {"execution_seconds": work + setup, "full_seconds": work + setup + pending, "cpus": cpus}
    return times | {name: round(value) for name, value in counts.items()}


def _so_far(job: Job, now: float) -> Job:
    started_at, ended_at = job.started_at or 0, job.ended_at or 0
    if ended_at < now:
        return job
    unfinished = job._replace(ended_at=None, exit_code=None)
    if started_at > now:
        return unfinished._replace(status="pending", measures={}, started_at=None, node=None)
    share = (now - started_at) / (ended_at - started_at)
    measures = {
        name: job.measures[name] * share for name in ("work_seconds", "cpu_seconds", "read_bytes", "written_bytes")
    }
    fixed = {name: job.measures[name] for name in ("pending_seconds", "peak_resident_memory_bytes")}
    return unfinished._replace(status="running", measures=measures | fixed)


def _files_and_daemon(plan: _Plan, dice: random.Random, end: float) -> Iterator[FileSet | Daemon]:
    samples = int(plan.labels.samples)
    size = 3 * GIB * samples
    yield FileSet("input", end, size, 2 * samples)
    yield FileSet("intermediate", end, round(size * dice.uniform(3.2, 3.6)))
    yield FileSet("output", end, round(size * dice.uniform(0.7, 0.8)), 30 * samples + dice.randint(4, 6))
    if plan.provider.storage in _MOUNTED:
        read = round(size * (7 if plan.provider.storage == "webdav" else 3) * dice.uniform(0.95, 1.1))
        measures = rclone_figures(size, read) | {"errors": 0, "pending_uploads": 0}
        yield Daemon(
            plan.labels.run, "node1", dice.randint(300, 30000), plan.start, end, "mount", "/data", measures, True
        )


def rclone_figures(input_bytes: int, read_bytes: int) -> dict[str, float]:
    return {
        "read_bytes": read_bytes,
        "written_bytes": read_bytes * 3 // 4,
        "disk_read_bytes": read_bytes // 200,
        "disk_written_bytes": read_bytes // 2,
        "read_syscalls": read_bytes // 32768,
        "write_syscalls": read_bytes // 65536,
        "transferred_bytes": round(input_bytes * 1.75),
    }
