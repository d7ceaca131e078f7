"""The dashboard that answers where to run. The exporter works out every figure; the panels only show them."""

from grafana_foundation_sdk.builders.dashboard import Panel
from grafana_foundation_sdk.models import dashboard as models

from datapilot.analysis import comparison
from datapilot.analysis.contests import RUNS_IN_DETAIL
from datapilot.metrics.comparison_series import PREFIX
from grafana.generator import charts, layout, notices, variables
from grafana.generator.layout import Band
from grafana.generator.notices import count_of
from grafana.generator.panels import About, Number, properties
from grafana.generator.promql import EXPORTER, GROUP, Scope, grouped, lines
from grafana.generator.scrape import LATEST
from grafana.generator.selection import filtered_by
from grafana.generator.tables import Column, coloured_text, mapped, table
from grafana.generator.variables import Facet

ROW = f"{EXPORTER}, {GROUP}"
"""Each exporter ranks its own runs."""
CHOSEN = filtered_by("pipeline", "samples")
PLACE = ("pipeline", "samples", "compute", "storage")
_PROVIDER = "compute, storage"
WALL, COST = 'measure="wall_seconds"', 'measure="cost"'
VERDICT_COLOURS = {
    comparison.BEST: "green",
    comparison.BEST_SO_FAR: "blue",
    comparison.WORSE: "red",
}
_RANKINGS = f"{CHOSEN.select(PREFIX + 'rank', WALL)} == 2"
"""One series for each ranking that is worth a chart. A ranking of one is not."""
_UNRANKED = 999_999
CAVEAT_MEANING = (
    "Failed runs, and those not timed whole, such as resumed ones, are left out. Runs that are short of jobs, outlying"
    " or partly measured are counted: Consistency checking names them. A combination is never best if half of its"
    " runs failed, or a tenth are short of jobs."
)
COVERAGE = (
    f"In a ledger of over {RUNS_IN_DETAIL:,} compared runs, cost, outliers and gaps cover only the newest runs of each"
    f" combination. `{PREFIX}detailed_runs` says how many."
)
NEEDS_PRICES = "Costs need prices in the exporter's datapilot.yaml; `datapilot compare` says what is missing."
NOTICES: notices.Notices = {
    "capped": (
        "Some pipelines and sample counts are left out, because the comparisons reached their cap of series.",
        f"{LATEST.select('datapilot_exporter_comparisons_omitted')} > 0",
    ),
    "prices": (
        "An exporter cannot read its prices, and so gives no cost. Its log says why.",
        f"{LATEST.select('datapilot_exporter_prices_invalid')} > 0",
    ),
    "apart": (
        "Each exporter ranks only its own runs.",
        f"count(group by ({EXPORTER}) ({LATEST.select(f'{PREFIX}rank')})) > 1",
    ),
}


def figure(name: str, *matchers: str, keeping: str = "", scope: Scope = CHOSEN) -> str:
    return scope.total(PREFIX + name, *matchers, combine="max", by=f"{ROW}, {keeping}" if keeping else ROW)


def with_verdicts(built: Panel) -> Panel:
    built.override_by_name("verdict", properties(coloured_text(VERDICT_COLOURS)))
    return built.override_by_name("caveat", properties(coloured_text({}, "orange")))


def _in_facet(facet: Facet, name: str) -> str:
    return LATEST.total(PREFIX + name, facet.matcher, by=_PROVIDER)


def wall_time_bars(facet: Facet, scale: str, *, height: int = 9, width: int = 24) -> Panel:
    means, errors = (_in_facet(facet, f"wall_{name}_seconds") for name in ("mean", "standard_error"))
    about = About(
        f"Wall time + SE: {facet.title}",
        "Each bar is the mean over the compared runs, and its grey cap is one standard error.",
        "It needs a run that succeeded.",
    )
    coloured = charts.coloured(means, _PROVIDER)
    return charts.bars(about, "s", coloured, errors, scale=scale, height=height, width=width)


def _table(about: About, own_labels: tuple[str, ...], columns: list[Column], *, height: int, width: int = 24) -> Panel:
    """Rows of one pipeline and sample count stay together, in the order of the first column."""
    order: tuple[str | int, ...] = ("pipeline", "samples", "site", "instance", 1)
    return table(about, ("site", *PLACE, *own_labels), columns, height=height, width=width, order=order)


def _ranking(title: str, measure: str, names: str, unit: str, needs: str) -> Panel:
    def statistic(column: str, name: str) -> Column:
        return Column(column, figure(names.format(name)), unit, 88, 3 if measure == COST else None)

    rank = figure("rank", measure, keeping="verdict")
    # A combination whose runs all failed has a caveat and no rank. It goes last.
    of_a_ranking = f"and on ({EXPORTER}, pipeline, samples) {figure('runs', measure)}"
    unranked = grouped(lines(f"{_UNRANKED} * {figure('caveat_info')}", of_a_ranking))
    columns = [
        Column("Rank", lines(rank, f"or on ({ROW}) {unranked}"), width=52),
        Column("Runs", figure("runs", measure), width=52),
        statistic("Mean", "mean"),
        statistic("Standard error", "standard_error"),
        statistic("Difference", "difference"),
        statistic("95% from", "ci_low"),
        statistic("95% to", "ci_high"),
        Column("More runs", figure("more_runs", measure), width=55),
        Column(None, lines(figure("caveat_info", keeping="caveat"), of_a_ranking)),
    ]
    about = About(
        title,
        "The lowest mean first, of all compared runs. The difference is against it, with Welch's 95% interval."
        " The verdict says which could still be the best. It draws on the spread of all combinations, so it can differ"
        " from the interval. More runs is about how many more, here and of the first, would settle it."
        f"\n\n{CAVEAT_MEANING}\n\n{COVERAGE}",
        needs,
    )
    built = with_verdicts(_table(about, ("verdict", "caveat"), columns, height=11))
    return built.override_by_name("Value #A", properties(mapped({str(_UNRANKED): {"text": "\N{EN DASH}"}})))


