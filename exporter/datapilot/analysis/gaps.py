"""Which phases and steps explain the gap between two sets of runs."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from datapilot.analysis import energy
from datapilot.analysis.means import mean_of
from datapilot.analysis.run_values import COST, WALL, Criterion, RunValues
from datapilot.analysis.student import Difference, welch
from datapilot.model.measures import BY_COLUMN, JOB_COLUMNS
from datapilot.store.steps import OTHER_STEPS
from datapilot.store.summary import RunSummary

PHASES = {"work_seconds": "Work", "setup_seconds": "Setup", "pending_seconds": "Pending"}
_PHASES_OF = {
    WALL.key: tuple(PHASES),
    "full_seconds": tuple(PHASES),
    "execution_seconds": ("work_seconds", "setup_seconds"),
}
Figures = Sequence[Mapping[str, float | None]]
"""Each run's figures by part. A part that is missing did not occur, while None is unknown."""


class Part(NamedTuple):
    """A phase, a step or a kind of cost, and how much more of it the runs had."""

    name: str
    difference: Difference
    share: float | None
    """Of the sum of all increases among parts of its kind. A decrease has none."""


class Gap(NamedTuple):
    """Parts of a gap, the greatest increase first."""

    phases: list[Part]
    """For a cost, what it is for."""
    steps: list[Part]
    step_column: str | None
    """The job measure that the steps are in. Jobs overlap, so wall time has no parts of its own."""


class _Side:
    """One set of runs' figures. A ranking has one base for all its rows, so its statistics are kept."""

    def __init__(self, figures: Figures) -> None:
        names = dict.fromkeys(name for of_run in figures for name in of_run)
        self.runs = len(figures)
        self._values = {n: [v for of_run in figures if (v := of_run.get(n, 0)) is not None] for n in names}
        self.averages = {n: math.fsum(known) / len(known) if known else None for n, known in self._values.items()}
        self.mean = cache(lambda name: mean_of(self._values.get(name, [0] * self.runs)))


def _parts(mine: _Side, theirs: _Side, limit: int | None, *, additive: bool) -> list[Part]:
    if not (mine.runs and theirs.runs):
        return []
    changes = {
        name: one - other
        for name in mine.averages | theirs.averages
        if (one := mine.averages.get(name, 0)) is not None and (other := theirs.averages.get(name, 0)) is not None
    }
    increase = math.fsum(change for change in changes.values() if change > 0) if additive else 0
    shares = {name: change / increase for name, change in changes.items() if increase and change >= 0}
    return [
        Part(name, welch(mine.mean(name), theirs.mean(name)), shares.get(name))
        for name in sorted(changes, key=lambda name: -changes[name])[:limit]
    ]


class Explainer:
    """Explains gaps to the runs of `base`, by at most this many `steps`."""

    def __init__(self, base: Sequence[RunSummary], criterion: Criterion, values: RunValues, steps: int | None) -> None:
        self._base, self._criterion, self._values, self._limit = base, criterion, values, steps
        self._base_phases = self._phases(base)
        self._base_steps = cache(lambda column: self._steps(base, column))

    def gap_of(self, runs: Sequence[RunSummary]) -> Gap:
        phases = _parts(self._phases(runs), self._base_phases, None, additive=True)
        if len(phases) == 1 and self._criterion != COST:
            # The only phase that was recorded would always have all of the gap.
            phases = [phases[0]._replace(share=None)]
        if (column := self._step_column(runs)) is None:
            return Gap(phases, [], None)
        additive = BY_COLUMN[column].combine == "sum"
        steps = _parts(self._steps(runs, column), self._base_steps(column), self._limit, additive=additive)
        return Gap(phases, steps, column)

    def _phases(self, runs: Sequence[RunSummary]) -> _Side:
        if self._criterion == COST:
            return _Side([self._values.cost_parts(run) for run in runs])
        columns = _PHASES_OF.get(self._criterion.key, ())
        return _Side([{PHASES[column]: run.totals.get(column) for column in columns} for run in runs])

    def _steps(self, runs: Sequence[RunSummary], column: str) -> _Side:
        # A run from a run table has totals but no steps, which is not the same as steps that took no time.
        figures = [self._values.steps(run, column) for run in runs]
        return _Side([of_run for of_run in figures if of_run.keys() - {OTHER_STEPS}])

    def _step_column(self, runs: Sequence[RunSummary]) -> str | None:
        # The steps hold the estimates that came with their jobs, which factors replace.
        if self._criterion.key in energy.COLUMNS and self._values.estimator.factors:
            return None
        wanted = ("full_seconds", "execution_seconds", "work_seconds") if self._criterion == WALL else ()
        for column in wanted or (self._criterion.key,):
            if column in JOB_COLUMNS and all(any(column in run.totals for run in side) for side in (runs, self._base)):
                return column
        return None
