"""The jobs on a run's page. Of a large run it lists the most telling, and has only the times of the others."""

import json
import math
import sqlite3
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from datapilot.analysis.energy import Estimator
from datapilot.identity.attempts import Attempt, link_attempts
from datapilot.model.measures import JOB_MEASURES
from datapilot.model.records import TIMELINE_COLUMNS
from datapilot.store import job_pages, jobs
from datapilot.store.summary import RunSummary

MAX_JOBS_LISTED_WHOLE = 5000
MAX_JOBS_LISTED = 2000
"""Of a run that is larger than that."""
MAX_JOBS_DRAWN = 100_000
MAX_LANES = 58
"""The timeline has 60. One is for all other steps, and the script takes one for the listed jobs of those."""
MAX_SAMPLE_BYTES = 1_000_000
MAX_SEARCH_WORDS = 20
_FACTS = ("status", "exit_code", "node", "submitted_at", "started_at", "ended_at")


class Wanted(NamedTuple):
    """What the reader asked for, which the page must then hold."""

    job: str | None = None
    search: str = ""


def document(
    known: job_pages.Attempts, run: RunSummary, step_names: Mapping[str, str], wanted: Wanted, estimator: Estimator
) -> dict[str, Any]:
    """`step_names` has each step's shown name, the slowest step first."""
    db, is_large = known.db, run.itemised and run.job_count > MAX_JOBS_LISTED_WHOLE
    attempts = _most_telling(known, run, wanted) if is_large else link_attempts(jobs.of_run(db, run.id))
    attempts = estimator.attempts(run, attempts)
    attempts.sort(key=lambda attempt: attempt.job.submitted_at or attempt.job.started_at or 0)
    steps = {step: number for number, step in enumerate(dict.fromkeys(attempt.job.step for attempt in attempts))}
    measures = [measure.column for measure in JOB_MEASURES if measure.column in run.totals]
    samples, has_all_samples = _samples(db, run, attempts, wanted.job)
    return {
        "keys": ("job", "attempt", "step", *_FACTS, *measures),
        "rows": [
            (label, number, steps[job.step], *[getattr(job, fact) for fact in _FACTS], *map(job.measures.get, measures))
            for job, label, number, _ in attempts
        ],
        "steps": [(step, step_names.get(step, step)) for step in steps],
        "total": run.job_count if is_large else len(attempts),
        "unlisted": _unlisted(db, run, attempts, step_names) if is_large else None,
        "samples": {"columns": TIMELINE_COLUMNS, "by_row": samples},
        "is_whole": has_all_samples and not is_large,
        "asked_for": wanted.job,
    }


def _most_telling(known: job_pages.Attempts, run: RunSummary, wanted: Wanted) -> list[Attempt]:
    keys = job_pages.most_telling(known.db, run.id, wanted.search.split()[:MAX_SEARCH_WORDS], MAX_JOBS_LISTED)
    keys += known.keys_of(wanted.job) if wanted.job else []
    return known.at(list(dict.fromkeys(keys)))


def _unlisted(
    db: sqlite3.Connection, run: RunSummary, listed: Sequence[Attempt], step_names: Mapping[str, str]
) -> dict[str, Any]:
    origin, every = run.started_at or 0, math.ceil(run.job_count / MAX_JOBS_DRAWN)
    ids = (attempt.job.id for attempt in listed)
    found = job_pages.times_of_others(db, run.id, ids, list(step_names)[:MAX_LANES], origin, every)
    groups = [(step, "other steps" if step is None else step_names[step], *rest) for step, *rest in found]
    return {"origin": origin, "every": every, "groups": groups}


def _samples(
    db: sqlite3.Connection, run: RunSummary, attempts: Sequence[Attempt], wanted: str | None
) -> tuple[dict[int, Any], bool]:
    """The samples of the wanted job and of the longest, by their job's row, and whether those are all."""
    rows = {attempt.job.id: row for row, attempt in enumerate(attempts)}
    in_order = sorted(attempts, key=lambda one: (one.label != wanted, -one.job.measures.get("work_seconds", 0)))
    found: dict[int, Any] = {}
    room = MAX_SAMPLE_BYTES
    for job, text in job_pages.timelines(db, run.id, (attempt.job.id for attempt in in_order)):
        if (room := room - len(text)) < 0:
            return found, False
        found[rows[job]] = json.loads(text)
    return found, True
