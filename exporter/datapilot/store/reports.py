"""Write live reports. Delivering one twice, late or out of order changes nothing."""

import sqlite3
import time
from collections.abc import Iterable, Sequence
from functools import reduce

from datapilot.identity.facts import Facts, Speaker, combined, defaults
from datapilot.identity.labels import Weight, claims_of, claims_of_remarks, lent, strongest
from datapilot.model.records import OPEN_JOB_STATUSES, Daemon, FileSet, Job, Labels, Remarks, Report, Run
from datapilot.model.slurm import is_own_run_name
from datapilot.model.tags import VERSION
from datapilot.store import daemons, runs
from datapilot.store.counters import add_to_counter
from datapilot.store.jobs import Heard
from datapilot.store.write import Writer


def write_reports(db: sqlite3.Connection, reports: Iterable[Report], sent_at: float, *, pushed: bool = False) -> None:
    """Store reports that were sent at `sent_at`, by this host's clock."""
    by_run: dict[tuple[Labels, str | None, bool], list[Report]] = {}
    for report in reports:
        is_agents = isinstance(report.record, Job) and report.record.watched_by is not None
        by_run.setdefault((report.labels, report.run_id, is_agents), []).append(report)
    writer, now = Writer(db), time.time()
    for own in by_run.values():
        of_jobs = [(report.record, report) for report in own if isinstance(report.record, Job)]
        # Silence counts from when a job was last heard. Its end is news from now, however long it travelled.
        heard = {
            job.id: Heard(
                report.process, sent_at if job.status in OPEN_JOB_STATUSES else now, report.lost_after, pushed
            )
            for job, report in sorted(
                of_jobs, key=lambda pair: (pair[0].status not in OPEN_JOB_STATUSES, pair[0].sequence)
            )
        }
        arrived = [job for job, _ in of_jobs]
        run = writer.write(_facts(own, arrived), arrived, heard)
        runs.update(db, run, has_news=True, pushed=pushed, heard_at=max(runs.heard_at(db, run) or 0, sent_at))
        for report in own:
            _store(db, run, report)
    add_to_counter(db, "records_taken", sum(map(len, by_run.values())))


def _facts(reports: Sequence[Report], arrived: Sequence[Job]) -> Facts:
    labels, run_id, first = reports[0].labels, reports[0].run_id, arrived[0] if arrived else None
    said = [(report.record, report) for report in reports if isinstance(report.record, Run)]
    weight = Weight.SOURCE if first and first.watched_by else Weight.JOB_FLAG
    claims = claims_of(labels, Weight.RUN_FLAG if any(report.process for _, report in said) else weight)
    speaker: Speaker = "wrapper"
    if run_id is None and is_own_run_name(labels.run, first):
        claims = defaults(labels.run, first, first.quality if first else 0) | claims_of(
            labels._replace(run="unknown"), weight
        )
    elif run_id is not None and any(run.launch == run_id for run, _ in said):
        # With no wrapper around it, an engine reports under the id and name that it gave the launch.
        claims, speaker, run_id = claims | claims_of(Labels(labels.run), Weight.SOURCE), "engine", None
    for report in reports:
        if report.version:
            claims = strongest(claims, claims_of_remarks(Remarks({VERSION: report.version}), Weight.SOURCE))
        if report.excluded_because:
            remarks = Remarks(note=report.excluded_because, excluded=True)
            claims = strongest(claims, claims_of_remarks(remarks, Weight.RUN_FLAG))
        if report.tags:
            tagged = claims_of_remarks(Remarks(report.tags), Weight.RUN_FLAG)
            # A job's tags weigh the same in whichever run the job first arrives.
            claims = strongest(claims, tagged if isinstance(report.record, Run) else lent(tagged))
    facts = Facts(claims, whole=reports[0].run_id is not None, run_id=run_id)
    stated = (facts._replace(statements={speaker: run._replace(launch=None)}, launch=run.launch) for run, _ in said)
    return reduce(combined, stated, facts)


def _store(db: sqlite3.Connection, run: int, report: Report) -> None:
    match record := report.record:
        case Run() if report.lost_after is not None:
            runs.update(db, run, process=report.process, lost_after=report.lost_after)
        case Daemon():
            daemons.save(db, run, record)
        case FileSet():
            db.execute(
                """
                INSERT INTO file_sets VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
                SET (taken_at, size_bytes, files, complete)
                    = (excluded.taken_at, excluded.size_bytes, excluded.files, excluded.complete)
                WHERE excluded.taken_at > taken_at
                """,
                (run, *record),
            )
