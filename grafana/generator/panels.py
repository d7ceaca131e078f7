"""Grafana's core panels, with the settings that every dashboard shares."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import NamedTuple

from grafana_foundation_sdk.builders import prometheus
from grafana_foundation_sdk.builders.dashboard import Panel
from grafana_foundation_sdk.models import dashboard as models
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from grafana.generator.variables import DATASOURCE

GRAFANA_VERSION = "13.2.3"
UNITS = {"seconds": "s", "bytes": "bytes", "count": "short"}
LEGEND = {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []}
TOOLTIP = {"mode": "single", "sort": "none"}
GREY = "#8e8e8e"
Transformation = models.DataTransformerConfig


class About(NamedTuple):
    """What a panel tells its reader."""

    title: str
    description: str
    needs: str = ""
    """What would fill it. Grafana also shows this when a query fails, so it must never be good news."""


def panel(kind: str, about: About, unit: str, *, height: int, width: int = 24, **defaults: object) -> Panel:
    built = (
        Panel()
        .type(kind)
        .plugin_version(GRAFANA_VERSION)
        .title(about.title)
        .description(about.description)
        .datasource(DATASOURCE)
        .height(height)
        .span(width)
    )
    when_empty = f"No data. {about.needs}" if about.needs else "No data"
    config = models.FieldConfig.from_json({"unit": unit, "noValue": when_empty, **defaults})
    # Grafana would otherwise repeat the empty panel's explanation in every empty cell.
    return built.defaults(config).override_by_regexp(".*", properties({"noValue": "\N{EN DASH}"}))


def properties(settings: Mapping[str, object]) -> list[models.DynamicConfigValue]:
    return [models.DynamicConfigValue(name, value) for name, value in settings.items()]


def instant(*expressions: str) -> list[prometheus.Dataquery]:
    """Table queries A, B and so on."""
    return [_query(index, text).format(PromQueryFormat.TABLE) for index, text in enumerate(expressions)]


def named(expressions: Mapping[str, str]) -> list[prometheus.Dataquery]:
    """Queries of one series each, by their names."""
    return [_query(index, text).legend_format(name) for index, (name, text) in enumerate(expressions.items())]


def _query(index: int, expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).ref_id(ascii_uppercase[index]).expr(expression).instant()


def value_field(index: int, queries: int) -> str:
    """The name that Grafana gives the values of a table query."""
    return f"Value #{ascii_uppercase[index]}" if queries > 1 else "Value"


def transformation(name: str, only: str | None = None, **options: object) -> Transformation:
    frames = models.MatcherConfig(id_val="byRefId", options=only) if only else None
    return Transformation(id_val=name, options=options, filter_val=frames)


def drop(*fields: str) -> Transformation:
    return transformation("organize", excludeByName=dict.fromkeys(fields, True))


def keep(*fields: str) -> Transformation:
    return transformation("filterFieldsByName", include={"names": list(fields)})


def sort_by(field: str, *, descending: bool = False) -> Transformation:
    return transformation("sortBy", sort=[{"field": field, "desc": descending}])


def convert(field: str, to: str) -> Transformation:
    return transformation("convertFieldType", conversions=[{"targetField": field, "destinationType": to}])


def rows_with(*fields: str) -> Transformation:
    tests = [{"fieldName": field, "config": {"id": "isNull", "options": {}}} for field in fields]
    return transformation("filterByValue", type="exclude", match="any", filters=tests)


def run_link() -> dict[str, str]:
    """To the run of a table's row, or of a point. That dashboard finds the run's time by itself."""
    values = "&".join(f"var-{label}=${{__data.fields.{label}:percentencode}}" for label in ("run", "instance", "site"))
    return {"title": "Open ${__data.fields.run}", "url": f"/d/datapilot-run?{values}&${{datasource:queryparam}}"}


def fixed_colour(colour: str) -> dict[str, str]:
    return {"mode": "fixed", "fixedColor": colour}


def hidden_from(*places: str) -> dict[str, object]:
    return {"custom.hideFrom": {place: place in places for place in ("legend", "tooltip", "viz")}}


def with_long_times_in_hours(built: Panel) -> Panel:
    """As hh:mm:ss from a day on, where Grafana would turn to days and weeks. Other units must be set after this."""
    # That format would write a negative time as "ago".
    for reducer, test, value, unit in (("max", "gte", 86400, "dthms"), ("min", "lt", 0, "s")):
        fields = models.MatcherConfig(id_val="byValue", options={"reducer": reducer, "op": test, "value": value})
        built.with_override(fields, properties({"unit": unit}))
    return built


def stacked_bars(about: About, unit: str, *, height: int, width: int = 24, **options: object) -> Panel:
    custom = {"fillOpacity": 90, "lineWidth": 0, "axisSoftMin": 0}
    # Where the labels of a stack collide, Grafana keeps the last segment's, which a reader takes for the whole.
    shape = {"orientation": "horizontal", "stacking": "normal", "showValue": "never", "barWidth": 0.75}
    built = panel("barchart", about, unit, height=height, width=width, custom=custom)
    return built.options({**shape, "legend": LEGEND, "tooltip": TOOLTIP, **options})


def xy_chart(
    about: About, unit: str, show: str, *, height: int, width: int = 24, x: object = None, **defaults: object
) -> Panel:
    """Over time, unless `x` matches another field.

    Unlike a time series, it fits its axis to its data, and zooms without reloading the dashboard.
    """
    custom = {"show": show, "pointSize": {"fixed": 9}, "fillOpacity": 80, "lineWidth": 2, "axisSoftMin": 0}
    series = [{"x": {"matcher": x or {"id": "byType", "options": "time"}}}]
    built = panel("xychart", about, unit, height=height, width=width, custom=custom, **defaults)
    return built.options({"mapping": "auto", "series": series, "legend": LEGEND, "tooltip": TOOLTIP})


class Number(NamedTuple):
    """One figure of a stat panel."""

    name: str
    expression: str
    unit: str | None = "locale"
    """None is seconds."""
    colour: str = "text"
    """Once it is above zero."""


def numbers(about: About, figures: Sequence[Number], *, width: int, height: int = 3, listed: bool = False) -> Panel:
    """Side by side, or `listed` one below the other."""
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"]},
        "graphMode": "none",
        "colorMode": "value",
        "textMode": "value_and_name" if len(figures) > 1 else "value",
        "orientation": "vertical",
        "justifyMode": "center",
        "wideLayout": False,
        "text": {"titleSize": 12, "valueSize": 24 if len(figures) > 1 else 14},
    }
    if listed:
        options |= {"orientation": "horizontal", "wideLayout": True, "justifyMode": "auto"}
        options["text"] = {"titleSize": 14, "valueSize": 16}
    # Its explanation for having no value must not be overridden.
    built = panel("stat", about, "s", height=height, width=width, color=fixed_colour("text")).overrides([])
    with_long_times_in_hours(built).options(options)
    for figure in figures:
        steps = [{"value": 0, "color": "text"}, {"value": 1, "color": figure.colour}]
        colours = {"color": {"mode": "thresholds"}, "thresholds": {"mode": "absolute", "steps": steps}}
        built.override_by_name(figure.name, properties(colours | ({"unit": figure.unit} if figure.unit else {})))
    return built.targets([*named({figure.name: figure.expression for figure in figures})])
