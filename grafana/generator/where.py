"""The dashboard that answers where to run. The exporter works out every figure; the panels only show them."""

from grafana_foundation_sdk.builders.dashboard import Panel
from grafana_foundation_sdk.models import dashboard as models

from datapilot.analysis import comparison
from datapilot.metrics.comparison_series import PREFIX
from grafana.generator import layout, notices, panels, variables
from grafana.generator.comparison import SEPARATOR
from grafana.generator.layout import Band
from grafana.generator.panels import About, properties
from grafana.generator.promql import EXPORTER, GROUP, joined
from grafana.generator.tables import HIDDEN, Column, coloured_text, table
from grafana.generator.variables import LATEST, matching

ROW = f"{EXPORTER}, {GROUP}"
"""Each exporter ranks its own runs."""
CHOSEN = LATEST._replace(matchers=tuple(map(matching, ("pipeline", "samples"))))
PLACE = ("pipeline", "samples", "compute", "storage")
WALL, COST = 'measure="wall_seconds"', 'measure="cost"'
VERDICT_COLOURS = {
    comparison.BEST: "green",
    comparison.BEST_SO_FAR: "yellow",
    comparison.UNDECIDED: "yellow",
    comparison.WORSE: "red",
}
NO_COST = "No run has a cost. Add prices to the exporter's datapilot.yaml; `datapilot compare` says what is missing."
NOTICES = {
    "Pipelines and sample counts left out, because the comparisons reached their cap of series.": (
        f"sum({LATEST.select('datapilot_exporter_comparisons_omitted')}) > 0"
    ),
    "Exporters that cannot read their prices, and so give no cost. Their log says why.": (
        f"sum({LATEST.select('datapilot_exporter_prices_invalid')}) > 0"
    ),
    "Each of these exporters ranks only its own runs.": (
        f"count(group by ({EXPORTER}) ({CHOSEN.select(f'{PREFIX}rank')})) > 1"
    ),
}


def _figure(name: str, *matchers: str, keeping: str = "") -> str:
    # A restarted Prometheus still returns former verdicts for five minutes, so only the newest scrape counts.
    series = CHOSEN.select(PREFIX + name, *matchers)
    newest = f"max by ({EXPORTER}) (timestamp({LATEST.select(variables.SCRAPE_CLOCK)}))"
    current = f"{series} and (timestamp({series}) == on ({EXPORTER}) group_left () {newest})"
    return f"max by ({ROW}{keeping and ', '}{keeping}) ({current})"


def _table(about: About, own_labels: tuple[str, ...], columns: list[Column], order: str, *, width: int = 24) -> Panel:
    """Rows of one pipeline and sample count stay together, in the order of the column called `order`."""
    built = table(
        about,
        (*PLACE, *own_labels, "instance", "site"),
        columns,
        height=9,
        width=width,
        order=("pipeline", "samples", "site", "instance", order),
    )
    return _without_exporter(built)


def _without_exporter(built: Panel) -> Panel:
    """The column `site` stays, where it is set, to tell the rankings of several exporters apart."""
    return built.override_by_name("instance", properties(HIDDEN))


def _ranking(title: str, measure: str, names: str, unit: str, when_empty: str) -> Panel:
    currency = "currency" if measure == COST else ""

    def statistic(column: str, name: str) -> Column:
        return Column(column, _figure(names.format(name), keeping=currency), unit, 4 if currency else 2)

    columns = [
        Column("Rank", _figure("rank", measure, keeping="verdict")),
        Column("Runs", _figure("runs", measure)),
        statistic("Mean", "mean"),
        statistic("Standard error", "standard_error"),
        statistic("Difference", "difference"),
        statistic("95% from", "ci_low"),
        statistic("95% to", "ci_high"),
        Column("More runs", _figure("more_runs", measure)),
    ]
    about = About(
        title,
        "Compared runs, whatever the time range. The difference is against the lowest mean, with Welch's 95% interval."
        " The verdict allows for the number of comparisons, so it can be stricter than the interval. More runs is"
        " about how many more, here and of the best, would settle it.",
        when_empty,
    )
    return _table(about, ("verdict", *filter(None, [currency])), columns, "Rank").override_by_name(
        "verdict", properties({"custom.width": 160, **coloured_text(VERDICT_COLOURS)})
    )


