"""What runs can be compared by, and each run's value."""

import math
import sqlite3
from typing import NamedTuple

from datapilot.analysis import energy
from datapilot.analysis.cost import NoCostError, cost_parts
from datapilot.analysis.prices import Prices
from datapilot.identity.power import TOO_LOW
from datapilot.model.measures import DAEMON_MEASURES, EFFICIENCY, RUN_TOTALS
from datapilot.store import steps
from datapilot.store.studies import NodeUse, node_uses
from datapilot.store.summary import RunSummary


class Criterion(NamedTuple):
    """A figure of a run, under its column in the run table."""

    key: str
    title: str
    unit: str
    """A unit of `measures`, money, or a ratio."""
    higher_is_better: bool = False


WALL = Criterion("wall_seconds", "Wall time", "seconds")
COST = Criterion("cost", "Cost", "money")
CRITERIA = {
    criterion.key: criterion
    for criterion in (
        WALL,
        COST,
        *(Criterion(m.column, m.title, m.unit) for m in RUN_TOTALS),
        *(Criterion(m.column, m.title, m.unit, higher_is_better=m.unit == "ratio") for m in EFFICIENCY),
        *(Criterion(f"rclone_{m.column}", f"Rclone: {m.title}", m.unit) for m in DAEMON_MEASURES if m.kind != "gauge"),
    )
}
RESUMED = "the wall time of a resumed run leaves out its cached jobs"
Version = tuple[int, int]


def not_recorded(criterion: Criterion) -> str:
    return f"{criterion.key} was not recorded"


def version_of(run: RunSummary) -> Version:
    return run.id, run.revision


class RunValues:
    """Reads what a run's summary lacks, once for each revision of the run."""

    def __init__(
        self, db: sqlite3.Connection, prices: Prices | None, estimator: energy.Estimator | None = None
    ) -> None:
        self.db = db
        self.prices = prices
        self.estimator = estimator or energy.Estimator()
        self._uses: dict[Version, list[NodeUse]] = {}
        self._steps: dict[Version, dict[str, dict[str, float | None]]] = {}

    @property
    def currency(self) -> str:
        return self.prices.currency if self.prices else ""

    def learn_from(self, other: "RunValues") -> None:
        """Take over the jobs that it has read, which is most of the work of a price."""
        self._uses |= other._uses

    def keep_only(self, versions: set[Version]) -> None:
        self._uses = {version: uses for version, uses in self._uses.items() if version in versions}
        self._steps = {version: steps for version, steps in self._steps.items() if version in versions}

    def has_read_jobs(self, run: RunSummary) -> bool:
        return version_of(run) in self._uses

    def uses(self, run: RunSummary) -> list[NodeUse]:
        if not self.has_read_jobs(run):
            self._uses[version_of(run)] = node_uses(self.db, run.id)
        return self._uses[version_of(run)]

    def steps(self, run: RunSummary, column: str) -> dict[str, float | None]:
        """Each step's total of a job measure."""
        by_column = self._steps.setdefault(version_of(run), {})
        if column not in by_column:
            by_column[column] = steps.one_measure(self.db, run.id, column)
        return by_column[column]

    def cost_parts(self, run: RunSummary) -> dict[str, float]:
        if self.prices is None:
            raise NoCostError("datapilot.yaml has no prices")
        return cost_parts(run, self.prices, lambda: self._whole_uses(run))

    def _whole_uses(self, run: RunSummary) -> list[NodeUse]:
        if not run.itemised:
            cause = "were pruned" if "pruned" in run.caveats else "are not all in the ledger"
            raise NoCostError(f"its jobs {cause}, and the price needs them")
        return self.uses(run)

    def value_or_reason(self, run: RunSummary, criterion: Criterion) -> float | str:
        """The run's value, or why it has none."""
        if criterion == COST:
            try:
                return math.fsum(self.cost_parts(run).values())
            except NoCostError as error:
                return str(error)
        if criterion.key in energy.COLUMNS:
            run = self.estimator.run(run)
            if criterion.key not in run.totals:
                return str(self.estimator.factors_or_reason(run))
        if TOO_LOW.get(criterion.key) in run.caveats:
            return "it is known for only some of its jobs"
        if criterion == WALL:
            if "resumed" in run.caveats:
                return RESUMED
            value = run.wall_seconds
        elif criterion.key.startswith("rclone_"):
            value = run.rclone.get(criterion.key.removeprefix("rclone_"))
        else:
            value = run.totals.get(criterion.key, run.efficiency.get(criterion.key))
        return not_recorded(criterion) if value is None else value

    def value(self, run: RunSummary, criterion: Criterion) -> float | None:
        found = self.value_or_reason(run, criterion)
        return None if isinstance(found, str) else found
