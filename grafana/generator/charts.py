"""The two charts of every comparison: means as bars, and one point per run."""

from collections.abc import Mapping

from grafana_foundation_sdk.builders.dashboard import Panel

from datapilot.metrics.colours import PROVIDER_FAMILY
from grafana.generator import panels
from grafana.generator.panels import About, Transformation, properties, transformation
from grafana.generator.promql import call, lines
from grafana.generator.scrape import LATEST
from grafana.generator.variables import Facet

PALETTE = (
    *("#3d7de0", "#f2892b", "#35a555", "#d34fb8", "#ddbe1f", "#2cc3d6"),
    *("#de4343", "#8a62e0", "#9bc53d", "#a5683f", "#f59bb4", "#12857f"),
)
"""One for each value of the exporter's label `colour`. Neighbours differ most, and all show on both themes."""
ROLE_COLOURS = {"input": "blue", "intermediate": "orange", "output": "green"}
ERROR = "Standard error"
_UNSPACED = "/"
"""An XY chart drops the words that all its series share, which could leave one without a name."""
_SERIES_LABELS = ["colour", "compute", "storage", "role"]


def coloured(values: str, provider: str = "compute, $by") -> str:
    """Add the label `colour`. A compute takes that of its first storage."""
    first = call(f"bottomk by ({provider})", f"1, {LATEST.select(PROVIDER_FAMILY.name)}")
    return lines(values, f"+ on ({provider}) group_left (colour) 0 * {first}")


def repeated(built: Panel, facet: Facet) -> Panel:
    return built.repeat(facet.name).repeat_direction("h").max_per_row(3)


def _divided(scale: str) -> Transformation:
    """Adds a field such as `Value #A / 3600` for each query, whose name then decides its unit."""
    binary = {"left": {"matcher": {"id": "byType", "options": "number"}}, "operator": "/", "right": {"fixed": scale}}
    return transformation("calculateField", mode="binary", binary=binary, timeSeries=False)


def _styled(built: Panel, reference: Mapping[str, object], separator: str) -> Panel:
    """After partitioning, a field is called `Value #A / 1 {colour="3", compute="hpc", storage="nfs"}`.

    Each override sees the name that those before it left, so the names for the reader come last.
    """

    def where(pattern: str, settings: dict[str, object]) -> None:
        built.override_by_regexp(f"^Value #A / .*{pattern}.*", properties(settings))

    built.override_by_regexp("^(Value #.|Mean) / 3600.*", properties({"unit": "suffix: h"}))
    # With no rows there was nothing to partition, and an XY chart would draw bare axes.
    built.override_by_regexp("^Value #A / [0-9]+$", properties(panels.hidden_from("legend", "viz")))
    for place, colour in enumerate(PALETTE):
        where(f'{{colour="{place}"', {"color": panels.fixed_colour(colour)})
    size = {"color": panels.fixed_colour("text"), "displayName": "${__field.labels.role} size"}
    where('{colour=""', {**size, **reference})
    for role, colour in ROLE_COLOURS.items():
        where(f" {role}$", {"color": panels.fixed_colour(colour), "displayName": role})
    where('storage="', {"displayName": f"${{__field.labels.compute}}{separator}${{__field.labels.storage}}"})
    where('compute="', {"displayName": "${__field.labels.compute}"})
    return built


def bars(
    about: About, unit: str, means: str, errors: str, *, scale: str = "1", height: int = 9, width: int = 24
) -> Panel:
    """The lowest mean first, each with its figure on the axis, and a cap of one standard error."""
    mean, error = f"Value #A / {scale}", f"Value #B / {scale}"
    steps = [
        _divided(scale),
        transformation("merge"),
        panels.keep(*_SERIES_LABELS, mean, error),
        panels.sort_by(mean),
        transformation("calculateField", mode="index", alias="Row"),
        # A legend lists fields, and only they can be clicked, so each bar needs its own.
        transformation("partitionByValues", fields=_SERIES_LABELS),
        transformation("joinByField", byField="Row", mode="outer"),
        transformation("filterFieldsByName", include={"pattern": "^Value .*"}),
        transformation("calculateField", mode="reduceRow", reduce={"reducer": "firstNotNull"}, alias="Mean"),
        transformation("organize", renameByName={"Mean": f"Mean / {scale}"}),
    ]
    legend = panels.LEGEND | {"placement": "right"}
    built = panels.stacked_bars(about, unit, height=height, width=width, xField="Mean", legend=legend)
    # The means are written beside the bars, and a narrow panel has no room for more numbers.
    built.override_by_regexp("^Value .*", properties({"custom.axisPlacement": "hidden"}))
    _styled(built, {}, " / ").targets([*panels.instant(means, errors)]).transformations(steps)
    cap = {"displayName": ERROR, "color": panels.fixed_colour(panels.GREY), **panels.hidden_from("legend")}
    return built.override_by_regexp("^Value #B / .*", properties(cap))


def points(about: About, unit: str, values: str, starts: str, *, scale: str, height: int) -> Panel:
    """`starts` are in milliseconds."""
    value = f"Value #A / {scale}"
    steps = [
        _divided(scale),
        transformation("merge"),
        panels.keep(*_SERIES_LABELS, "run", "instance", "site", "Value #B", value),
        panels.rows_with(value, "Value #B"),
        panels.convert("Value #B", "time"),
        *map(panels.sort_by, ("Value #B", "storage", "compute")),
        # A frame for each series, because this panel draws an empty cell as a point at zero.
        transformation("partitionByValues", fields=_SERIES_LABELS),
    ]
    built = panels.xy_chart(about, unit, "points", height=height, links=[panels.run_link()])
    line = {
        "custom.show": "points+lines",
        "custom.pointSize.fixed": 3,
        "custom.lineStyle": {"fill": "dash", "dash": [8, 8]},
    }
    return (
        _styled(built, line, _UNSPACED)
        .targets([*panels.instant(values, starts)])
        .transformations(steps)
        .override_by_name("Value #B", properties({"displayName": "Started", "unit": "dateTimeAsIso"}))
        .override_by_name("run", properties({"displayName": "Run", "unit": "string"}))
        .override_by_regexp("^(instance|site) .*", properties(panels.hidden_from("tooltip")))
    )


def cost_against_time(about: About, costs: str, times: str) -> Panel:
    cost = "Value #A / 1"
    steps = [
        _divided("1"),
        transformation("merge"),
        panels.keep(*_SERIES_LABELS, "Value #B", cost),
        panels.rows_with(cost, "Value #B"),
        transformation("partitionByValues", fields=_SERIES_LABELS),
    ]
    built = panels.xy_chart(about, "none", "points", height=9, x={"id": "byName", "options": "Value #B"})
    built.override_by_regexp("^Value #A .*", properties({"custom.axisLabel": "Cost"}))
    return (
        _styled(built, {}, _UNSPACED)
        .targets([*panels.instant(costs, times)])
        .transformations(steps)
        .override_by_name("Value #B", properties({"displayName": "Wall time", "unit": "s"}))
    )