def _gaps() -> list[Panel]:
    summed = "A run's sum over its jobs, less that of the quickest combination. Jobs overlap, so this is not wall time."
    empty = "No pipeline has run in two places with the same sample count, with times for its jobs."
    phases = [
        Column(phase.capitalize(), _figure("phase_gap_seconds", f'phase="{phase}"'), "s", 1)
        for phase in ("work", "setup", "pending")
    ]
    steps = [Column("Extra time", _figure("step_gap_seconds", keeping="step, measure"), "s", 1)]
    labels = (*PLACE, "step", "measure", "instance", "site")
    about = About("Steps that add most", summed, empty)
    by_step = _without_exporter(table(about, labels, steps, height=9, highest_first="Extra time"))
    return [_table(About("Extra time by phase", summed, empty), (), phases, "Work"), by_step]


def _trade_off_chart() -> Panel:
    def named(values: str) -> str:
        return f"max by (place) ({joined(values, 'place', SEPARATOR, *PLACE, 'site', 'instance')})"

    time, cost, unbeaten = map(_figure, ("wall_mean_seconds", "cost_mean", "unbeaten"))
    about = About(
        "Cost against time",
        "Each point is a combination. Nothing beats a green one on both means. Choose one pipeline and sample count.",
        NO_COST,
    )
    titles = {"Value #A": "Wall time", "Value #B": "Unbeaten", "Value #C": "Wall time", "Value #D": "Beaten"}
    queries = [f"{figure} and {unbeaten} == {flag}" for flag in (1, 0) for figure in (time, cost)]
    series = {"x": {"matcher": {"id": "byName", "options": "Wall time"}}}
    chart = (
        panels.panel(
            "xychart", about, "none", height=9, width=10, custom={"pointSize": {"fixed": 10}, "axisSoftMin": 0}
        )
        .targets([*panels.instant(*map(named, queries))])
        .transformations(
            [
                # A frame for each colour, because this panel draws an empty cell as a point at zero.
                panels.transformation("merge", "/^[AB]$/"),
                panels.transformation("merge", "/^[CD]$/"),
                panels.transformation("organize", excludeByName={"Time": True}, renameByName=titles),
            ]
        )
        .options({"mapping": "auto", "series": [series], "legend": panels.LEGEND, "tooltip": panels.TOOLTIP})
        .override_by_name("Wall time", properties({"unit": "s"}))
    )
    for name, colour in (("Unbeaten", "green"), ("Beaten", "#8e8e8e")):
        chart.override_by_name(name, properties({"color": panels.fixed_colour(colour), "custom.axisLabel": "Cost"}))
    return chart


def _trade_off_table() -> Panel:
    unbeaten = f"{_figure('unbeaten')} == 1"
    columns = [
        Column("Wall time", f"{_figure('wall_mean_seconds')} and {unbeaten}", "s", 2),
        Column("Cost per run", f"{_figure('cost_mean', keeping='currency')} and on ({ROW}) {unbeaten}", "locale", 4),
    ]
    about = About("Unbeaten on both", "No other combination is as quick and as cheap, by their means.", NO_COST)
    return _table(about, ("currency",), columns, "Wall time", width=14)


def dashboard() -> models.Dashboard:
    ranks = f"{PREFIX}rank"
    menus = [
        variables.any_of("pipeline", "Pipeline", LATEST.select(ranks)),
        variables.any_of("samples", "Samples", LATEST.select(ranks, matching("pipeline"))),
    ]
    frame = layout.frame("where", "Compute and storage ranked by time and cost, with verdicts.", menus)
    by_time = _ranking("Ranking by wall time", WALL, "wall_{}_seconds", "s", "No run with a wall time has succeeded.")
    by_cost = _ranking("Ranking by cost", COST, "cost_{}", "locale", NO_COST)
    bands = [
        Band("What explains the gap", _gaps()),
        Band("Cost", [_trade_off_chart(), _trade_off_table(), by_cost]),
    ]
    return layout.filled(frame, [*notices.strip(notices.SETUP | NOTICES), by_time], bands)
