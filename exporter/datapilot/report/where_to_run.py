"""The report's answer: each workload's rankings, what explains their gaps, and cost against time."""

import sqlite3
from collections.abc import Sequence
from typing import Any

from datapilot.analysis import comparison, wording
from datapilot.analysis.comparison import Standing
from datapilot.analysis.gaps import Explainer, Gap
from datapilot.analysis.prices import configured_prices
from datapilot.analysis.run_values import COST, CRITERIA, WALL, Criterion, RunValues
from datapilot.analysis.student import Difference
from datapilot.analysis.wording import Scale
from datapilot.errors import InputError
from datapilot.model.measures import BY_COLUMN
from datapilot.store.summary import RunSummary

NO_PRICES = "No cost is shown, because `datapilot.yaml` has no `prices`."


def document(db: sqlite3.Connection, runs: Sequence[RunSummary]) -> dict[str, Any]:
    """Figures come with their text, so that the page says what `datapilot compare` does."""
    why_no_cost = NO_PRICES
    try:
        prices = configured_prices()
    except InputError as error:
        # The file's path and content are not for whoever the report is sent to.
        where = f" on line {error.line}" if error.line else ""
        prices = None
        why_no_cost = f"No cost is shown: `datapilot.yaml` has a fault{where}. `datapilot compare` says what it is."
    values = RunValues(db, prices)
    criteria = (WALL, CRITERIA["work_seconds"], *([COST] if prices else []))
    return {
        "cost_note": f"Cost covers {prices.scope}." if prices else why_no_cost,
        "currency": prices and prices.currency,
        "workloads": [
            {
                "title": str(workload),
                "rankings": [_ranking(own, criterion, values) for criterion in criteria],
                "trade_offs": _trade_offs(own, values),
                "without_cost": values.left_out(own, COST) if prices else [],
            }
            for workload, own in comparison.by_workload(runs).items()
        ],
    }


def _difference(difference: Difference, scale: Scale) -> dict[str, Any]:
    low, high = difference.interval()
    texts = {"difference_text": scale.text(difference.value), "interval_text": scale.interval(low, high)}
    return {"difference": difference.value, "low": low, "high": high, **texts}


def _ranking(runs: list[RunSummary], criterion: Criterion, values: RunValues) -> dict[str, Any]:
    found = {"title": criterion.title, "left_out": values.left_out(runs, criterion), "headline": None, "rows": []}
    if not (standings := comparison.ranking(runs, criterion, values)):
        return found
    scale = Scale.suiting([standing.mean.mean for standing in standings], criterion.unit, values.currency)
    scale = scale.resolving(standing.difference for standing in standings)
    explainer = Explainer(standings[0].runs, criterion, values, wording.STEPS_SHOWN)

    def row(standing: Standing) -> dict[str, Any]:
        mean, is_first = standing.mean, standing.rank == 1
        error = "" if mean.standard_error is None else f" ± {scale.number(mean.standard_error)}"
        return _difference(standing.difference, scale) | {
            "name": str(standing.combination),
            "rank": standing.rank,
            "runs": mean.runs,
            "mean": mean.mean,
            "mean_text": f"{scale.number(mean.mean)}{error} {scale.name}",
            "verdict": standing.verdict,
            "verdict_text": wording.verdict_text(standing, standings[0]),
            "gap": None if is_first else _gap(explainer.gap_of(standing.runs), criterion, values),
        }

    return found | {"headline": wording.headline(standings, scale), "rows": list(map(row, standings))}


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


def _trade_offs(runs: list[RunSummary], values: RunValues) -> list[dict[str, Any]]:
    found = comparison.trade_offs(runs, values)
    time = Scale.suiting([one.time.mean for one in found.values()], WALL.unit, values.currency)
    cost = Scale.suiting([one.cost.mean for one in found.values()], COST.unit, values.currency)
    return [
        {
            "name": str(combination),
            "time": one.time._asdict() | {"text": time.text(one.time.mean)},
            "cost": one.cost._asdict() | {"text": cost.text(one.cost.mean)},
            "unbeaten": one.unbeaten,
        }
        for combination, one in found.items()
    ]
