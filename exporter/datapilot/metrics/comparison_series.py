"""The metrics that say where to run, and one workload's lines of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from datapilot.analysis import comparison
from datapilot.analysis.comparison import Combination, Standing, Workload
from datapilot.analysis.gaps import Explainer
from datapilot.analysis.run_values import COST, WALL, RunValues
from datapilot.metrics.colours import provider_of
from datapilot.metrics.families import Family, label_text, number_text
from datapilot.metrics.snapshot import Doubts
from datapilot.model.labels import UNKNOWN
from datapilot.model.units import counted
from datapilot.store.summary import RunSummary

PREFIX = "datapilot_comparison_"
STEPS_EXPOSED = 5
_STATISTICS = {
    "mean": "Mean {} of the compared runs.",
    "standard_error": "Standard error of the mean {}.",
    "difference": "Mean {} less that of the best combination.",
    "ci_low": "Low end of Welch's 95% interval for the difference in {}.",
    "ci_high": "High end of Welch's 95% interval for the difference in {}.",
}
_COUNTED_ANYWAY = {"fewer_jobs": "short of jobs", "outlier": "outlying", "partial_measures": "partly measured"}
_NAMES = {WALL: "wall_{}_seconds", COST: "cost_{}"}


def _gauge(name: str, meaning: str, *labels: str) -> Family:
    return Family(PREFIX + name, "gauge", labels, meaning)


COMPARISON_FAMILIES = (
    _gauge("rank", "Place by the mean of the measure. 1 is the lowest.", "measure", "verdict"),
    _gauge("runs", "Compared runs that have the measure.", "measure"),
    _gauge("more_runs", "About how many more runs, here and of the best, would settle the verdict.", "measure"),
    *(_gauge(_NAMES[WALL].format(name), text.format("wall time")) for name, text in _STATISTICS.items()),
    *(_gauge(_NAMES[COST].format(name), text.format("cost"), "currency") for name, text in _STATISTICS.items()),
    _gauge(
        "caveat_info", "Why to doubt the combination's place, in words: failed, left out or doubtful runs.", "caveat"
    ),
    _gauge("unbeaten", "1 where no other combination beats this one on both wall time and cost, else 0."),
    _gauge("phase_gap_seconds", "Job time in a phase, less that of the quickest combination.", "phase"),
    _gauge(
        "step_gap_seconds",
        f"Job time in a step, less that of the quickest combination, for the {STEPS_EXPOSED} that add most.",
        *("step", "measure"),
    ),
)


class WorkloadSeries:
    """Collects one workload's lines by metric."""

    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self.lines: dict[str, list[str]] = defaultdict(list)

    def __len__(self) -> int:
        return sum(map(len, self.lines.values()))

    def _add(self, name: str, where: Combination, value: float | None, **labels: object) -> None:
        if value is not None:
            text = label_text(self._workload._asdict() | where._asdict() | labels)
            self.lines[PREFIX + name].append(f"{PREFIX}{name}{{{text}}} {number_text(value)}\n")

    def _add_ranking(self, standings: Sequence[Standing], measure: str, names: str, **labels: object) -> None:
        for one in standings:
            self._add("rank", one.combination, one.rank, measure=measure, verdict=one.verdict)
            self._add("runs", one.combination, one.mean.runs, measure=measure)
            self._add("more_runs", one.combination, one.more_runs, measure=measure)
            figures = (one.mean.mean, one.mean.standard_error, one.difference.value, *one.difference.interval())
            for statistic, figure in zip(_STATISTICS, figures, strict=True):
                self._add(names.format(statistic), one.combination, figure, **labels)

    def add_time(self, runs: Sequence[RunSummary], values: RunValues) -> None:
        standings = comparison.ranking(runs, WALL, values)
        self._add_ranking(standings, WALL.key, _NAMES[WALL])
        if len(standings) < 2:
            return
        explainer = Explainer(standings[0].runs, WALL, values, STEPS_EXPOSED)
        for one in standings[1:]:
            gap = explainer.gap_of(one.runs)
            for name, difference, _ in gap.phases:
                self._add("phase_gap_seconds", one.combination, difference.value, phase=name.lower())
            for name, difference, _ in gap.steps:
                self._add("step_gap_seconds", one.combination, difference.value, step=name, measure=gap.step_column)

    def add_caveats(self, runs: Sequence[RunSummary], doubts: Mapping[int, Doubts]) -> None:
        """From all ended runs, so a combination whose runs all failed has a caveat, though it has no rank."""
        by_combination = defaultdict(list)
        for run in runs:
            by_combination[provider_of(run)].append(run)
        for combination, own in by_combination.items():
            if text := "; ".join(_caveats(own, doubts)):
                self._add("caveat_info", combination, 1, caveat=text)

    def add_cost(self, runs: Sequence[RunSummary], values: RunValues) -> None:
        if values.prices is None:
            return
        standings = comparison.ranking(runs, COST, values)
        self._add_ranking(standings, COST.key, _NAMES[COST], currency=values.prices.currency or None)
        for combination, trade_off in comparison.trade_offs(runs, values).items():
            self._add("unbeaten", combination, int(trade_off.unbeaten))


def _caveats(runs: Sequence[RunSummary], doubts: Mapping[int, Doubts]) -> Iterator[str]:
    if failed := sum(run.status != "succeeded" for run in runs):
        yield f"{failed:,} of {counted(len(runs), 'run')} failed"
    # A resumed run's wall time leaves out its cached jobs.
    untimed = (run for run in runs if not run.compared or "resumed" in run.caveats or run.wall_seconds is None)
    if left_out := sum(run.status == "succeeded" for run in untimed):
        yield f"{left_out:,} not timed whole"
    compared = [run for run in runs if run.compared]
    found = Counter(check for run in compared for check in (*run.caveats, *dict(doubts.get(run.id, ()))))
    yield from (f"{found[check]:,} {words}" for check, words in _COUNTED_ANYWAY.items() if found[check])
    if runs[0].labels.pipeline == UNKNOWN:
        yield "no pipeline label"
