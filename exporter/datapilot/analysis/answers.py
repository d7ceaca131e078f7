"""A contest's ranking as rows. `datapilot compare` and the JSON API both answer from here."""

from collections.abc import Iterator
from typing import Any

from datapilot.analysis import wording
from datapilot.analysis.contests import FIGURE_KEYS, Contest, group_keys
from datapilot.analysis.run_values import COST, Criterion


def ranking_keys(by: str | None) -> tuple[str, ...]:
    return (*group_keys(by), *FIGURE_KEYS)


def ranking_rows(contest: Contest, criterion: Criterion) -> Iterator[dict[str, Any]]:
    """The group's columns and every key of FIGURE_KEYS, with None for what is unknown."""
    gaps, trade_offs = contest.gaps(criterion, wording.STEPS_SHOWN), contest.trade_offs()
    for standing in contest.ranking(criterion):
        where, (low, high) = standing.group, standing.difference.interval()
        record = contest.records[where]
        row = standing._asdict() | standing.mean._asdict()
        row |= {"measure": criterion.key, "difference": standing.difference.value, "ci_low": low, "ci_high": high}
        row |= {"failed_runs": record.failed, "failure_rate": record.failure_rate, "caveat": record.caveat or None}
        row["detailed_runs"] = min(record.tried.compared, contest.depth or record.tried.compared)
        if gap := gaps.get(where):
            row["explanation"] = wording.explanation(gap) or None
        if trade_off := trade_offs.get(where):
            row |= {"wall_seconds": trade_off.time.mean, "cost": trade_off.cost.mean, "unbeaten": trade_off.unbeaten}
        if trade_off or criterion == COST:
            row["currency"] = contest.values.currency or None
        yield contest.columns(where) | {key: row.get(key) for key in FIGURE_KEYS}
