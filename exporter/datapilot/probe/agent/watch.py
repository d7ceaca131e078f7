"""The agent's loop: sample every second, follow the queue, and report."""

import logging
import os
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

from datapilot.errors import DatapilotError
from datapilot.model import slurm
from datapilot.model.records import Labels, Quality, Report
from datapilot.model.slurm import Allocation
from datapilot.probe.agent.answers import Queue
from datapilot.probe.agent.process import allow_many_open_files
from datapilot.probe.agent.reporting import Reporter
from datapilot.probe.agent.sampling import JobSampler, SharedPages
from datapilot.probe.agent.scheduler import Scheduler, Warnings
from datapilot.probe.context import LOST_AFTER_SECONDS, Context
from datapilot.probe.timeline import Timeline
from datapilot.wire.processes import process_identity

SAMPLE_SECONDS = 1
HEARTBEAT_SECONDS = 30
QUESTION_SECONDS = 2
"""The controller is asked no more often than this, and only about jobs that come or go."""
ALL_JOBS_SECONDS = 60
"""Only the node's whole list shows a job that was too brief to be seen, or that has no step here."""
SINGLE_QUESTIONS = 20
MOST_FAULTS = 5
IN_BETWEEN = ("COMPLETING", "REQUEUED", "RESIZING", "UPDATE_DB")
"""In the queue these hide the job's own state. After a requeue they have the next attempt's number and times."""
ALL_PIDS_SECONDS = 30
"""Children are followed through /proc. Only Slurm knows of a process that left its parent at once."""
NEW_STEP_SECONDS = 3
"""A step's socket appears before its tasks do."""
SINGLE_LISTINGS = 3

log = logging.getLogger(__name__)


class Watched:
    """One attempt of a job. Sampling begins before the controller has said what it is."""

    def __init__(self, sampler: JobSampler) -> None:
        self.sampler = sampler
        self.timeline = Timeline()
        self.allocation: Allocation | None = None
        self.last_alive_at = time.time()

    def sample(self, now: float) -> None:
        if self.sampler.sample():
            self.last_alive_at = now
            if self.allocation and self.allocation.started_at:
                self.timeline.add(now - self.allocation.started_at, self.sampler.measures)


