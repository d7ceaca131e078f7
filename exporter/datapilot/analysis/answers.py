"""Each workload's ranking, and its rows. `datapilot compare` and the JSON API both answer from here."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from datapilot.analysis import comparison, wording
from datapilot.analysis.comparison import Combination, Standing, TradeOff, Workload
from datapilot.analysis.gaps import Explainer, Gap
from datapilot.analysis.run_values import COST, Criterion, RunValues
from datapilot.model.labels import GROUP_LABELS
from datapilot.store.summary import RunSummary

RANKING_KEYS = (
    *(*GROUP_LABELS, "measure", "rank", "runs", "mean", "standard_error", "difference", "ci_low", "ci_high"),
    *("p_value", "verdict", "more_runs", "wall_seconds", "cost", "currency", "unbeaten", "explanation"),
)


class Answer(NamedTuple):
    """One workload's ranking."""

    workload: Workload
    standings: list[Standing]
    gaps: dict[Combination, Gap]
    trade_offs: dict[Combination, TradeOff]


def answers_for(
    runs: Sequence[RunSummary], criterion: Criterion, values: RunValues, steps: int | None = wording.STEPS_SHOWN
) -> list[Answer]:
    """`steps` is how many of them explain each gap. With None, all do."""
    answers = []
    for workload, own in comparison.by_workload(runs).items():
        if standings := comparison.ranking(own, criterion, values):
            explainer = Explainer(standings[0].runs, criterion, values, steps)
            gaps = {standing.combination: explainer.gap_of(standing.runs) for standing in standings[1:]}
            answers.append(Answer(workload, standings, gaps, comparison.trade_offs(own, values)))
    return answers


def ranking_rows(answers: Iterable[Answer], criterion: Criterion, values: RunValues) -> Iterator[dict[str, Any]]:
    """Every key of RANKING_KEYS, with None for what is unknown."""
    for answer in answers:
        for standing in answer.standings:
            row = _ranking_row(answer, standing, criterion, values)
            yield {key: row.get(key) for key in RANKING_KEYS}


def _ranking_row(answer: Answer, standing: Standing, criterion: Criterion, values: RunValues) -> dict[str, Any]:
    row = answer.workload._asdict() | standing.combination._asdict() | standing._asdict() | standing.mean._asdict()
    low, high = standing.difference.interval()
    row |= {"measure": criterion.key, "difference": standing.difference.value, "ci_low": low, "ci_high": high}
    if gap := answer.gaps.get(standing.combination):
        row["explanation"] = wording.explanation(gap) or None
    if trade_off := answer.trade_offs.get(standing.combination):
        row |= {"wall_seconds": trade_off.time.mean, "cost": trade_off.cost.mean, "unbeaten": trade_off.unbeaten}
    if trade_off or criterion == COST:
        row["currency"] = values.currency or None
    return row
