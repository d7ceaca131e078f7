"""The report's answer: each workload's rankings, what explains their gaps, and cost against time."""

import sqlite3
from collections.abc import Mapping
from typing import Any

from datapilot.analysis import wording
from datapilot.analysis.comparison import Combination, Standing
from datapilot.analysis.contests import Contest, Survey
from datapilot.analysis.gaps import Gap
from datapilot.analysis.prices import Prices, configured_prices
from datapilot.analysis.run_values import COST, CRITERIA, WALL, Criterion, RunValues
from datapilot.analysis.student import Difference
from datapilot.analysis.wording import Scale
from datapilot.errors import InputError
from datapilot.model.measures import BY_COLUMN
from datapilot.store import rankings

NO_PRICES = "No cost is shown, because `datapilot.yaml` has no `prices`."


class Memory:
    """The exporter's last answer. A live page asks again whenever a job moves, but only ended runs change this."""

    last: tuple[object, dict[str, Any]] = (None, {})


def document(db: sqlite3.Connection, filters: Mapping[str, str], memory: Memory) -> dict[str, Any]:
    """Figures come with their text, so that the page says what `datapilot compare` does."""
    why_no_cost = NO_PRICES
    try:
        prices = configured_prices()
    except InputError as error:
        # The file's path and content are not for whoever the report is sent to.
        where = f" on line {error.line}" if error.line else ""
        prices = None
        why_no_cost = f"No cost is shown: `datapilot.yaml` has a fault{where}. `datapilot compare` says what it is."
    question = (rankings.state(db), filters, prices, why_no_cost)
    asked, answer = memory.last
    if asked != question:
        answer = _document(db, filters, prices, why_no_cost)
        memory.last = question, answer
    return answer


def _document(
    db: sqlite3.Connection, filters: Mapping[str, str], prices: Prices | None, why_no_cost: str
) -> dict[str, Any]:
    survey = Survey(RunValues(db, prices), filters)
    contests = survey.for_people()
    criteria = (WALL, CRITERIA["work_seconds"], *([COST] if prices else []))
    return {
        "cost_note": f"Cost covers {prices.scope}." if prices else why_no_cost,
        "currency": prices and prices.currency,
        "coverage": wording.coverage(survey, len(contests), is_sampled=any(contest.depth for contest in contests)),
        "workloads": [
            {
                "title": str(contest.workload),
                "rankings": [_ranking(contest, criterion) for criterion in criteria],
                "trade_offs": _trade_offs(contest),
                "without_cost": wording.left_out(contest.left_out(COST), COST) if prices else [],
            }
            for contest in contests
        ],
    }


def _difference(difference: Difference, scale: Scale) -> dict[str, Any]:
    low, high = difference.interval()
    texts = {"difference_text": scale.text(difference.value), "interval_text": scale.interval(low, high)}
    return {"difference": difference.value, "low": low, "high": high, **texts}


def _ranking(contest: Contest, criterion: Criterion) -> dict[str, Any]:
    # The reasons for a missing cost stand under the costs.
    notes = [] if criterion == COST else wording.left_out(contest.left_out(criterion), criterion)
    notes += wording.unranked(contest, criterion)
    found = {"title": criterion.title, "left_out": notes, "headline": None, "rows": []}
    if not (standings := contest.ranking(criterion)):
        return found
    scale = Scale.suiting([standing.mean.mean for standing in standings], criterion.unit, contest.values.currency)
    scale = scale.resolving(standing.difference for standing in standings)
    gaps = contest.gaps(criterion, wording.STEPS_SHOWN)

    def row(standing: Standing[Combination]) -> dict[str, Any]:
        mean, record = standing.mean, contest.records[standing.group]
        error = "" if mean.standard_error is None else f" ± {scale.number(mean.standard_error)}"
        return _difference(standing.difference, scale) | {
            "name": str(standing.group),
            "rank": standing.rank,
            "runs": mean.runs,
            "mean": mean.mean,
            "standard_error": mean.standard_error,
            "mean_text": f"{scale.number(mean.mean)}{error} {scale.name}",
            "failure_rate": record.failure_rate,
            "failure_text": wording.failure_text(record),
            "caveat": record.other_caveats,
            "verdict": standing.verdict,
            "verdict_text": wording.verdict_text(standing, contest, criterion),
            "gap": _gap(gaps[standing.group], criterion, contest.values) if standing.rank > 1 else None,
        }

    return found | {"headline": wording.headline(contest, criterion, scale), "rows": list(map(row, standings))}


def _gap(gap: Gap, criterion: Criterion, values: RunValues) -> dict[str, Any]:
    parts = [*gap.phases, *gap.steps]
    scale = Scale.suiting(
        [max((abs(part.difference.value) + (part.difference.standard_error or 0) for part in parts), default=0)],
        criterion.unit,
        values.currency,
    )
    names = wording.step_names(gap.steps)
    step_kind = gap.step_column and f"Step, {BY_COLUMN[gap.step_column].title}"
    kinds = [("Cost" if criterion == COST else "Phase", part.name) for part in gap.phases]
    return {
        "text": wording.explanation(gap),
        "is_summed": criterion == WALL,
        "parts": [
            _difference(part.difference, scale) | {"kind": kind, "name": name, "share": part.share}
            for part, (kind, name) in zip(parts, [*kinds, *((step_kind, name) for name in names.values())], strict=True)
        ],
    }


def _trade_offs(contest: Contest) -> list[dict[str, Any]]:
    found, values = contest.trade_offs(), contest.values
    time = Scale.suiting([one.time.mean for one in found.values()], WALL.unit, values.currency)
    cost = Scale.suiting([one.cost.mean for one in found.values()], COST.unit, values.currency)
    return [
        {
            "name": str(combination),
            "time": one.time._asdict() | {"text": time.text(one.time.mean)},
            "cost": one.cost._asdict() | {"text": cost.text(one.cost.mean)},
            "failure_rate": contest.records[combination].failure_rate,
            "failure_text": wording.failure_text(contest.records[combination]),
            "unbeaten": one.unbeaten,
        }
        for combination, one in found.items()
    ]
