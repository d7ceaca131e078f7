"""Bring a ledger of format 1 to format 2. No run's labels or figures change."""

import json
import sqlite3
from typing import Any

from datapilot.identity import power
from datapilot.identity.allocations import is_same_attempt
from datapilot.identity.facts import Facts, Speaker, with_tasks
from datapilot.identity.failures import evident_reason
from datapilot.identity.labels import Claim, Weight
from datapilot.identity.outcome import Failure, failed_by_reason
from datapilot.identity.reservation import request_in, reservation_of
from datapilot.model.labels import GROUP_LABELS, UNKNOWN
from datapilot.model.records import Job, Quality, Run, RunTable
from datapilot.model.slurm import is_own_run_name
from datapilot.store import find, jobs, rankings, runs
from datapilot.wire.format1 import key_in, upgraded

_TOTALS_ROW = "id = '(all jobs)' AND step = '(other)' AND json_type(details, '$.jobs_by_status') = 'object'"
_HIGHEST_RANK = 99
"""No later file may take a released name away."""


def convert(db: sqlite3.Connection) -> None:
    """The tables have the columns of both formats meanwhile."""
    for row in db.execute("SELECT * FROM runs").fetchall():
        run = row["id"]
        totals = [found.job for _, found in jobs.rows(db, f"WHERE run = ? AND {_TOTALS_ROW}", run)]
        jobs.remove(db, run, [job.id for job in totals])
        own = _upgrade_jobs(db, run, is_pruned=row["pruned"])
        facts = with_tasks(_facts(row, own, totals[0] if totals else None), own)
        summary = json.loads(row["summary"] or "null") or {"jobs_by_status": {}, "caveats": [], "totals": {}}
        summary |= _explained(own, summary.get("failures", []))
        summary["draw"] = power.run_draw(power.sums_of(own, {}), summary["totals"])
        columns = runs.columns_of(facts) | {
            "summary": json.dumps(summary | ({"itemised": False} if totals or row["pruned"] else {})),
            "started_at": summary.get("started_at"),
            "ended_at": summary.get("ended_at"),
            "alarm_at": max((f[7] for f in summary.get("failures", ()) if f[7]), default=None)
            or (summary.get("ended_at") if row["status"] in ("failed", "lost") else None),
            "jobs": sum(summary["jobs_by_status"].values()),
            "cached_jobs": summary["jobs_by_status"].get("cached", 0),
            **rankings.columns_of(summary),
            "eligible": row["status"] == "succeeded" and "partly_run" not in summary["caveats"],
            # A run in which nothing was measured now leaves the means.
            "unsettled": runs.HAS_CHANGED if row["unsettled"] or not summary["totals"] else 0,
        }
        db.execute(f"UPDATE runs SET {', '.join(f'{c} = ?' for c in columns)} WHERE id = ?", (*columns.values(), run))


def _explained(own: list[Job], listed: list[list[Any]]) -> dict[str, Any]:
    """The parts of a summary that format 1 lacked."""
    failures = [Failure(*failure) for failure in listed]
    stated = {(job.name, job.exit_code): job.failure_reason for job in own if job.failure_reason}
    return {
        "efficiency": reservation_of(request_in(job.measures) for job in own).figures(),
        "failed_by_reason": failed_by_reason(own),
        "failures": [
            one._replace(reason=stated.get((one.job, one.exit_code)) or evident_reason(one.status, one.exit_code))
            for one in failures
        ],
    }


def _upgrade_jobs(db: sqlite3.Connection, run: int, *, is_pruned: bool) -> list[Job]:
    stored = jobs.rows_of_run(db, run)
    rows = [row._replace(job=job, observations=(job,)) for row in stored for job in [upgraded(row.job)]]
    jobs.save(db, run, [new for old, new in zip(stored, rows, strict=True) if old != new])
    # An allocation that wrapped commands or tasks stood for had no row.
    for (record,) in db.execute("SELECT record FROM slurm_accounts WHERE run = ?", (run,)).fetchall():
        job = upgraded(Job(**json.loads(record)))
        if not any(row.job.id == job.id or is_same_attempt(row.job, job) for row in find.rows_like(db, run, [job])):
            jobs.save(db, run, [jobs.Row(job, (job,), left_out="covered")])
    return [row.job for row in rows if not is_pruned]


def _facts(row: sqlite3.Row, own: list[Job], totals: Job | None) -> Facts:
    given, name = json.loads(row["given_labels"]), row["given_name"]
    is_wrapped = row["heard_at"] is not None and row["run_id"] != (row["launch"] or "") and not row["source"]
    is_wrapped = is_wrapped and not (own and all(job.watched_by for job in own))
    weight = Weight.JOB_FLAG if is_wrapped else Weight.FLAG
    claims = {label: Claim(weight, 0, given[label]) for label in GROUP_LABELS if label in given}
    is_default = name is None or (row["run_id"] is None and is_own_run_name(name, own[0] if own else None))
    claims["run"] = Claim(Weight.DEFAULT, _HIGHEST_RANK, name or given["run"]) if is_default else Claim(weight, 0, name)
    if is_default and "pipeline" not in claims and any(job.watched_by and job.step == row["pipeline"] for job in own):
        claims["pipeline"] = Claim(Weight.DEFAULT, _HIGHEST_RANK, row["pipeline"])
    edits = {
        label: row[label]
        for label in GROUP_LABELS
        if row[label] != (claims[label].value if label in claims else UNKNOWN)
    }
    if row["run"] != claims["run"].value and not row["run"].removeprefix(f"{claims['run'].value}-").isdecimal():
        edits["run"] = row["run"]
    edits |= {"status": row["chosen_status"]} if row["chosen_status"] else {}

    run_id = None if row["run_id"] == row["launch"] else row["run_id"]
    is_told_by_file = row["source"] and any(not job.watched_by and job.quality != Quality.PARTIAL for job in own)
    whole = bool(row["run_id"] or row["launch"] or totals or row["pruned"] or is_told_by_file)
    speaker: Speaker = "wrapper" if is_wrapped else "engine"
    if totals or (row["stated_status"] == "running" and row["heard_at"] is None):
        speaker = "table"
    elif row["lost_after"] is not None and not row["run_id"] and row["source"]:
        speaker = "follower" if row["stated_status"] in ("running", "lost") else speaker
    ended_at = row["heard_at"] if row["stated_status"] == "lost" else row["stated_end"]
    stated = Run(row["stated_status"], row["stated_start"], ended_at, row["exit_code"], None, max(row["sequence"], 0))
    if totals:
        shown = json.loads(row["summary"] or "{}")
        stated = stated._replace(
            status=stated.status or "succeeded", started_at=shown.get("started_at"), ended_at=shown.get("ended_at")
        )
    statements = {speaker: stated} if whole or stated != Run() else {}
    table = _table(totals) if totals else None
    if speaker == "table" and not totals:
        table = RunTable(jobs_by_status=json.loads(row["summary"] or "{}").get("jobs_by_status", {}))
    return Facts(
        claims, whole, statements, run_id, row["launch"], row["source"], table, None, edits, bool(row["pruned"])
    )


def _table(totals: Job) -> RunTable:
    stated: Any = totals.details
    counts = stated["jobs_by_status"]
    return RunTable(
        jobs=sum(counts.values()) or None,
        jobs_by_status=counts,
        retried_jobs=stated.get("retried_jobs", {}),
        totals=totals.measures,
        caveats=stated.get("caveats", []),
        job_key=key_in(stated["first_job"]) if stated.get("first_job") else "",
    )