class Agent:
    """Raises DatapilotError at its start where this is no Slurm node. After that it outlasts every fault."""

    def __init__(self, context: Context) -> None:
        self._warnings = Warnings()
        self._scheduler = Scheduler(self._warnings)
        self.node = self._scheduler.node
        self._labels, self._reporter = Labels(**context.labels), Reporter(context)
        self._identity, self._began = process_identity(os.getpid()), time.time()
        self._shared_pages = SharedPages()
        allow_many_open_files()
        self._watched: dict[str, Watched] = {}
        self._finished: set[tuple[str, int]] = set()
        self._steps: dict[str, str] = {}
        self._starting: dict[str, float] = {}
        self._asker = ThreadPoolExecutor(1)
        self._question: Future[Queue] | None = None
        self._asked_about: set[str] = set()
        self._asked_about_all = False
        self._changing: set[str] = set()
        self._asked_at = self._heard_all_at = self._listed_at = self._beat_at = -float("inf")

    def run(self, stop: threading.Event) -> None:
        next_at = time.monotonic()
        while not stop.wait(max(0, next_at - time.monotonic())):
            next_at = max(next_at + SAMPLE_SECONDS, time.monotonic())
            self._tick()
        self._tick(last=True)
        self._reporter.close()

    def _tick(self, *, last: bool = False) -> None:
        clock = time.monotonic()
        try:
            self._find_processes(clock)
        except DatapilotError as error:
            self._warnings.say(error)
        try:
            self._follow_queue(clock, last=last)
        except DatapilotError as error:
            self._changing |= self._asked_about
            self._warnings.say(error)
        now = time.time()
        for watched in self._watched.values():
            watched.sample(now)
        self._shared_pages.read_some()
        if last or clock >= self._beat_at + HEARTBEAT_SECONDS:
            self._beat_at = clock
            running = [self._report(w, w.allocation) for w in self._watched.values() if w.allocation]
            self._reporter.send(running, heartbeat=not last)

    def _find_processes(self, clock: float) -> None:
        earlier, self._steps = self._steps, self._scheduler.steps()
        self._changing |= set(earlier.values()) ^ set(self._steps.values())
        self._starting |= {job: clock for step, job in self._steps.items() if step not in earlier}
        self._starting = {job: at for job, at in self._starting.items() if clock < at + NEW_STEP_SECONDS - 0.5}
        is_due = bool(self._steps or self._watched) and clock >= self._listed_at + ALL_PIDS_SECONDS
        if is_due or len(self._starting) > SINGLE_LISTINGS:
            self._listed_at, listed = clock, self._scheduler.pids()
        else:
            listed = {job: pids for new in self._starting for job, pids in self._scheduler.pids(new).items()}
        for job, pids in listed.items():
            self._watch(job).sampler.add(pids)

    def _watch(self, job: str) -> Watched:
        if job not in self._watched:
            self._watched[job] = Watched(JobSampler(self._shared_pages))
        return self._watched[job]

    def _follow_queue(self, clock: float, *, last: bool) -> None:
        if self._question and (last or self._question.done()):
            self._take_answer()
        if self._question or (not last and clock < self._asked_at + QUESTION_SECONDS - 0.5):
            return
        is_due = last or clock >= self._heard_all_at + ALL_JOBS_SECONDS
        self._asked_about_all = is_due or len(self._changing) > SINGLE_QUESTIONS
        if self._asked_about_all:
            self._asked_about = set(self._watched)
            known = [job for job, watched in self._watched.items() if watched.allocation]
            self._question = self._asker.submit(self._scheduler.all_jobs, known)
        elif self._changing:
            self._asked_about = self._changing
            self._question = self._asker.submit(self._scheduler.some_jobs, sorted(self._changing))
        if self._question:
            self._asked_at, self._changing = clock, set()
        if last:
            self._take_answer()

    def _take_answer(self) -> None:
        question, self._question = self._question, None
        queue = question.result() if question else Queue()
        # One cause may show in the figures of a hundred jobs.
        for fault in sorted(queue.faults)[:MOST_FAULTS]:
            self._warnings.say(fault)
        reports = [report for job, allocation in queue.jobs.items() for report in self._take_job(job, allocation)]
        for job in self._asked_about:
            # Another user's job, or one that ended while the controller could not be asked.
            if job not in queue and (watched := self._watched.pop(job, None)) and watched.allocation:
                reports.append(self._report(watched, watched.allocation, is_lost=True))
        if self._asked_about_all:
            self._heard_all_at = self._asked_at
            self._finished = {attempt for attempt in self._finished if attempt[0] in queue}
        if reports:
            self._reporter.send(reports)

    def _take_job(self, job: str, allocation: Allocation) -> list[Report]:
        reports = []
        watched = self._watched.get(job)
        if watched and (known := watched.allocation) and allocation.attempt > known.attempt:
            ended_at = allocation.submitted_at or watched.last_alive_at
            requeued = known._replace(state="REQUEUED", ended_at=ended_at, elapsed_seconds=None)
            reports.append(self._report(self._watched.pop(job), requeued))
        status = slurm.STATUSES[allocation.state]
        is_here = job in self._steps.values()
        if allocation.state in (*IN_BETWEEN, "CONFIGURING"):
            self._changing.add(job)
        elif status == "pending" or (job, allocation.attempt) in self._finished or not allocation.nodes:
            self._watched.pop(job, None)
        elif allocation.has_ended:
            self._finished.add((job, allocation.attempt))
            if job in self._watched or (allocation.ended_at or 0) >= self._began:
                reports.append(self._report(self._watch(job), allocation))
                del self._watched[job]
        else:
            watched = self._watch(job)
            if watched.allocation is None:
                reports.append(self._report(watched, allocation))
            watched.allocation = allocation
            # The controller hears of a job's end a moment after its last step has gone.
            if not is_here and time.time() - watched.last_alive_at < HEARTBEAT_SECONDS / 3:
                self._changing.add(job)
        return reports

    def _report(self, watched: Watched, allocation: Allocation, *, is_lost: bool = False) -> Report:
        stated, faults = slurm.labels_in(allocation.comment)
        if faults and watched.allocation is None:
            log.warning("in the comment of job %s, %s; that label is left out", allocation.key, faults[0])
        labels = Labels(slurm.own_run_name(allocation.key))._replace(**self._labels.known() | stated.known())
        if allocation.state == "RUNNING" and allocation.started_at:
            so_far = max(allocation.elapsed_seconds or 0, round(watched.last_alive_at - allocation.started_at))
            allocation = allocation._replace(elapsed_seconds=so_far)
        job = slurm.job_from(allocation, watched.sampler.measures | watched.timeline.figures(), self.node)
        job = job._replace(
            status="lost" if is_lost else job.status,
            quality=int(Quality.MEASURED),
            # From the clock, so that it goes on rising when the agent is restarted.
            sequence=time.time_ns() // 1000,
            timeline=watched.timeline.points() or None,
        )
        return Report(labels, job, process=self._identity, lost_after=LOST_AFTER_SECONDS)
