"""Every number in the report, as plain data. The page only draws what is computed here.

comparison = compare(db)
chart = comparison.chart("time", "work_seconds")
comparison.means(chart)[Group("rnaseq", "8", "hpc", "nfs")].standard_error
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

from datapilot.analysis.means import Mean, mean_of
from datapilot.identity.outcome import combine
from datapilot.model.measures import TIMES
from datapilot.model.records import JOB_STATUSES, OPEN_JOB_STATUSES, Labels
from datapilot.report.sections import SECTIONS, Figure, Section
from datapilot.store import selection, steps
from datapilot.store.steps import DEFAULT_KEPT_STEPS, StepTotals
from datapilot.store.summary import RunSummary

Grouping = Literal["pipeline", "compute", "storage"]
"""The finest label that tells groups apart: `storage` stands for compute and storage."""
KeptTotals = Mapping[str, Mapping[str, float]]
"""One run's totals, by the name of the kept step."""


class Group(NamedTuple):
    """Runs that are averaged together. A label that they are not grouped by is None."""

    pipeline: str
    samples: str
    compute: str | None = None
    storage: str | None = None

    @classmethod
    def of(cls, labels: Labels, by: Grouping) -> "Group":
        compute = None if by == "pipeline" else labels.compute
        return cls(labels.pipeline, labels.samples, compute, labels.storage if by == "storage" else None)


class Chart(NamedTuple):
    """One figure of one section."""

    section: Section
    figure: Figure
    """Job Status has one per status, and Job Attempts one per number of attempts, which is its key."""
    values: list[float | None]
    """One per run, in the order of `Comparison.runs`. None is unknown."""
    step: str | None = None
    """The last part of a kept step's name."""

    @property
    def by_pipeline(self) -> bool:
        """Files belong to the pipeline, wherever it ran, so the report pools their providers."""
        return self.section.source in ("file_sizes", "file_counts")


class Comparison:
    """Some runs, and each one's value on every chart."""

    def __init__(self, runs: list[RunSummary], kept: Sequence[KeptTotals], max_steps: int | None) -> None:
        self.runs = runs
        runs_by_step = Counter(name for totals in kept for name in totals)
        steps = sorted(name for name, _ in runs_by_step.most_common(max_steps))
        self.steps_left_out = len(runs_by_step) - len(steps)
        self.charts = [chart for section in SECTIONS for chart in _charts(section, runs, kept, steps)]
        self._members: dict[tuple[Grouping, bool], dict[Group, list[int]]] = {}
        # Exact arithmetic is slow, and most groups hold the same runs whichever way the switches are set.
        self._mean_of = cache(mean_of)

    def chart(self, section: str, figure: str, step: str | None = None) -> Chart:
        return {(c.section.key, c.figure.key, c.step): c for c in self.charts}[section, figure, step]

    def members(self, by: Grouping, *, all_runs: bool) -> dict[Group, list[int]]:
        """Each group's runs, by position."""
        if (by, all_runs) not in self._members:
            groups = defaultdict(list)
            for position, run in enumerate(self.runs):
                if all_runs or run.compared:
                    groups[Group.of(run.labels, by)].append(position)
            self._members[by, all_runs] = dict(groups)
        return self._members[by, all_runs]

    def means(self, chart: Chart, by: Grouping = "storage", *, all_runs: bool = False) -> dict[Group, Mean]:
        """Over the runs that have the figure. A group in which none has it is absent."""
        found = {}
        for group, positions in self.members(by, all_runs=all_runs).items():
            if known := [value for position in positions if (value := chart.values[position]) is not None]:
                found[group] = self._mean_of(tuple(known))
        return found


def compare(
    db: sqlite3.Connection, filters: Mapping[str, str] | None = None, keep_steps: Sequence[str] = DEFAULT_KEPT_STEPS
) -> Comparison:
    """Compare the runs of a settled ledger that have these labels."""
    return compare_runs(db, list(selection.matching(db, filters or {})), keep_steps)


def compare_runs(
    db: sqlite3.Connection, runs: list[RunSummary], keep_steps: Sequence[str], max_steps: int | None = None
) -> Comparison:
    return Comparison(runs, [_kept_totals(db, run, keep_steps) for run in runs], max_steps)


def step_totals(
    db: sqlite3.Connection, run: RunSummary, columns: Sequence[str], patterns: Sequence[str] | None = None
) -> list[StepTotals]:
    """Every step of the run, or only the kept ones. Open jobs are included."""
    has_open_jobs = not run.jobs_by_status.keys().isdisjoint(OPEN_JOB_STATUSES)
    return (steps.with_open_jobs if has_open_jobs else steps.of_run)(db, run.id, columns, patterns)


def _kept_totals(db: sqlite3.Connection, run: RunSummary, patterns: Sequence[str]) -> dict[str, dict[str, float]]:
    parts = defaultdict(list)
    for totals in step_totals(db, run, [measure.column for measure in TIMES], patterns):
        parts[steps.short_name(totals.step)].append(totals.measures)
    return {name: combine(measures) for name, measures in parts.items()}


def _charts(
    section: Section, runs: list[RunSummary], kept: Sequence[KeptTotals], kept_steps: Sequence[str]
) -> Iterator[Chart]:
    if section.source == "kept_steps":
        for step in kept_steps:
            for figure in section.figures:
                yield Chart(section, figure, [figure.value(totals.get(step, {})) for totals in kept], step)
    elif section.source == "job_status":
        yield from _status_charts(section, runs)
    elif section.source == "job_attempts":
        yield from _attempt_charts(section, runs)
    else:
        totals = [_totals(section, run) for run in runs]
        for figure in section.figures:
            yield Chart(section, figure, [figure.value(of_run) for of_run in totals])


def _totals(section: Section, run: RunSummary) -> Mapping[str, float]:
    if section.source == "jobs":
        return run.totals
    if section.source == "rclone":
        return run.rclone
    amounts = {role: f.size_bytes if section.source == "file_sizes" else f.files for role, f in run.files.items()}
    return {role: amount for role, amount in amounts.items() if amount is not None}


def _status_charts(section: Section, runs: list[RunSummary]) -> Iterator[Chart]:
    # A run without failures had zero of them. Leaving it out would overstate the mean.
    for status in JOB_STATUSES:
        if any(status in run.jobs_by_status for run in runs):
            figure = Figure(status, status.capitalize(), "count", f"Jobs whose status is {status}.")
            yield Chart(section, figure, [run.jobs_by_status.get(status, 0) for run in runs])


def _attempt_charts(section: Section, runs: list[RunSummary]) -> Iterator[Chart]:
    for attempts in sorted({attempts for run in runs for attempts in run.retried_jobs}):
        figure = Figure(str(attempts), f"{attempts} attempts", "count", f"Jobs that were tried {attempts} times.")
        counts = [None if "retries_uncounted" in run.caveats else run.retried_jobs.get(attempts, 0) for run in runs]
        yield Chart(section, figure, list(counts))
