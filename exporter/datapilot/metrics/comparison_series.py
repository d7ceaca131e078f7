"""The metrics that say where to run, and one workload's lines of them."""

from collections import defaultdict

from datapilot.analysis.comparison import Combination, Workload
from datapilot.analysis.contests import Contest
from datapilot.analysis.run_values import COST, WALL, Criterion
from datapilot.metrics.families import Family, label_text, number_text

PREFIX = "datapilot_comparison_"
STEPS_EXPOSED = 5
_STATISTICS = {
    "mean": "Mean {} of the compared runs.",
    "standard_error": "Standard error of the mean {}.",
    "difference": "Mean {} less that of the best combination.",
    "ci_low": "Low end of Welch's 95% interval for the difference in {}.",
    "ci_high": "High end of Welch's 95% interval for the difference in {}.",
}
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
    _gauge("failure_ratio", "The share of the combination's ended runs that failed or were lost."),
    _gauge("detailed_runs", "How many of the newest compared runs give cost, outliers and gaps. Absent where all do."),
    _gauge("unbeaten", "1 where no other beats this one on both wall time and cost, 0 where one does, or absent."),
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

    def _add_ranking(self, contest: Contest, criterion: Criterion, **labels: object) -> None:
        for one in contest.ranking(criterion):
            self._add("rank", one.group, one.rank, measure=criterion.key, verdict=one.verdict)
            self._add("runs", one.group, one.mean.runs, measure=criterion.key)
            self._add("more_runs", one.group, one.more_runs, measure=criterion.key)
            figures = (one.mean.mean, one.mean.standard_error, one.difference.value, *one.difference.interval())
            for statistic, figure in zip(_STATISTICS, figures, strict=True):
                self._add(_NAMES[criterion].format(statistic), one.group, figure, **labels)

    def add_time(self, contest: Contest) -> None:
        """With the caveats. A combination whose runs all failed has one, though it has no rank."""
        self._add_ranking(contest, WALL)
        for where, gap in contest.gaps(WALL, STEPS_EXPOSED).items():
            for name, difference, _ in gap.phases:
                self._add("phase_gap_seconds", where, difference.value, phase=name.lower())
            for name, difference, _ in gap.steps:
                self._add("step_gap_seconds", where, difference.value, step=name, measure=gap.step_column)
        for where, record in contest.records.items():
            self._add("failure_ratio", where, record.failure_rate)
            if record.caveat:
                self._add("caveat_info", where, 1, caveat=record.caveat)
            if contest.depth and contest.depth < record.tried.compared:
                self._add("detailed_runs", where, contest.depth)

    def add_cost(self, contest: Contest) -> None:
        if contest.values.prices is None:
            return
        self._add_ranking(contest, COST, currency=contest.values.currency or None)
        for where, trade_off in contest.trade_offs().items():
            self._add("unbeaten", where, None if trade_off.unbeaten is None else int(trade_off.unbeaten))
