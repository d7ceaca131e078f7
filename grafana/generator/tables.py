"""Tables: labels on the left, then one column for each query. They fit a window 1,280 pixels wide."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from grafana_foundation_sdk.builders.dashboard import Panel
from grafana_foundation_sdk.models.dashboard import MatcherConfig

from datapilot.model.labels import UNKNOWN
from grafana.generator import panels
from grafana.generator.panels import About, properties
from grafana.generator.promql import call, grouped, labelled, lines
from grafana.generator.scrape import LATEST

HIDDEN = {"custom.hideFrom.viz": True}
TWO_LINES = {"cellHeight": "lg"}
"""For a sentence that a mapping supplies. Grafana sizes a row by the value before it is mapped."""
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
_WIDTHS = {"samples": 80, "status": 90, "compared": 90, "attempt": 75, "exit_code": 80, "handling": 85, "verdict": 120}
_WIDTHS |= {"node": 140, "check": 240, "pid": 80, "shared": 70, "currency": 80}
"""Of labels whose values are short. The others share what room is left, and wrap."""


def replaced(pattern: str, text: str) -> dict[str, object]:
    return {"mappings": [{"type": "regex", "options": {"pattern": pattern, "result": {"text": text}}}]}


SHORT_NAME = replaced("^(?:[^ :]+:)+(.+)$", "$1")
"""Nextflow puts the workflows that hold a step before its name."""


class Column(NamedTuple):
    """A query. Its series join the rows that have the same labels."""

    title: str | None
    """None where the query only supplies rows, labels or an order."""
    expression: str
    unit: str = "locale"
    width: int = 90
    decimals: int | None = None
    optional: bool = False
    """Hidden where it has no value at all."""


def moment(title: str, seconds: str) -> Column:
    return Column(title, f"1000 * {seconds}", "time:YYYY-MM-DD HH:mm", 135)


def or_else(found: str, label: str, good_news: str) -> str:
    """A row that says so where nothing is found. It needs runs to have been read, unlike an empty panel's text."""
    return lines(grouped(found), f"or on () {labelled(call('group', LATEST.of_run('info')), label, good_news)}")


def table(
    about: About,
    labels: Sequence[str],
    columns: Sequence[Column],
    *,
    height: int = 8,
    width: int = 24,
    order: Sequence[str | int] | None = None,
    unseen: Sequence[str] = (),
) -> Panel:
    """Rows go by `order`, by default the labels. A number there is a column, from 1; a negative one descends."""
    fields = [panels.value_field(index, len(columns)) for index in range(len(columns))]
    shown = {field: column for field, column in zip(fields, columns, strict=True) if column.title}
    # Rows with different metric names would not merge.
    steps = [panels.drop("__name__"), panels.transformation("merge")]
    for key in reversed(labels if order is None else order):
        field = key if isinstance(key, str) else fields[abs(key) - 1]
        if field == "samples" or field in fields:
            # Merging leaves gaps that would derail the sort. The conversion turns them into nulls.
            steps.append(panels.convert(field, "number"))
        steps.append(panels.sort_by(field, descending=isinstance(key, int) and key < 0))
    kept = (*labels, *shown, *unseen)
    steps += [panels.keep(*kept), panels.transformation("organize", indexByName={n: i for i, n in enumerate(kept)})]

    custom = {"minWidth": 80, "wrapHeaderText": True}
    built = (
        panels.with_long_times_in_hours(panels.panel("table", about, "s", height=height, width=width, custom=custom))
        .targets([*panels.instant(*(column.expression for column in columns))])
        .transformations(steps)
        .options({"showHeader": True, "cellHeight": "sm"})
    )
    # No matcher combines a name with emptiness, so every empty column is hidden and the usual ones are shown again.
    always: dict[str, object] = {}
    if any(column.optional for column in columns):
        is_empty = MatcherConfig(id_val="byValue", options={"reducer": "allIsNull"})
        built.with_override(is_empty, properties(HIDDEN))
        always = dict.fromkeys(HIDDEN, False)
    for label in labels:
        built.override_by_name(label, properties(_label_settings(label) | always))
    for label in unseen:
        built.override_by_name(label, properties({"unit": "string", **HIDDEN}))
    for field, column in shown.items():
        settings: dict[str, object] = {"displayName": column.title, "custom.width": column.width}
        settings |= {} if column.unit == "s" else {"unit": column.unit}
        settings |= {} if column.decimals is None else {"decimals": column.decimals}
        built.override_by_name(field, properties(settings if column.optional else settings | always))
    return built


def _label_settings(label: str) -> dict[str, object]:
    # As text, a run called 007 or 1e5 is not reformatted as a number, in its cell or in its link.
    settings: dict[str, object] = {"displayName": label.replace("_", " ").capitalize(), "unit": "string"}
    settings |= {"custom.width": _WIDTHS[label]} if label in _WIDTHS else {}
    settings |= {"custom.wrapText": True} if label not in _WIDTHS or label == "verdict" else {}
    particular: dict[str, dict[str, object]] = {
        "pid": {"displayName": "PID"},
        "samples": {"noValue": UNKNOWN},
        "status": coloured_text(STATUS_COLOURS),
        "job": SHORT_NAME,
        "step": SHORT_NAME,
    }
    return settings | particular.get(label, {})


def mapped(results: Mapping[str, Mapping[str, str]]) -> dict[str, object]:
    return {"mappings": [{"type": "value", "options": results}]}


def coloured_text(colours: Mapping[str, str], otherwise: str = "text") -> dict[str, object]:
    mappings = mapped({text: {"color": colour} for text, colour in colours.items()})
    return {"custom.cellOptions": {"type": "color-text"}, "color": panels.fixed_colour(otherwise), **mappings}


def run_table(
    about: About,
    labels: Sequence[str],
    columns: Sequence[Column],
    *,
    height: int = 8,
    width: int = 24,
    order: Sequence[str | int] | None = None,
) -> Panel:
    """A table whose rows each belong to a run, and link to it."""
    built = table(
        about, ("run", *labels), columns, height=height, width=width, order=order, unseen=("instance", "site")
    )
    # Beside a sentence, a name needs less than half of the room.
    narrow = {"custom.width": 240} if {"detail", "reason", "answer"}.intersection(labels) else {}
    return built.override_by_name("run", properties({"links": [panels.run_link()], **narrow}))
