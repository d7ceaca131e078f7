"""Tables: labels on the left, then one column for each query."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from grafana_foundation_sdk.builders.dashboard import Panel

from datapilot.model.labels import RUN_LABELS, UNKNOWN
from grafana.generator import panels
from grafana.generator.panels import About, properties
from grafana.generator.variables import with_site

HIDDEN = {"custom.hideFrom.viz": True}
STATUS_COLOURS = {
    "succeeded": "green",
    "completed": "green",
    "cached": "purple",
    "running": "blue",
    "pending": "yellow",
    "aborted": "orange",
    "failed": "red",
    "lost": "dark-red",
}


class Column(NamedTuple):
    """A query. Its series join the rows that have the same labels."""

    title: str | None
    """None where the query only supplies the rows and their labels."""
    expression: str
    unit: str = "locale"
    decimals: int | None = None


def table(
    about: About,
    labels: Sequence[str],
    columns: Sequence[Column],
    *,
    height: int = 8,
    width: int = 24,
    highest_first: str | None = None,
    order: Sequence[str] | None = None,
) -> Panel:
    """Rows go by the column `highest_first`, or else by `order`: labels and columns, by default all labels."""
    fields = [panels.value_field(index, len(columns)) for index in range(len(columns))]
    unseen = ["Time", *(field for field, column in zip(fields, columns, strict=True) if column.title is None)]
    steps = [panels.transformation("merge")]
    if "samples" in labels:
        steps.append(panels.convert("samples", "number"))
    if highest_first:
        key = fields[[column.title for column in columns].index(highest_first)]
        # Merging leaves gaps that would derail the sort. The conversion turns them into nulls.
        steps += [panels.convert(key, "number"), panels.sort_by(key, descending=True)]
    else:
        by_title = {column.title: field for column, field in zip(columns, fields, strict=True)}
        steps += [panels.convert(by_title[key], "number") for key in order or () if key in by_title]
        steps += [panels.sort_by(by_title.get(key, key)) for key in reversed(order or labels)]
    positions = {name: index for index, name in enumerate((*labels, *fields))}
    steps.append(panels.transformation("organize", indexByName=positions, excludeByName=dict.fromkeys(unseen, True)))

    built = (
        panels.panel("table", about, "none", height=height, width=width)
        .targets([*panels.instant(*(column.expression for column in columns))])
        .transformations(steps)
        .options({"showHeader": True, "cellHeight": "sm"})
    )
    for label in labels:
        built.override_by_name(label, properties(_label_settings(label)))
    for field, column in zip(fields, columns, strict=True):
        if column.title:
            decimals = {} if column.decimals is None else {"decimals": column.decimals}
            built.override_by_name(field, properties({"displayName": column.title, "unit": column.unit, **decimals}))
    return built


def _label_settings(label: str) -> dict[str, object]:
    title = "PID" if label == "pid" else label.replace("_", " ").capitalize()
    if label == "samples":
        return {"displayName": title, "noValue": UNKNOWN, "custom.width": 90}
    if label == "status":
        return {"displayName": title, **coloured_text(STATUS_COLOURS)}
    # As text, a run called 007 or 1e5 is not reformatted as a number, in its cell or in its link.
    return {"displayName": title, "unit": "string"}


def mapped(results: Mapping[str, Mapping[str, str]]) -> dict[str, object]:
    return {"mappings": [{"type": "value", "options": results}]}


def coloured_text(colours: Mapping[str, str]) -> dict[str, object]:
    """Any other text stays plain. Grafana's default would make it green."""
    mappings = mapped({text: {"color": colour} for text, colour in colours.items()})
    return {"custom.cellOptions": {"type": "color-text"}, "color": panels.fixed_colour("text"), **mappings}


def run_table(
    about: About,
    columns: Sequence[Column],
    *,
    labels: Sequence[str] = RUN_LABELS,
    height: int = 8,
    highest_first: str | None = None,
) -> Panel:
    """A table whose rows each belong to a run, and link to it."""
    sited = [column._replace(expression=with_site(column.expression)) for column in columns]
    built = table(about, (*labels, "instance", "site"), sited, height=height, highest_first=highest_first)
    built.override_by_name("run", properties({"links": [panels.run_link()]}))
    for label in ("instance", "site", *(label for label in RUN_LABELS if label not in labels)):
        built.override_by_name(label, properties(HIDDEN))
    return built
