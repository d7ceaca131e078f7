"""A dashboard's frame: its identity, links, variables and rows."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink, Panel, Row, TimePicker
from grafana_foundation_sdk.models import dashboard as models

from datapilot.report.sections import GROUPS
from grafana.generator import scrape, variables

TITLES = {"home": "Home", "where": "Where to run", **GROUPS, "run": "Run"}


class Band(NamedTuple):
    """A titled row of panels."""

    title: str
    panels: Sequence[Panel]
    collapsed: bool = False


def frame(name: str, description: str, own_variables: Sequence[variables.Variable]) -> Dashboard:
    built = (
        Dashboard(f"Datapilot: {TITLES[name]}")
        .uid(f"datapilot-{name}")
        .description(description)
        .tags(["datapilot"])
        .readonly()
        # Panels load as they scroll into view.
        .preload(False)
        .time("now-6h", "now")
        .variables([*scrape.finding_it(), *own_variables])
    )
    if name not in GROUPS:
        # These show the present, or one run's own time.
        built.timepicker(TimePicker().hidden(True))
    for other, title in TITLES.items():
        if other != name:
            # Only the comparisons share their filters and the meaning of their time range.
            alike = name in GROUPS and other in GROUPS
            url = f"/d/datapilot-{other}" + ("" if alike else "?${datasource:queryparam}")
            built.link(link(title, url).icon("dashboard").include_vars(alike).keep_time(alike))
    return built


def link(title: str, url: str) -> DashboardLink:
    built = DashboardLink(title).type(models.DashboardLinkType.LINK).url(url)
    # The SDK's default would tuck every link away in a menu.
    built.build().placement = None  # type: ignore[assignment]
    return built


def filled(dashboard: Dashboard, top: Sequence[Panel], bands: Sequence[Band]) -> models.Dashboard:
    ids = count(1)
    for panel in top:
        dashboard.with_panel(panel.id(next(ids)))
    for band in bands:
        row = Row(band.title).id(next(ids))
        # A collapsed row holds its panels, while those of an open row follow it.
        for panel in band.panels if band.collapsed else ():
            row.with_panel(panel.id(next(ids)))
        dashboard.with_row(row)
        for panel in () if band.collapsed else band.panels:
            dashboard.with_panel(panel.id(next(ids)))
    built = dashboard.build()
    for variable in built.templating.list_val or ():
        # The SDK gives every variable these settings of interval variables, which Grafana's schema lacks.
        variable.auto = variable.auto_min = variable.auto_count = None
    return built
