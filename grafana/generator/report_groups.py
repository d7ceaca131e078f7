"""The dashboards that follow the report: one row for each section and pipeline."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders.dashboard import Dashboard, Panel
from grafana_foundation_sdk.models import dashboard as models

from datapilot.report.sections import SECTIONS, Section
from grafana.generator import checks, layout, notices, variables
from grafana.generator.comparison import Views
from grafana.generator.figures import figures_of
from grafana.generator.layout import Band
from grafana.generator.variables import CHOSEN, FILTERED


def group_frame(group: str, description: str, own_variables: Sequence[variables.Variable] = ()) -> Dashboard:
    fit = layout.link("Fit time to runs", f"/d/datapilot-{group}?from=${{first_run}}&to=${{last_run}}")
    built = layout.frame(group, description, [*variables.comparison(), *own_variables])
    # Keeps `hours_of_runs` true in a tab that stays open.
    built.refresh("1h")
    return built.link(fit.icon("bolt").include_vars(True).tooltip("Zoom to the start times of the chosen runs"))


def group_notices() -> list[Panel]:
    return notices.strip(notices.SETUP | notices.SELECTION)


def sections_of(group: str) -> list[Section]:
    return [section for section in SECTIONS if section.group == group]


def section_band(section: Section, lead: Sequence[Panel] = (), *, collapsed: bool = True) -> Band:
    panels = list(lead)
    for figure in figures_of(section):
        if figure.key == "disk_read_bytes":
            panels.append(checks.disk_near_zero(CHOSEN, of_rclone=section.source == "rclone"))
        panels += Views(section, figure).panels()
        if figure.key == "transferred_bytes":
            panels += [checks.amplification(FILTERED, CHOSEN), checks.caveats(FILTERED, CHOSEN)]
    step = " ($step)" if section.source == "kept_steps" else ""
    return Band(f"{section.title}{step}: $pipeline", panels, collapsed, per_pipeline=True)


def _filled(frame: Dashboard, group: str, opened: str) -> models.Dashboard:
    bands = [section_band(section, collapsed=section.key != opened) for section in sections_of(group)]
    return layout.filled(frame, group_notices(), bands)


def main() -> models.Dashboard:
    return _filled(group_frame("main", "Time, IO and files by compute and storage provider."), "main", "time")


def additional() -> models.Dashboard:
    frame = group_frame("additional", "One step's time, IO calls, memory and switches.", [variables.kept_step()])
    # Of these sections, only memory is filled by every source, Nextflow's default trace included.
    return _filled(frame, "additional", "memory")
