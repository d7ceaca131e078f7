"""About how long trials will take and what they will cost, from earlier runs like them."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from datapilot.analysis.prices import Prices
from datapilot.analysis.run_values import COST, WALL, Criterion, RunValues
from datapilot.model.labels import GROUP_LABELS
from datapilot.model.tags import PREFIX
from datapilot.model.units import counted, readable
from datapilot.store import rankings
from datapilot.sweep.state import State
from datapilot.sweep.trials import Trial

RUNS_READ = 10
Group = tuple[tuple[str, str], ...]


class Estimate(NamedTuple):
    """Of one trial."""

    seconds: float | None = None
    cost: float | None = None
    is_borrowed: bool = False
    """The time is that of the same pipeline and samples, run in some other way."""


class Forecast:
    """The sweep's own trials come first, then the ledger's newest runs of the same labels and parameters."""

    def __init__(self, state: State, trials: Iterable[Trial]) -> None:
        self._state = state
        self._own: dict[Group, list[float]] = defaultdict(list)
        self._known: dict[Group, Estimate] = {}
        for trial in trials:
            self.learn(trial)

    def learn(self, trial: Trial) -> None:
        if self._state.exit_status(trial) == 0 and (seconds := self._state.wall_seconds(trial)) is not None:
            self._own[tuple(trial.group.items())].append(seconds)

    def read(self, db: sqlite3.Connection, prices: Prices | None, trials: Sequence[Trial]) -> None:
        values = RunValues(db, prices)

        def mean(filters: Mapping[str, str], criterion: Criterion) -> float | None:
            found = (values.value(run, criterion) for run in rankings.newest(db, filters, RUNS_READ))
            return fmean(known) if (known := [value for value in found if value is not None]) else None

        for group in (trial.group for trial in trials):
            same = {name if name in GROUP_LABELS else PREFIX + name: value for name, value in group.items()}
            estimate = Estimate(mean(same, WALL), mean(same, COST) if prices else None)
            if estimate.seconds is None:
                workload = {name: group[name] for name in ("pipeline", "samples")}
                estimate = estimate._replace(seconds=mean(workload, WALL), is_borrowed=True)
            self._known[tuple(group.items())] = estimate

    def of(self, trial: Trial) -> Estimate:
        known = self._known.get(group := tuple(trial.group.items()), Estimate())
        return known._replace(seconds=fmean(own), is_borrowed=False) if (own := self._own.get(group)) else known

    def seconds(self, trials: Iterable[Trial]) -> float | None:
        """Unless some are unknown."""
        times = [self.of(trial).seconds for trial in trials]
        return None if None in times else sum(filter(None, times))

    def sentences(self, trials: Sequence[Trial], prices: Prices | None) -> list[str]:
        """A sum that leaves trials out says how many it covers."""
        estimates = list(map(self.of, trials))
        timed = [one for one in estimates if one.seconds is not None]
        if not timed:
            return ["No earlier run is like them, so their time and cost are unknown."] if trials else []

        def subject(covered: int) -> str:
            return "They" if covered == len(trials) else f"{covered:,} of them"

        seconds = readable(sum(one.seconds or 0 for one in timed), "seconds")
        said = [f"{subject(len(timed))} would take about {seconds} one after another, without staging and queueing."]
        if borrowed := sum(one.is_borrowed for one in timed):
            said.append(f"For {counted(borrowed, 'trial')}, that is the time of the same work on other settings.")
        if prices and (costs := [one.cost for one in estimates if one.cost is not None]):
            amount = f"{total:,.2f}" if (total := sum(costs)) >= 1 else f"{total:.2g}"
            said.append(f"{subject(len(costs))} would cost about {f'{amount} {prices.currency}'.rstrip()}.")
        else:
            cause = "no earlier run of these settings has one" if prices else "datapilot.yaml has no prices"
            said.append(f"The cost is unknown, as {cause}.")
        return said
