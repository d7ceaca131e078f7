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


class About(NamedTuple):
    """What a panel tells its reader."""

    title: str
    description: str
    when_empty: str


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
    config = models.FieldConfig.from_json({"unit": unit, "noValue": about.when_empty, **defaults})
    # Grafana would otherwise repeat the empty panel's explanation in every empty cell.
    return built.defaults(config).override_by_regexp(".*", properties({"noValue": "\N{EN DASH}"}))


def properties(settings: Mapping[str, object]) -> list[models.DynamicConfigValue]:
    return [models.DynamicConfigValue(name, value) for name, value in settings.items()]


def instant(*expressions: str) -> list[prometheus.Dataquery]:
    """Table queries A, B and so on."""
    return [_query(index, text).instant().format(PromQueryFormat.TABLE) for index, text in enumerate(expressions)]


def _query(index: int, expression: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().datasource(DATASOURCE).ref_id(ascii_uppercase[index]).expr(expression)


def value_field(index: int, queries: int) -> str:
    """The name that Grafana gives the values of a table query."""
    return f"Value #{ascii_uppercase[index]}" if queries > 1 else "Value"


def transformation(name: str, only: str | None = None, **options: object) -> models.DataTransformerConfig:
    frames = models.MatcherConfig(id_val="byRefId", options=only) if only else None
    return models.DataTransformerConfig(id_val=name, options=options, filter_val=frames)


def sort_by(field: str, *, descending: bool = False) -> models.DataTransformerConfig:
    return transformation("sortBy", sort=[{"field": field, "desc": descending}])


def convert(field: str, to: str) -> models.DataTransformerConfig:
    return transformation("convertFieldType", conversions=[{"targetField": field, "destinationType": to}])


def matrix(rows: str, columns: str, values: str, only: str | None = None) -> models.DataTransformerConfig:
    """One field per value of `columns`: a legend lists fields, and only they can be clicked."""
    return transformation(
        "groupingToMatrix", only, rowField=rows, columnField=columns, valueField=values, emptyValue="null"
    )


def run_link() -> dict[str, str]:
    """To the run of a table's row, or of a point."""
    values = "&".join(f"var-{label}=${{__data.fields.{label}:percentencode}}" for label in ("run", "instance", "site"))
    return {"title": "Open ${__data.fields.run}", "url": f"/d/datapilot-run?{values}&${{datasource:queryparam}}"}


def fixed_colour(colour: str) -> dict[str, str]:
    return {"mode": "fixed", "fixedColor": colour}


COLOUR_BY_NAME = {"mode": "palette-classic-by-name"}


def stacked_bars(about: About, unit: str, expression: str, rows: str) -> Panel:
    """One bar per value of the label `rows`, stacked from the values of `series` in the order of `layer`."""
    custom = {"fillOpacity": 85, "lineWidth": 0, "axisSoftMin": 0}
    return (
        panel("barchart", about, unit, height=8, color=COLOUR_BY_NAME, custom=custom)
        .targets([*instant(expression)])
        .transformations([sort_by(rows), sort_by("layer"), matrix(rows, "series", "Value")])
        .options(
            {
                "orientation": "horizontal",
                "stacking": "normal",
                "showValue": "auto",
                "barWidth": 0.7,
                "xTickLabelMaxLength": 32,
                "legend": LEGEND,
                "tooltip": TOOLTIP,
            }
        )
    )


def stat(about: About, unit: str, expression: str, *, width: int = 4) -> Panel:
    options = {"reduceOptions": {"calcs": ["lastNotNull"]}, "graphMode": "none", "colorMode": "none"}
    # A stat has one value, so its explanation for having none must not be overridden.
    return (
        panel("stat", about, unit, height=4, width=width)
        .overrides([])
        .targets([*instant(expression)])
        .options(options | {"text": {"valueSize": 24}})
    )


def lines(about: About, unit: str, series: Sequence[tuple[str, str]], *, width: int) -> Panel:
    """Range queries, each with its name."""
    custom = {"lineWidth": 2, "fillOpacity": 10, "axisSoftMin": 0, "showPoints": "auto"}
    return (
        panel("timeseries", about, unit, height=8, width=width, color=COLOUR_BY_NAME, custom=custom)
        .targets([_query(index, text).range().legend_format(name) for index, (name, text) in enumerate(series)])
        .options({"legend": LEGEND, "tooltip": {"mode": "multi", "sort": "desc"}})
    )
