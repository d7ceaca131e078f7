"""The report's answer: each workload's rankings, what explains their gaps, and cost against time."""

import sqlite3
from collections.abc import Mapping
from typing import Any, NamedTuple

from datapilot.analysis import wording
from datapilot.analysis.comparison import Combination, Standing
from datapilot.analysis.contests import MAX_SHOWN, Contest, Survey
from datapilot.analysis.gaps import Gap
from datapilot.analysis.prices import configured_prices
from datapilot.analysis.run_values import COST, CRITERIA, WALL, Criterion, RunValues
from datapilot.analysis.student import Difference
from datapilot.analysis.wording import Scale
from datapilot.errors import InputError
from datapilot.model.measures import BY_COLUMN
from datapilot.store import rankings

NO_PRICES = "No cost is shown, because `datapilot.yaml` has no `prices`."


class _Answer(NamedTuple):
    question: object = None
    document: Mapping[str, Any] = {}
    workloads: Mapping[object, dict[str, Any]] = {}
    """By what each was worked out from."""


Memory = dict[bool, _Answer]
"""The last answer with filters, and without. A live page asks whenever a job moves, but only ended runs matter."""


def document(
    db: sqlite3.Connection, filters: Mapping[str, str], memory: Memory, scraped: RunValues | None = None
) -> Mapping[str, Any]:
    """Figures come with their text, so that the page says what `datapilot compare` does."""
    why_no_cost = NO_PRICES
    try:
        prices = configured_prices()
    except InputError as error:
        # The file's path and content are not for whoever the report is sent to.
        where = f" on line {error.line}" if error.line else ""
        prices = None
        why_no_cost = f"No cost is shown: `datapilot.yaml` has a fault{where}. `datapilot compare` says what it is."
    # The order of patterns matters, and comparing mappings would miss it.
    question, last = (rankings.state(db), filters, repr(prices), why_no_cost), memory.get(bool(filters), _Answer())
    if question == last.question:
        return last.document
    values = RunValues(db, prices)
    if scraped:
        values.learn_from(scraped)
    survey = Survey(values, filters, most=MAX_SHOWN)
    contests = {(*one.tried.values(), one.depth, repr(prices)): one for one in survey.for_people()}
    # A run that a filter hides can still change what is usual for a workload.
    known = {} if filters else last.workloads
    workloads: dict[object, dict[str, Any]] = {key: known.get(key) or _workload(one) for key, one in contests.items()}
    answer = {
        "cost_note": f"Cost covers {prices.scope}." if prices else why_no_cost,
        "currency": prices and prices.currency,
        "coverage": wording.coverage(survey, len(contests), is_sampled=any(one.depth for one in contests.values())),
        "workloads": list(workloads.values()),
    }
    memory[bool(filters)] = _Answer(question, answer, workloads)
    return answer


def _workload(contest: Contest) -> dict[str, Any]:
    has_prices = contest.values.prices is not None
    return {
        "title": str(contest.workload),
        "rankings": [_ranking(contest, one) for one in (WALL, CRITERIA["work_seconds"], *[COST] * has_prices)],
        "trade_offs": _trade_offs(contest),
        "without_cost": wording.left_out(contest.left_out(COST), COST) if has_prices else [],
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
