"""Report a run's tasks as Nextflow goes. Runs in a companion, since any of its files may be on a mount."""

import contextlib
import math
import time
from collections.abc import Collection
from typing import NamedTuple

from datapilot.model.records import Job
from datapilot.probe.companion import Link
from datapilot.probe.context import RUN_ID_VARIABLE, Context
from datapilot.probe.delivery import Delivery
from datapilot.probe.nextflow import slurm_times, staging, task_folder
from datapilot.probe.nextflow.log import LaunchLog, NewLogs, TaskEvent
from datapilot.probe.nextflow.task import Task
from datapilot.probe.nextflow.traces import Traces
from datapilot.wire import codec
from datapilot.wire.processes import read_proc

POLL_SECONDS = 1.0
JOBS_PER_FILE = 1000
SLURM_PAUSE_SECONDS, LAST_SLURM_PAUSE_SECONDS, SLURM_QUESTIONS = 5, 1, 4
"""Nextflow can hear that a task is done a moment before Slurm does."""


class Findings(NamedTuple):
    """What the wrapper hears at the end."""

    tasks: int
    unhooked: int
    """Tasks that succeeded, but in whose wrapper the hook did not run."""
    problems: list[str]
    work_folders: list[str]
    files: dict[str, list[str]]
    """Paths, by role."""