def _gaps() -> list[Panel]:
    def gap(title: str, seconds: str) -> Column:
        return Column(f"{title} (${{gap_scale:text}})", f"{seconds} / $gap_scale", "none", 130, 2)

    summed = "A run's sum over its jobs, less that of the quickest combination. Jobs overlap, so this is not wall time."
    summed += f"\n\n{COVERAGE}"
    needs = "It needs a pipeline that has run in two places with the same sample count, with times for its jobs."
    phases = [
        gap(phase.capitalize(), figure("phase_gap_seconds", f'phase="{phase}"'))
        for phase in ("work", "setup", "pending")
    ]
    steps = [gap("Extra time", figure("step_gap_seconds", keeping="step, measure"))]
    by_step = table(
        About("Steps that add most", summed, needs), ("site", *PLACE, "step", "measure"), steps, order=(-1,)
    )
    return [_table(About("Extra time by phase", summed, needs), (), phases, height=8), by_step]


def _trade_off_chart(facet: Facet) -> Panel:
    about = About(
        f"Cost against time: {facet.title}",
        "Each point is a combination, at its two means. Lower and further left is better.",
        NEEDS_PRICES,
    )
    costs = charts.coloured(_in_facet(facet, "cost_mean"), _PROVIDER)
    return charts.repeated(charts.cost_against_time(about, costs, _in_facet(facet, "wall_mean_seconds")), facet)


def _trade_off_table() -> Panel:
    unbeaten = f"and on ({ROW}) {figure('unbeaten')} == 1"
    columns = [
        Column("Wall time", f"{figure('wall_mean_seconds')}\n{unbeaten}", "s", 130),
        Column("Cost per run", f"{figure('cost_mean', keeping='currency')}\n{unbeaten}", "none", 130, 3),
    ]
    about = About(
        "Unbeaten on both",
        "No other combination is as quick and as cheap, by their means. None is named while a rival lacks a cost.",
        "It needs a cost for every combination; `datapilot compare` says what is missing.",
    )
    return _table(about, ("currency",), columns, height=7)


def _strip() -> list[Panel]:
    def verdicts(verdict: str) -> str:
        return count_of(CHOSEN.select(f"{PREFIX}rank", WALL, f'verdict="{verdict}"'))

    figures = [
        Number("Runs compared", count_of(CHOSEN.select(f"{PREFIX}runs", WALL), "sum")),
        Number("Settled", verdicts(comparison.BEST), colour="green"),
        Number("Not yet settled", verdicts(comparison.BEST_SO_FAR), colour="blue"),
        Number("Caveats", count_of(CHOSEN.select(f"{PREFIX}caveat_info")), colour="orange"),
    ]
    about = About("Rankings", "There is one for each pipeline and sample count. It is settled once one place is best.")
    return notices.strip(about, figures, {**NOTICES, **notices.too_many_facets(_RANKINGS)})


def dashboard() -> models.Dashboard:
    ranks = f"{PREFIX}rank"
    timed = Facet("ranked", _RANKINGS, per_exporter=True)
    priced = Facet("priced", CHOSEN.select(f"{PREFIX}cost_mean"), per_exporter=True)
    # Exporters that differ in it leave it unsaid.
    currencies = LATEST.total(f"{PREFIX}cost_mean", combine="group", by="currency")
    currency = f"{currencies} and on () count({currencies}) == 1"
    menus = [
        variables.any_of("pipeline", "Pipeline", LATEST.select(ranks)),
        variables.any_of("samples", "Samples", filtered_by("pipeline").select(ranks)),
        timed.all(),
        priced.all(),
        variables.hidden_text("currency", "That of the prices.", currency),
        variables.time_scale("gap_scale", f"max({CHOSEN.select(f'{PREFIX}phase_gap_seconds')})"),
        variables.time_scale("scale", CHOSEN.select(f"{PREFIX}wall_mean_seconds")),
    ]
    frame = layout.frame("where", "Compute and storage ranked by time and cost, with verdicts.", menus)
    by_time = _ranking("Ranking by wall time", WALL, "wall_{}_seconds", "s", "It needs a run that succeeded.")
    by_cost = _ranking("Ranking by cost $currency", COST, "cost_{}", "none", NEEDS_PRICES)
    bands = [
        Band("Wall time", [charts.repeated(wall_time_bars(timed, "$scale"), timed)]),
        Band("What explains the gap", _gaps()),
        Band("Cost", [_trade_off_chart(priced), _trade_off_table(), by_cost]),
    ]
    return layout.filled(frame, [*_strip(), by_time], bands)
