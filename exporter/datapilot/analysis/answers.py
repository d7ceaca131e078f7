"""A contest's ranking as rows. `datapilot compare` and the JSON API both answer from here."""

from collections.abc import Iterator
from typing import Any

from datapilot.analysis import wording
from datapilot.analysis.contests import Contest
from datapilot.analysis.run_values import COST, Criterion
from datapilot.model.labels import GROUP_LABELS

RANKING_KEYS = (
    *(*GROUP_LABELS, "measure", "rank", "runs", "mean", "standard_error", "difference", "ci_low", "ci_high"),
    *("p_value", "verdict", "more_runs", "wall_seconds", "cost", "currency", "unbeaten", "explanation"),
    *("failed_runs", "failure_rate", "caveat", "detailed_runs"),
)


def ranking_rows(contest: Contest, criterion: Criterion) -> Iterator[dict[str, Any]]:
    """Every key of RANKING_KEYS, with None for what is unknown."""
    gaps, trade_offs = contest.gaps(criterion, wording.STEPS_SHOWN), contest.trade_offs()
    for standing in contest.ranking(criterion):
        where, (low, high) = standing.group, standing.difference.interval()
        record = contest.records[where]
        row = contest.workload._asdict() | where._asdict() | standing._asdict() | standing.mean._asdict()
        row |= {"measure": criterion.key, "difference": standing.difference.value, "ci_low": low, "ci_high": high}
        row |= {"failed_runs": record.failed, "failure_rate": record.failure_rate, "caveat": record.caveat or None}
        row["detailed_runs"] = min(record.tried.compared, contest.depth or record.tried.compared)
        if gap := gaps.get(where):
            row["explanation"] = wording.explanation(gap) or None
        if trade_off := trade_offs.get(where):
            row |= {"wall_seconds": trade_off.time.mean, "cost": trade_off.cost.mean, "unbeaten": trade_off.unbeaten}
        if trade_off or criterion == COST:
            row["currency"] = contest.values.currency or None
        yield {key: row.get(key) for key in RANKING_KEYS}
