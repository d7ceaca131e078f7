"""Runs that an earlier release may have counted twice. Only their owner can be sure, so nothing is changed.

The queries read both formats of the ledger.
"""

import json
import math
import sqlite3
from typing import Any

from datapilot.errors import excerpt

_COMPARED = "SELECT * FROM runs WHERE compared ORDER BY id DESC LIMIT 20000"
MAX_SHOWN = 10
LONGEST_START_UP_SECONDS = 10


def suspects(db: sqlite3.Connection) -> list[str]:
    """A sentence for each pair of compared runs that look like one."""
    query = f"SELECT run, source, pipeline, compute, storage, summary FROM ({_COMPARED})"
    runs = [dict(row) | json.loads(row["summary"]) for row in db.execute(query)]
    found = [*_within_trials(runs), *_with_one_work(runs), *_sharing_jobs(db)]
    pairs = {frozenset((one, other)): (one, other, cause) for one, other, cause in found}
    return [
        f"The runs {excerpt(one)} and {excerpt(other)} may be one launch that counts twice in the means: {cause}."
        for one, other, cause in list(pairs.values())[:MAX_SHOWN]
    ]


def _within_trials(runs: list[dict[str, Any]]) -> list[tuple[str, str, str]]:
    """A sweep's trial was one job, and the `datapilot run` inside it was a second run."""
    live = [run for run in runs if not run["source"] and run["wall_seconds"]]
    live.sort(key=lambda run: run["started_at"])
    return [
        (
            outer["run"],
            inner["run"],
            "the first is a single job that began just before the second and ended just after it",
        )
        for place, outer in enumerate(live)
        if sum(outer["jobs_by_status"].values()) == 1 and "pruned" not in outer["caveats"]
        for inner in live[place + 1 : place + 4]
        if all(outer[label] == inner[label] for label in ("pipeline", "compute", "storage"))
        and inner["started_at"] - outer["started_at"] < LONGEST_START_UP_SECONDS
        and 0 < outer["ended_at"] - inner["ended_at"] < LONGEST_START_UP_SECONDS
    ]


def _with_one_work(runs: list[dict[str, Any]]) -> list[tuple[str, str, str]]:
    """Benchmarks or provenance did not find the run that was measured live."""
    worked = sorted(
        (run for run in runs if run["totals"].get("work_seconds")), key=lambda run: run["totals"]["work_seconds"]
    )
    return [
        (
            one["run"],
            other["run"],
            "one was measured and one imported, with as many jobs and nearly the same Work",
        )
        for place, one in enumerate(worked)
        for other in worked[place + 1 : place + 4]
        if math.isclose(one["totals"]["work_seconds"], other["totals"]["work_seconds"], rel_tol=0.02)
        and one["jobs_by_status"] == other["jobs_by_status"]
        and bool(one["source"]) != bool(other["source"])
        and sum(one["jobs_by_status"].values()) > 1
        and not _ran_apart(one, other)
    ]


def _ran_apart(one: dict[str, Any], other: dict[str, Any]) -> bool:
    if not (one["wall_seconds"] and other["wall_seconds"]):
        return False
    return bool(one["ended_at"] < other["started_at"] or other["ended_at"] < one["started_at"])


def _sharing_jobs(db: sqlite3.Connection) -> list[tuple[str, str, str]]:
    query = f"""
        SELECT mine.run, theirs.run FROM ({_COMPARED}) mine
        CROSS JOIN jobs first ON first.rowid = (SELECT rowid FROM jobs WHERE run = mine.id AND status = 'completed')
        CROSS JOIN jobs twin ON twin.fingerprint = first.fingerprint AND twin.run != first.run
        CROSS JOIN runs theirs ON theirs.id = twin.run
        WHERE theirs.compared AND first.fingerprint NOT GLOB '~*' AND twin.step = first.step
            AND abs(twin.work_seconds - first.work_seconds) <= 1
    """
    return [(one, other, "both hold the same task") for one, other in db.execute(query)]