class Follower:
    """`is_nextflow` says that the command is a launch. Otherwise a launch counts if it writes one of the traces."""

    def __init__(self, context: Context, traces: Traces, new_logs: NewLogs, *, is_nextflow: bool) -> None:
        self._context, self._is_nextflow = context, is_nextflow
        self._delivery = Delivery(context)
        self._traces, self._new_logs = traces, new_logs
        self._undecided: list[LaunchLog] = []
        self._logs: list[LaunchLog] = []
        self._tasks: list[Task] = []
        self._by_hash: dict[str, Task] = {}
        self._by_number: dict[str, Task] = {}
        self._native_ids: dict[str, str] = {}
        self._next_attempt: dict[str, int] = {}
        self._waiting: set[Task] = set()
        self._changed: dict[Task, None] = {}
        self._asked_slurm_at = 0.0
        self._rows_are_usable = True

    def work(self, wrapper: Link) -> Findings:
        while wrapper.receive(POLL_SECONDS) is None and not wrapper.closed:
            self._catch_up(growing=True)
            if time.monotonic() > self._asked_slurm_at + SLURM_PAUSE_SECONDS:
                self._ask_slurm()
            self._report(wrapper, last=False)
        self._catch_up(growing=False)
        while self._ask_slurm():
            wrapper.send(True)
            time.sleep(LAST_SLURM_PAUSE_SECONDS)
        self._report(wrapper, last=True)
        ended = [task for task in self._tasks if task.has_ended]
        given = [task.given for task in ended] + [None for log in self._logs if log.skipped_tasks]
        began_at = min(
            (float(task.logged["submit"]) / 1000 for task in ended if "submit" in task.logged), default=math.inf
        )
        files = staging.run_files([task.folder for task in ended], given, began_at)
        work_folders = [log.work_folder for log in self._logs if log.work_folder]
        return Findings(
            len(self._tasks), sum(task.missed_the_hook for task in ended), self._problems(), work_folders, files
        )

    def _catch_up(self, *, growing: bool) -> None:
        # The log is read after the trace too, so that no row comes before its task's lines.
        self._read_logs()
        rows = self._traces.new_rows(growing=growing)
        self._read_logs()
        for row in rows:
            self._take_row(row)
        for task in list(self._waiting):
            if not task.has_ended and task.folder and (began_at := task_folder.began_at(task.folder)):
                task.began_at, self._changed[task] = began_at, None
            if task.has_ended or task.began_at or not task.folder:
                self._waiting.remove(task)

    def _read_logs(self) -> None:
        if not (self._is_nextflow and self._logs):
            self._undecided += self._new_logs.find()
        for log in (*self._undecided, *self._logs):
            log.read_on()
        for log in list(self._undecided):
            if (is_ours := self._is_ours(log)) is not None:
                self._undecided.remove(log)
                self._logs += [log] if is_ours else []
        for log in self._logs:
            self._context.version = self._context.version or log.version
            # Until a task runs, the file may be an earlier launch's, which Nextflow refuses to overwrite.
            if log.events and log.trace and log.trace not in self._traces.patterns:
                self._traces.patterns.append(log.trace)
            for event in log.events:
                self._take_event(log, event)
            log.events.clear()

    def _is_ours(self, log: LaunchLog) -> bool | None:
        """Someone may start another Nextflow in the same folder. None means that it is too early to tell."""
        if not self._is_nextflow:
            return log.trace in self._traces.states() if log.events else None
        if log.pid is None:
            return True if log.events else None
        with contextlib.suppress(OSError):
            if b"\0NXF_CLI=" in (environment := b"\0" + read_proc(f"/proc/{log.pid}/environ")):
                return f"\0{RUN_ID_VARIABLE}={self._context.run_key}\0".encode() in environment
        return True

    def _take_event(self, log: LaunchLog, event: TaskEvent) -> None:
        kind, task_hash, name = event.facts["event"], event.facts["hash"], event.facts.get("name")
        if kind == "submitted":
            # The executor's line comes before the task's own. A job array has one too, and is no task.
            self._native_ids[task_hash] = event.facts["native_id"]
            return
        task = self._by_hash.get(task_hash)
        is_same = task is not None and task.logged.get("name", name) == (name or task.logged.get("name"))
        if task and is_same and kind == "Cached":
            # A script that resumes Nextflow after a failure lists as cached what this run has already counted.
            return
        if task is None or not is_same or task.log is not log:
            if name is None:
                return
            task = self._by_hash[task_hash] = self._add(Task(f"{task_hash}:{len(self._tasks)}", log))
            self._waiting.add(task)
        task.hear(event)
        if native_id := self._native_ids.pop(task_hash, None):
            task.logged["native_id"] = native_id
        if kind == "Submitted":
            task.logged["attempt"] = "1"
        elif kind == "Re-submitted":
            task.logged["attempt"] = str(self._next_attempt.get(task.logged["name"], 2))
        elif kind == "retried":
            # A retry for a fault of the infrastructure has no number, and is no new attempt.
            self._next_attempt[task.logged["name"]] = int(task.logged.get("attempt", 1)) + ("tries" in event.facts)
        elif kind == "completed":
            self._by_number[task.logged["task_id"]] = task
        self._changed[task] = None

    def _take_row(self, row: Job) -> None:
        fingerprint, is_hashed = row.fingerprint or row.likeness or row.id, row.fingerprint is not None
        task = self._by_hash.get(fingerprint) if is_hashed or not self._logs else self._by_number.get(row.task_id or "")
        if task is None and not is_hashed and self._logs:
            # The log has this task, but nothing says which it is.
            self._rows_are_usable = False
            return
        if task and task.row and row.status == "cached" and task.row.name == row.name:
            return
        if task is None or task.row:
            is_taken = task is not None and task.id == row.id
            task = self._by_hash[fingerprint] = self._add(Task(f"{row.id}#{len(self._tasks)}" if is_taken else row.id))
        task.row, self._changed[task] = row, None

    def _add(self, task: Task) -> Task:
        self._tasks.append(task)
        return task

    def _awaits_slurm(self, task: Task) -> bool:
        questions = 1 if task.is_cached else SLURM_QUESTIONS
        return bool(task.has_ended and task.slurm_id and not task.slurm and task.slurm_questions < questions)

    def _ask_slurm(self) -> bool:
        """Say whether there is reason to ask again."""
        tasks = {task.slurm_id: task for task in self._changed if task.slurm_id and self._awaits_slurm(task)}
        if tasks:
            answers = slurm_times.ended_jobs(tasks)
            self._asked_slurm_at = time.monotonic()
            for native_id, task in tasks.items():
                task.slurm, task.slurm_questions = answers.get(native_id), task.slurm_questions + 1
        return any(map(self._awaits_slurm, tasks.values()))

    def _is_settled(self, task: Task, readable_traces: Collection[str]) -> bool:
        awaits_row = task.has_ended and task.row is None and task.log and task.log.trace in readable_traces
        return not awaits_row and not self._awaits_slurm(task)

    def _report(self, wrapper: Link, *, last: bool) -> None:
        readable = self._traces.states().keys() - self._traces.problems.keys() if self._rows_are_usable else set()
        ready = [task for task in self._changed if last or self._is_settled(task, readable)]
        for start in range(0, len(ready), JOBS_PER_FILE):
            batch, lines = ready[start : start + JOBS_PER_FILE], []
            for task in batch:
                task.reports += 1
                lines.append(self._context.line("job", codec.fields_of(task.job())))
                if last:
                    # The wrapper waits for as long as it hears something.
                    wrapper.send(True)
            if not self._delivery.deliver(b"".join(lines), last=last and start == 0):
                return
            for task in batch:
                del self._changed[task]

    def _problems(self) -> list[str]:
        problems = [*self._traces.problems.values(), *filter(None, [self._delivery.problem])]
        if self._tasks and any(log.trace is None for log in self._logs):
            problems.append("Nextflow's trace was off, so its tasks have no CPU, memory or IO figures; add -with-trace")
        if untimed := sum(bool(task.has_ended and task.slurm_id and not task.slurm) for task in self._tasks):
            problems.append(f"Slurm did not say when {untimed} of the tasks ran, so their times are Nextflow's own")
        return problems
