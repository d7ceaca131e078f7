"""One attempt of a task, as its lines in the log, its row in the trace, its folder and Slurm describe it."""

from dataclasses import dataclass, field
from pathlib import Path

from datapilot.model.records import Job, Quality
from datapilot.model.slurm import Allocation
from datapilot.probe import slurm_log
from datapilot.probe.nextflow import slurm_times, staging, task_folder
from datapilot.probe.nextflow.log import LaunchLog, TaskEvent
from datapilot.readers.nextflow import fields
from datapilot.tables.delimited import Table
from datapilot.tables.instants import Instants

ERROR_ACTIONS = {"retried": "retry", "ignored": "ignore"}


@dataclass(eq=False)
class Task:
    """Each source may be missing: a log can be turned off, a trace too, and a folder can be in a cloud."""

    id: str
    log: LaunchLog | None = None
    logged: dict[str, str] = field(default_factory=dict)
    """What the log has said, under the names of the trace's fields."""
    row: Job | None = None
    began_at: float | None = None
    slurm: Allocation | None = None
    slurm_questions: int = 0
    reports: int = 0
    given: set[str] | None = None
    """The pipeline's inputs among the task's."""
    missed_the_hook: bool = False
    _timed_out: bool = False
    _folder: Path | None = None
    _earlier_slurm_id: str = ""

    def hear(self, event: TaskEvent) -> None:
        kind, milliseconds = event.facts["event"], f"{event.at * 1000:.0f}"
        self.logged |= {
            name: event.facts[name] for name in ("hash", "name", "task_id", "native_id", "exit") if name in event.facts
        }
        if kind == "Cached":
            self.logged["status"] = "cached"
            self._earlier_slurm_id = task_folder.read_note(self.folder).get("slurm_job", "") if self.folder else ""
        elif kind == "completed":
            self.logged |= {"complete": milliseconds}
            self._timed_out = "timed_out" in event.facts
            self.logged.setdefault("status", "completed" if self.logged["exit"] == "0" else "failed")
        elif kind in ERROR_ACTIONS:
            self.logged |= {"status": "failed", "error_action": ERROR_ACTIONS[kind]}
        else:
            self.logged.setdefault("submit", milliseconds)

    @property
    def has_ended(self) -> bool:
        return self.row is not None or "status" in self.logged

    @property
    def slurm_id(self) -> str | None:
        native_id = self.logged.get("native_id", "") if self.log and self.log.uses_slurm else ""
        native_id = native_id or self._earlier_slurm_id
        return native_id if slurm_times.NATIVE_ID.fullmatch(native_id) else None

    @property
    def is_cached(self) -> bool:
        return self.logged.get("status") == "cached"

    @property
    def folder(self) -> Path | None:
        if self._folder is None and self.log and self.log.work_folder:
            self._folder = task_folder.find(self.log.work_folder, self.logged["hash"])
        return self._folder

    def job(self) -> Job:
        job = self._from_log() if self.row is None else self._with_log(self.row)
        if self.has_ended and self.folder:
            staged = staging.read(self.folder)
            self.given = None if staged is None else staging.from_outside(staged, str(self.folder.parents[1]))
            job = task_folder.completed(job, self.folder, staged)
            self.missed_the_hook = (
                job.status == "completed" and staged is not None and not task_folder.has_note(self.folder)
            )
        if self.slurm_id:
            job = slurm_times.marked(job, self.slurm_id)
        if self.slurm:
            job = slurm_times.timed_by(job, self.slurm)
        if job.status == "failed":
            job = self._with_cause(job)
        if self.is_cached:
            # Its Slurm job belongs to the run that submitted it.
            job = job._replace(details=None, scheduler_job=None, array_task=None, cluster=None)
        # With this rank and a sequence above 0, a trace that is imported later does not bring Nextflow's times back.
        is_exact = not self.has_ended or (self.row and (self.folder or self.slurm))
        return job._replace(
            id=self.id, sequence=self.reports, quality=int(Quality.REPORTED) if is_exact else job.quality
        )

    def _with_cause(self, job: Job) -> Job:
        log = self.folder and self.folder / ".command.log"
        # Nextflow asks Slurm for the signal that gives this exit code, so the job ends before Slurm calls it TIMEOUT.
        was_warned = self.slurm_id and job.exit_code == fields.WARNED_EXIT
        reason = "time_limit" if self._timed_out or was_warned else job.failure_reason
        if log and self.slurm_id:
            reason = slurm_log.reason_in(log) or reason
        details = {**(job.details or {}), "log": str(log)} if log and str(log).isprintable() else job.details
        return job._replace(failure_reason=reason, details=details)

    def _from_log(self) -> Job:
        cells = {"status": "running" if self.began_at else "submitted"} | self.logged
        if self.began_at and not self.has_ended:
            cells["start"] = f"{max(self.began_at * 1000, float(cells.get('submit', 0))):.0f}"
        if cells["status"] == "failed":
            cells.setdefault("error_action", "terminate")
        (job,) = fields.jobs_from(Table("the log", list(cells), [(1, list(cells.values()))]), Instants(None), live=True)
        return job._replace(quality=int(Quality.PARTIAL))

    def _with_log(self, row: Job) -> Job:
        if not self.logged:
            return row
        logged = self._from_log()
        # A trace without that column calls every task completed.
        status = logged.status if row.status == "completed" and "status" in self.logged else row.status
        has_times = row.submitted_at is not None or status == "aborted"
        return row._replace(
            name=logged.name,
            step=logged.step,
            status=status,
            measures=row.measures if has_times else {**logged.measures, **row.measures},
            attempt=row.attempt or logged.attempt,
            exit_code=logged.exit_code if row.exit_code is None and status != "aborted" else row.exit_code,
            submitted_at=row.submitted_at or logged.submitted_at,
            ended_at=row.ended_at or (None if status == "aborted" else logged.ended_at),
            on_failure=(row.on_failure or logged.on_failure or "stop") if status == "failed" else None,
            task_id=row.task_id or logged.task_id,
            fingerprint=logged.fingerprint,
        )
