"""Made-up runs with awkward labels, and their figures worked out from the records alone."""

import random
import statistics
from typing import NamedTuple

from datapilot.model.measures import DAEMON_MEASURES, JOB_METRICS, POWER
from datapilot.model.records import Daemon, FileSet, Job, Labels, Report, Run

MARCH_2019 = 1_551_400_000
DAY = 86400
RNA = 'nf-core/rna.seq "v3"'
SPARSE = "l'étude (a|b) \\ $by"
HPC, CLOUD = "Zürich HPC", 'cloud "eu.1"'
STAR = "RNA:ALIGN:STAR_ALIGN"
COUNTERS = [measure for measure in DAEMON_MEASURES if measure.kind == "counter"]
FOLD_ALL = ("--series-budget", "0")


class MadeRun(NamedTuple):
    labels: Labels
    started_at: float | None
    status: str
    jobs: list[Job]
    daemons: list[Daemon]
    files: list[FileSet]

    def reports(self):
        ended_at = self.started_at + 600 if self.started_at and self.status != "running" else None
        records = [Run(self.status, self.started_at, ended_at), *self.jobs, *self.daemons, *self.files]
        return [Report(self.labels, record) for record in records]

    def value(self, section, figure):
        """None where the run lacks the figure."""
        if figure.difference:
            whole, part = (self._total(section.source, column) for column in figure.difference)
            return None if whole is None or part is None else whole - part
        return self._total(section.source, figure.key)

    def _total(self, source, key):
        if source in ("file_sizes", "file_counts"):
            found = [f.size_bytes if source == "file_sizes" else f.files for f in self.files if f.role == key]
            return found[0] if found else None
        records = {
            "jobs": self.jobs,
            "kept_steps": [job for job in self.jobs if job.step.endswith(":STAR_ALIGN")],
            "rclone": self.daemons,
        }[source]
        values = [record.measures[key] for record in records if key in record.measures]
        return (max if "memory" in key else sum)(values) if values else None


USUAL = [measure for measure in JOB_METRICS if measure not in POWER]


def made_run(name, pipeline, compute, storage, samples, day, *, status="succeeded", scale=1, jobs=4):
    dice = random.Random(name)
    started_at = None if day is None else MARCH_2019 + day * DAY + 0.25

    def measures(table):
        if pipeline == SPARSE:
            return {"work_seconds": dice.uniform(100, 110)}
        sizes = {"seconds": 100.5 * scale, "bytes": 2**30, "count": 5000}
        return {
            m.column: round(sizes[m.unit] * dice.uniform(1, 1.1), 3 if m.unit == "seconds" else None) for m in table
        }

    steps = [STAR, "OTHER_FLOW:STAR_ALIGN", "RNA:NOT_STAR_ALIGN", "RNA:QC"] if pipeline == RNA else ["fit"] * 4
    made = [Job(f"{n}", f"job {n}", steps[n], "completed", measures(USUAL), attempt=1) for n in range(jobs)]
    if started_at:
        # One after another, 100 s each.
        times = ({"started_at": started_at + 100 * n, "ended_at": started_at + 100 * (n + 1)} for n in range(jobs))
        made = [job._replace(**own) for job, own in zip(made, times, strict=True)]
    daemons, files = [], []
    if storage == "blob":
        # One PID on two nodes is two daemons.
        daemons = [
            Daemon("boot:7", node, 7, started_at, started_at + 9, "job 0", "/mnt", measures(COUNTERS), True)
            for node in ("node-a", "node-b")
        ]
    if pipeline == RNA:
        files = [
            FileSet(role, started_at + 600, dice.randrange(10**8, 10**9), dice.randrange(1, 99))
            for role in ("input", "output", "intermediate")[: 2 if day == 0 else 3]
        ]
    return MadeRun(Labels(name, pipeline, compute, storage, samples), started_at, status, made, daemons, files)


def _campaign():
    runs = [
        made_run("nfs 1", RNA, HPC, "nfs", "8", 0),
        made_run("nfs & 2", RNA, HPC, "nfs", "8", 1),
        made_run("slow", RNA, HPC, "nfs", "8", 2, scale=3),
        made_run("broken", RNA, HPC, "nfs", "8", 3, status="failed"),
        made_run("retried", RNA, HPC, "blob", "8", 4),
        made_run("blob 2", RNA, HPC, "blob", "8", 5),
        made_run("cut short", RNA, CLOUD, "blob", "8", 6, jobs=3),
        made_run('"16"', RNA, CLOUD, "blob", "16", 7),
        made_run("live", RNA, CLOUD, "blob", "16", 8, status="running"),
        made_run("dated", SPARSE, HPC, "nfs", "unknown", 9),
        made_run("undated", SPARSE, HPC, "nfs", "unknown", None),
    ]
    by_name = {run.labels.run: run for run in runs}
    jobs = by_name["retried"].jobs
    first_try = jobs[3]._replace(id="first try", status="failed", on_failure="retry", measures={"work_seconds": 2})
    jobs[3:] = [first_try, jobs[3]._replace(attempt=2)]
    jobs = by_name["live"].jobs
    jobs[0] = jobs[0]._replace(status="running", ended_at=None)
    jobs = by_name["broken"].jobs
    jobs[0] = jobs[0]._replace(status="failed", exit_code=137, node="node-a")
    for job in by_name['"16"'].jobs:
        job.measures["disk_read_bytes"] = 4096
    by_name["blob 2"].files[1] = by_name["blob 2"].files[1]._replace(complete=False)
    return by_name


RUNS = _campaign()


def mean_and_error(values):
    return statistics.fmean(values), statistics.stdev(values) / len(values) ** 0.5 if len(values) > 1 else None


def workload(pipeline, samples):
    return f"{pipeline}, {samples} samples"
