"""How far a running run is, by where earlier runs like it stood when they had done as much."""

import sqlite3
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

from datapilot.store import job_times, jobs
from datapilot.store.job_times import Sibling
from datapilot.store.summary import RunSummary, summary_of

MOST_EARLIER_RUNS = 5
MOST_EARLIER_JOBS = 100_000
MARGIN = 0.2
"""Of the time that is left, on either side. A few earlier runs never show all that can vary."""
PACE_SHOWS_AT = 0.25
"""From this share of a run on, the interval allows that it keeps its own pace to the end."""
_SETUP_WEIGHT_SECONDS = 1
"""Added to each job's Work, so that brief jobs count too."""


class Progress(NamedTuple):
    """Times are Unix seconds. A run that has outlasted every estimate has none."""

    earlier_runs: int
    ratio: float | None = None
    """The share of its expected wall time that has passed."""
    expected_end: float | None = None
    earliest_end: float | None = None
    latest_end: float | None = None


class Course(NamedTuple):
    """How a finished run went."""

    wall_seconds: float
    steps: Mapping[str, tuple[int, float]]
    """Each step's number of jobs, and the weight of one."""
    weights: Sequence[float]
    """The weight of all that was done, after each job."""
    moments: Sequence[float]
    """When that was, in seconds since the start."""

    def stage(self, done: Mapping[str, int]) -> tuple[float, float]:
        """When this run had done as much, and when it next completed a job."""
        weight = sum(min(done.get(step, 0), count) * each for step, (count, each) in self.steps.items())
        place = min(bisect_left(self.weights, weight * (1 - 1e-9)), len(self.weights) - 1)
        return self.moments[place], self.moments[place + 1]


def course_of(wall_seconds: float, completions: Sequence[tuple[float, str, float]]) -> Course:
    """Each completion has the seconds since the start, the step and Work."""
    work_by_step = defaultdict(list)
    for _, step, work in completions:
        work_by_step[step].append(max(work, 0) + _SETUP_WEIGHT_SECONDS)
    steps = {step: (len(own), fmean(own)) for step, own in work_by_step.items()}
    ordered = sorted(completions)
    weights = list(accumulate((steps[step][1] for _, step, _ in ordered), initial=0.0))
    moments = [0, *(min(max(moment, 0), wall_seconds) for moment, _, _ in ordered), wall_seconds]
    return Course(wall_seconds, steps, weights, moments)


def estimate(
    courses: Sequence[Course],
    done: Mapping[str, int],
    started_at: float,
    quiet_since: float,
    now: float,
    *,
    resumed: bool,
) -> Progress:
    """`quiet_since` is when the run last submitted a job, which tells how far it is inside a long one."""
    elapsed, expected, extremes = now - started_at, [], []
    for course in courses:
        reached, left_at = course.stage(done)
        position = min(reached + max(now - quiet_since, 0), left_at)
        left = course.wall_seconds - position
        if left <= 0:
            continue
        # Cached jobs took no time, so a resumed run's pace is unknown.
        pace = elapsed / position if position and not resumed else 1
        # The further it is, the more its own pace counts. A long first wait says little about the rest.
        expected.append(left * pace ** (position / course.wall_seconds))
        extremes += [left, expected[-1], left * pace ** min(position / course.wall_seconds / PACE_SHOWS_AT, 1)]
    if not expected:
        return Progress(len(courses))
    left, earliest, latest = fmean(expected), min(extremes) * (1 - MARGIN), max(extremes) * (1 + MARGIN)
    return Progress(len(courses), elapsed / (elapsed + left), now + left, now + earliest, now + latest)


class Forecaster:
    """Reads each earlier run once. Keep one for as long as the questions go on."""

    def __init__(self) -> None:
        self._courses: dict[Sibling, Course | None] = {}
        self._used: set[Sibling] = set()

    def forget_unused(self) -> None:
        """Drop what no question since the last call needed."""
        self._courses, self._used = {sibling: self._courses[sibling] for sibling in self._used}, set()

    def progress_of(self, db: sqlite3.Connection, run: RunSummary, now: float) -> Progress | None:
        """None unless the run is running, and has earlier ones like it."""
        if run.status != "running" or run.started_at is None or run.started_at > now:
            return None
        earlier = job_times.siblings(db, run, MOST_EARLIER_RUNS, MOST_EARLIER_JOBS)
        if not (courses := [course for sibling in earlier if (course := self._course(db, sibling))]):
            return None
        done = job_times.done_by_step(db, run.id)
        # One name for two different pipelines is no history.
        if done and not (courses := [c for c in courses if not c.steps or not c.steps.keys().isdisjoint(done)]):
            return None
        began = [job.began_at for job in jobs.still_open(db, run.id) if job.began_at]
        # With no job open, the run is between two jobs, or its source tells of them only when they end.
        quiet_since = max(began) if began else job_times.last_end(db, run.id) or run.started_at
        timed = [course for course in courses if course.steps]
        is_resumed = "cached" in run.jobs_by_status
        if not timed and is_resumed:
            return None
        return estimate(
            timed or courses, done, run.started_at, quiet_since if timed else run.started_at, now, resumed=is_resumed
        )

    def _course(self, db: sqlite3.Connection, sibling: Sibling) -> Course | None:
        self._used.add(sibling)
        if sibling not in self._courses:
            run, course = summary_of(db, sibling.id), None
            if run.wall_seconds and (start := run.started_at):
                completed = job_times.completions(db, run.id)
                course = course_of(
                    run.wall_seconds, [(end - start, step, work or 0) for step, end, work, _ in completed if end]
                )
            self._courses[sibling] = course
        return self._courses[sibling]
