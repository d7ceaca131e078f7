"""One run: in full for its live page, or in outline for the report file."""

import json
import sqlite3
import time
from collections.abc import Mapping, Sequence
from typing import Any

from datapilot.analysis.consistency import CHECKS, Finding, findings
from datapilot.identity.attempts import Attempt, link_attempts
from datapilot.model.measures import DAEMON_MEASURES, JOB_MEASURES, JOB_METRICS, Measure
from datapilot.model.records import TIMELINE_COLUMNS
from datapilot.report import rendering
from datapilot.report.model import step_totals
from datapilot.store import jobs
from datapilot.store.steps import StepTotals
from datapilot.store.summary import RunSummary, summaries

OUTLINE_ROWS = 30
"""Of a run's steps, and of its daemons. Thousands of runs must still make a file that can be sent."""
MAX_SAMPLED_JOBS = 1000
"""A run's page holds the samples of this many jobs, the longest: each takes about 5 kB."""
STEP_COLUMNS = ("work_seconds", "cpu_seconds", "peak_resident_memory_bytes", "read_bytes", "written_bytes")


def render(db: sqlite3.Connection, run: RunSummary, root: str) -> str:
    """The live page. `root` is as for `rendering.render`."""
    everything = summaries(db)
    found = [finding for finding in findings(everything) if finding.run.id == run.id]
    data = {"legend": _legend(), "run": _details(db, run, found, rows=None), "jobs": _jobs(db, run), "now": time.time()}
    return rendering.render("run.html", root=root, name=run.labels.run, data=data)


def outlines(db: sqlite3.Connection, runs: Sequence[RunSummary], found: Mapping[int, list[Finding]]) -> dict[str, Any]:
    return {"legend": _legend(), "runs": [_details(db, run, found[run.id], OUTLINE_ROWS) for run in runs]}


def headline(run: RunSummary) -> dict[str, Any]:
    """What is shown wherever the run is named."""
    return {
        **run.labels._asdict(),
        "status": run.status,
        "compared": run.compared,
        "started_at": run.started_at,
        "wall_seconds": run.wall_seconds,
        "work_seconds": run.totals.get("work_seconds"),
        "jobs": run.job_count,
        "retried": None if "retries_uncounted" in run.caveats else sum(run.retried_jobs.values()),
    }


def _legend() -> dict[str, Any]:
    """What the keys and positions in a run's data stand for."""

    def described(measures: Sequence[Measure]) -> list[dict[str, str]]:
        return [{"key": m.column, "title": m.title, "unit": m.unit, "meaning": m.meaning} for m in measures]

    return {
        "job": described(JOB_MEASURES),
        "totals": [measure.column for measure in JOB_METRICS],
        "step": STEP_COLUMNS,
        "daemon": described(DAEMON_MEASURES),
        "checks": {key: check._asdict() for key, check in CHECKS.items()},
    }


def _details(db: sqlite3.Connection, run: RunSummary, found: list[Finding], rows: int | None) -> dict[str, Any]:
    steps = sorted(step_totals(db, run, STEP_COLUMNS), key=lambda step: -step.measures.get("work_seconds", 0))
    daemons = sorted(run.daemons, key=lambda daemon: -daemon.measures.get("read_bytes", 0))
    return headline(run) | {
        "ended_at": run.ended_at,
        "jobs_by_status": run.jobs_by_status,
        "retried_jobs": run.retried_jobs,
        "totals": run.totals,
        "files": {role: file_set._asdict() for role, file_set in run.files.items()},
        "rclone": run.rclone,
        "amplification": run.amplification(),
        "findings": [(finding.check, finding.detail) for finding in found],
        "failures": [failure._asdict() for failure in run.failures],
        "step_count": len(steps),
        "steps": [_step_row(step) for step in steps[:rows]],
        "daemon_count": len(daemons),
        "daemons": [daemon._asdict() for daemon in daemons[:rows]],
    }


def _step_row(step: StepTotals) -> tuple[Any, ...]:
    """Steps are most of a large report's bytes, and are shown to three digits."""
    figures = map(step.measures.get, STEP_COLUMNS)
    return (step.step, step.jobs, *(figure and round(figure, 3 if figure < 1000 else None) for figure in figures))


def _jobs(db: sqlite3.Connection, run: RunSummary) -> dict[str, Any]:
    """Rows without keys, and only the measures that the run has: there may be 100,000."""
    found = jobs.of_run(db, run.id)
    attempts = sorted(link_attempts(found), key=lambda a: a.job.submitted_at or a.job.started_at or 0)
    facts = ("step", "status", "exit_code", "node", "submitted_at", "started_at", "ended_at")
    measures = [measure.column for measure in JOB_MEASURES if measure.column in run.totals]
    rows = [
        (label, number, *[getattr(job, fact) for fact in facts], *map(job.measures.get, measures))
        for job, label, number, _ in attempts
    ]
    return {"keys": ("job", "attempt", *facts, *measures), "rows": rows, "samples": _samples(db, run, attempts)}


def _samples(db: sqlite3.Connection, run: RunSummary, attempts: Sequence[Attempt]) -> dict[str, Any]:
    """Timelines, by their job's row."""
    longest = list(jobs.longest_timelines(db, run.id, MAX_SAMPLED_JOBS + 1).items())
    timelines = dict(longest[:MAX_SAMPLED_JOBS])
    by_row = {row: json.loads(timelines[job.id]) for row, (job, *_) in enumerate(attempts) if job.id in timelines}
    return {"columns": TIMELINE_COLUMNS, "by_row": by_row, "left_out": len(longest) > MAX_SAMPLED_JOBS}
