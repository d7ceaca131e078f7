"""Report a run's tasks as Nextflow goes. Runs in a companion, since any of its files may be on a mount."""

import contextlib
import glob
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from datapilot.errors import InputError
from datapilot.model.records import Job
from datapilot.probe.companion import Link
from datapilot.probe.context import RUN_ID_VARIABLE, Context
from datapilot.probe.delivery import Delivery
from datapilot.probe.nextflow import slurm_times, task_folder
from datapilot.probe.nextflow.log import LaunchLog, NewLogs, TaskEvent
from datapilot.probe.nextflow.task import Task
from datapilot.readers.nextflow import trace as nextflow_trace
from datapilot.tables.source import ReadOptions, Source
from datapilot.wire import codec, spool
from datapilot.wire.processes import read_proc

POLL_SECONDS = 1.0
WORKING_SHARE = 0.01
"""A trace is read whole each time, so a long one is read less often."""
LONGEST_PAUSE_SECONDS = 60
JOBS_PER_FILE = 1000
SLURM_PAUSE_SECONDS, LAST_SLURM_PAUSE_SECONDS, SLURM_QUESTIONS = 5, 1, 4
"""Nextflow can hear that a task is done a moment before Slurm does."""

FileState = tuple[int, int, int]


class Findings(NamedTuple):
    """What the wrapper hears at the end."""

    tasks: int
    is_empty: bool
    """The run had neither a task nor a `datapilot job`."""
    problems: list[str]
    work_folders: list[str]


class Traces:
    """Gives each row of some growing traces once."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = list(patterns)
        self.problems: dict[str, str] = {}
        self.read: dict[str, FileState] = {}
        self._given: set[tuple[str, float | None]] = set()
        # What is there before the command starts belongs to an earlier run, until it changes.
        self._old = set(self.states().values())

    def states(self) -> dict[str, FileState]:
        states = {}
        for pattern in self.patterns:
            for path in [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern)):
                with contextlib.suppress(OSError):
                    facts = os.stat(path)
                    states[os.path.abspath(path)] = (facts.st_ino, facts.st_size, facts.st_mtime_ns)
        return states

    def new_rows(self, *, growing: bool) -> Iterator[Job]:
        for path, state in self.states().items():
            if state in self._old or (growing and state == self.read.get(path)):
                continue
            self.problems.pop(path, None)
            try:
                (launch,) = nextflow_trace.read(Source(Path(path)), ReadOptions(growing=growing))
            except InputError as error:
                self.problems[path] = str(error)
                continue
            self.read[path] = state
            for job in launch.jobs:
                if (key := (job.id, job.submitted_at)) not in self._given:
                    self._given.add(key)
                    yield job


class Follower:
    """`is_nextflow` says that the command is a launch. Otherwise a launch counts if it writes one of the traces."""

    def __init__(self, context: Context, patterns: Sequence[str], log_path: str, *, is_nextflow: bool) -> None:
        self._context, self._is_nextflow = context, is_nextflow
        self._delivery = Delivery(context)
        self._traces, self._new_logs = Traces(patterns), NewLogs(log_path)
        self._undecided: list[LaunchLog] = []
        self._logs: list[LaunchLog] = []
        self._tasks: list[Task] = []
        self._by_hash: dict[str, Task] = {}
        self._by_number: dict[str, Task] = {}
        self._next_attempt: dict[str, int] = {}
        self._waiting: set[Task] = set()
        self._changed: dict[Task, None] = {}
        self._asked_slurm_at = 0.0

    def work(self, wrapper: Link) -> None:
        no_jobs = Path(spool.no_jobs_mark(self._context.spool_dir, self._context.run_key))
        with contextlib.suppress(OSError):
            no_jobs.parent.mkdir(parents=True, exist_ok=True)
            no_jobs.touch()
        wrapper.send(True)
        pause = POLL_SECONDS
        while wrapper.receive(pause) is None and not wrapper.closed:
            began = time.process_time()
            self._catch_up(growing=True)
            if time.monotonic() > self._asked_slurm_at + SLURM_PAUSE_SECONDS:
                self._ask_slurm()
            for _ in self._report(last=False):
                pass
            pause = min(max(POLL_SECONDS, (time.process_time() - began) / WORKING_SHARE), LONGEST_PAUSE_SECONDS)
        self._catch_up(growing=False)
        while self._ask_slurm():
            wrapper.send(True)
            time.sleep(LAST_SLURM_PAUSE_SECONDS)
        for _ in self._report(last=True):
            wrapper.send(True)
        work_folders = [log.work_folder for log in self._logs if log.work_folder]
        is_empty = not self._tasks and os.path.exists(no_jobs)
        spool.discard(str(no_jobs))
        wrapper.send(tuple(Findings(len(self._tasks), is_empty, self._problems(), work_folders)))

    def _catch_up(self, *, growing: bool) -> None:
        # The log is read after the trace too, so that no row comes before its task's lines.
        self._read_logs()
        rows = list(self._traces.new_rows(growing=growing))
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
        fingerprint = row.fingerprint or ""
        is_hashed = not fingerprint.startswith("~")
        task = self._by_hash.get(fingerprint) if is_hashed or not self._logs else self._by_number.get(row.task_id or "")
        if task is None and not is_hashed and self._logs:
            # The log has this task, but nothing says which it is.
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
        return bool(task.has_ended and task.slurm_id and not task.slurm and task.slurm_questions < SLURM_QUESTIONS)

    def _ask_slurm(self) -> bool:
        """Say whether there is reason to ask again."""
        tasks = {task.slurm_id: task for task in self._changed if task.slurm_id and self._awaits_slurm(task)}
        if tasks:
            answers = slurm_times.ended_jobs(tasks)
            self._asked_slurm_at = time.monotonic()
            for native_id, task in tasks.items():
                task.slurm, task.slurm_questions = answers.get(native_id), task.slurm_questions + 1
        return any(map(self._awaits_slurm, tasks.values()))

    def _is_settled(self, task: Task) -> bool:
        awaits_row = task.has_ended and task.row is None and task.log and task.log.trace in self._traces.read
        return not awaits_row and not self._awaits_slurm(task)

    def _report(self, *, last: bool) -> Iterator[None]:
        """Yields after each batch."""
        ready = [task for task in self._changed if last or self._is_settled(task)]
        for start in range(0, len(ready), JOBS_PER_FILE):
            batch = ready[start : start + JOBS_PER_FILE]
            for task in batch:
                task.reports += 1
            content = b"".join(self._context.line("job", codec.fields_of(task.job())) for task in batch)
            if not self._delivery.deliver(content, last=last and start == 0):
                return
            for task in batch:
                del self._changed[task]
            yield

    def _problems(self) -> list[str]:
        problems = [*self._traces.problems.values(), *filter(None, [self._delivery.problem])]
        if self._tasks and any(log.trace is None for log in self._logs):
            problems.append("Nextflow's trace was off, so its tasks have no CPU, memory or IO figures; add -with-trace")
        if untimed := sum(bool(task.has_ended and task.slurm_id and not task.slurm) for task in self._tasks):
            problems.append(f"Slurm did not say when {untimed} of the tasks ran, so their times are Nextflow's own")
        return problems
