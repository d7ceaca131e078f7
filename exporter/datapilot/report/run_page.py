"""One run: in full for its live page, or in outline for the report file."""

import contextlib
import sqlite3
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from datapilot.analysis.consistency import CHECKS, Finding, findings
from datapilot.analysis.energy import Estimator, configured_estimator
from datapilot.analysis.explanation.findings import explain
from datapilot.analysis.explanation.progress import Progress
from datapilot.analysis.explanation.sentences import answers, brief_progress
from datapilot.analysis.prices import configured_prices
from datapilot.analysis.wording import distinct_names
from datapilot.errors import InputError
from datapilot.identity.outcome import Failure
from datapilot.model.measures import DAEMON_MEASURES, JOB_MEASURES, OCCASIONAL, RUN_TOTALS, Measure
from datapilot.model.records import OPEN_JOB_STATUSES
from datapilot.report import rendering, run_jobs
from datapilot.report.model import step_totals
from datapilot.store import selection
from datapilot.store.job_pages import Attempts
from datapilot.store.steps import StepTotals
from datapilot.store.summary import RunSummary

OUTLINE_ROWS = 30
"""Of a run's steps, and of its daemons. Thousands of runs must still make a file that can be sent."""
LIVE_ROWS = 1000
MAX_PEERS = 1000
MAX_EXPLAINED_JOBS = 20_000
RUNNING_EDITION_SECONDS = 30
STEP_COLUMNS = ("work_seconds", "cpu_seconds", "peak_resident_memory_bytes", "read_bytes", "written_bytes")


def edition(run: RunSummary) -> str:
    """Changes when the live page does. The bars of running jobs grow even while nothing is reported."""
    return f"{run.revision}.{int(time.time() // RUNNING_EDITION_SECONDS) if run.status == 'running' else 0}"


def render(db: sqlite3.Connection, run: RunSummary, root: str, wanted: run_jobs.Wanted) -> str:
    """The live page. `root` is as for `rendering.render`."""
    found = [finding for finding in findings(selection.peers(db, run, MAX_PEERS)) if finding.run.id == run.id]
    steps = _slowest_first(db, run)
    names = distinct_names(step.step for step in steps)
    everything = f"{root}api/v1/runs/{quote(run.labels.run, safe='')}/jobs?format=csv"
    estimator, attempts = _estimator(), Attempts(db, run.id)
    run = estimator.run(run)
    data = {
        "legend": _legend(),
        "run": _details(run, steps, names, found, LIVE_ROWS),
        "jobs": run_jobs.document(attempts, run, names, wanted, estimator) | {"everything": everything},
        "answers": _answers(db, run, attempts),
    }
    return rendering.render("run.html", root=root, name=run.labels.run, edition=edition(run), data=data)


def _answers(db: sqlite3.Connection, run: RunSummary, attempts: Attempts) -> list[dict[str, Any]]:
    prices = None
    # The front page tells of a fault in the prices. Here it only costs the figures in money.
    with contextlib.suppress(InputError):
        prices = configured_prices()
    return [answer._asdict() for answer in answers(explain(db, run, prices, time.time(), MAX_EXPLAINED_JOBS, attempts))]


def outlines(db: sqlite3.Connection, runs: Iterable[RunSummary], found: Mapping[int, list[Finding]]) -> dict[str, Any]:
    """Each by its link."""
    by_link = {}
    for run in map(_estimator().run, runs):
        steps = _slowest_first(db, run)
        names = distinct_names(step.step for step in steps)
        by_link[rendering.run_link(run.labels.run, None)] = _details(run, steps, names, found[run.id], OUTLINE_ROWS)
    return {"legend": _legend(), "runs": by_link}


def _estimator() -> Estimator:
    try:
        return configured_estimator()
    except InputError:
        return Estimator()


def headline(run: RunSummary) -> dict[str, Any]:
    """What is shown wherever the run is named."""
    return {
        **run.labels._asdict(),
        "tags": [f"{key}={value}" for key, value in run.tags.items()],
        "status": run.status,
        "compared": run.compared,
        "started_at": run.started_at,
        "wall_seconds": run.wall_seconds,
        "work_seconds": run.totals.get("work_seconds"),
        "jobs": run.job_count,
        "failed_jobs": run.jobs_by_status.get("failed", 0) + run.jobs_by_status.get("lost", 0),
        "retried": None if "retries_uncounted" in run.caveats else sum(run.retried_jobs.values()),
    }


def under_way(run: RunSummary, progress: Progress | None) -> dict[str, Any]:
    """What a list of running runs shows beside their headlines."""
    latest = max(run.failures, key=lambda failure: failure.at or 0, default=None)
    return {
        **{f"{status}_jobs": run.jobs_by_status.get(status, 0) for status in OPEN_JOB_STATUSES},
        "done_jobs": run.jobs_by_status.get("completed", 0) + run.jobs_by_status.get("cached", 0),
        "progress": brief_progress(progress),
        "failure": latest and _failure(latest, distinct_names([latest.step])),
    }


def _failure(failure: Failure, step_names: Mapping[str, str]) -> dict[str, Any]:
    job, step = failure.job, failure.step
    name = step_names.get(step, step) + job.removeprefix(step) if job.startswith(step) else job
    return failure._asdict() | {"name": name}


def _legend() -> dict[str, Any]:
    """What the keys and positions in a run's data stand for."""

    def described(measures: Sequence[Measure]) -> list[dict[str, str]]:
        return [{"key": m.column, "title": m.title, "unit": m.unit, "meaning": m.meaning} for m in measures]

    return {
        "job": described(JOB_MEASURES),
        "totals": [measure.column for measure in RUN_TOTALS],
        "occasional": [measure.column for measure in OCCASIONAL],
        "step": STEP_COLUMNS,
        "daemon": described(DAEMON_MEASURES),
        "checks": {key: check._asdict() for key, check in CHECKS.items()},
    }


def _slowest_first(db: sqlite3.Connection, run: RunSummary) -> list[StepTotals]:
    return sorted(step_totals(db, run, STEP_COLUMNS), key=lambda step: -step.measures.get("work_seconds", 0))


def _details(
    run: RunSummary, steps: Sequence[StepTotals], names: Mapping[str, str], found: list[Finding], rows: int
) -> dict[str, Any]:
    daemons = sorted(run.daemons, key=lambda daemon: -daemon.measures.get("read_bytes", 0))
    return headline(run) | {
        "ended_at": run.ended_at,
        "note": run.note,
        "jobs_by_status": run.jobs_by_status,
        "retried_jobs": run.retried_jobs,
        "totals": run.totals,
        "files": {role: file_set._asdict() for role, file_set in run.files.items()},
        "rclone": run.rclone,
        "amplification": run.amplification(),
        "findings": [(finding.check, finding.detail) for finding in found],
        "failures": [_failure(failure, names) for failure in run.failures],
        "step_count": len(steps),
        "steps": [_step_row(step, names[step.step]) for step in steps[:rows]],
        "daemon_count": len(daemons),
        "daemons": [daemon._asdict() for daemon in daemons[:rows]],
    }


def _step_row(step: StepTotals, name: str) -> tuple[Any, ...]:
    """Steps are most of a large report's bytes, and no source knows a time to less than a microsecond."""
    figures = map(step.measures.get, STEP_COLUMNS)
    return (step.step, name, step.jobs, *(figure and round(figure, 6) for figure in figures))
