"""The three dashboards that follow the report, with one row for each section."""

from collections.abc import Sequence

from grafana_foundation_sdk.builders.dashboard import Panel
from grafana_foundation_sdk.models import dashboard as models

from datapilot.analysis.consistency import DISK_CHECKS, PEER_CHECKS
from datapilot.report.sections import SECTIONS
from grafana.generator import charts, checks, layout, notices, panels, selection, variables
from grafana.generator.comparison import Comparison
from grafana.generator.figures import WALL_TIME, figures_of, metric_of
from grafana.generator.layout import Band
from grafana.generator.notices import count_of
from grafana.generator.panels import About, Number, properties
from grafana.generator.promql import among, call, count, either, grouped, joined, without
from grafana.generator.scrape import LATEST
from grafana.generator.selection import FILTERED, OUT_OF_RANGE, SWITCH, chosen, in_range, within
from grafana.generator.tables import STATUS_COLOURS, replaced
from grafana.generator.variables import Variable, matching

ALL_HISTORY = "now-20y"
_SEPARATOR = "\N{NO-BREAK SPACE}/\N{NO-BREAK SPACE}"
"""No label can hold a no-break space, so two providers never get one name."""


def _strip() -> list[Panel]:
    counted = in_range(FILTERED.of_run("info", SWITCH))
    doubted = either(LATEST.of_run("caveat_info"), checks.found_by(PEER_CHECKS, LATEST))
    figures = {
        "In the means": (counted, "text"),
        "Incl. failed": (in_range(FILTERED.of_run("info", SWITCH, 'compared="false"')), "red"),
        "With caveat": (among(counted, doubted), "orange"),
        "Undated": (without(counted, LATEST.of_run("start_timestamp_seconds")), "orange"),
        "Left out": (in_range(FILTERED.of_run("info", SWITCH.replace("=~", "!~"))), "orange"),
        "Out of range": (among(FILTERED.of_run("info"), OUT_OF_RANGE), "orange"),
    }
    about = About(
        "Runs",
        "Left out are runs that failed, are unfinished or count in another run. Set Runs to All runs to include them;"
        " they are then counted under Incl. failed. Consistency checking lists the caveats. An undated run counts"
        " whatever the time range, and has no point. The time range selects the others by their start.",
    )
    numbers = [Number(name, count_of(runs), colour=colour) for name, (runs, colour) in figures.items()]
    return notices.strip(
        about, numbers, notices.too_many_facets(FILTERED.total("datapilot_run_info", by="pipeline, samples"))
    )


def _breakdown(comparison: Comparison) -> Panel:
    """The mean number of jobs per run, stacked by status or by attempts."""
    section, facet = comparison.section, comparison.facet
    label = "status" if section.source == "job_status" else "attempts"
    runs = comparison.values(within(facet))
    jobs = among(LATEST.select(metric_of(section, figures_of(section)[0]), matching(label)), grouped(runs))
    totals = call(f"sum by (compute, $by, {label})", jobs)
    means = f"{totals} / ignoring ({label}) group_left () {count(runs, 'compute, $by')}"
    about = About(
        f"Jobs by {label}: {facet.title}",
        f"{section.run_value} Each segment is the mean over runs, with zero for a run that has no such job.",
    )
    matrix = {"rowField": "provider", "columnField": label, "valueField": "Value", "emptyValue": "null"}
    bars = (
        panels.stacked_bars(about, "short", height=9)
        .targets([*panels.instant(joined(means, "provider", _SEPARATOR, "compute", "$by"))])
        .transformations(
            [*map(panels.sort_by, (label, "provider")), panels.transformation("groupingToMatrix", **matrix)]
        )
    )
    for status, colour in STATUS_COLOURS.items() if label == "status" else ():
        bars.override_by_name(status, properties({"color": panels.fixed_colour(colour)}))
    bars.override_by_field_type("string", properties(replaced(f"^(.*){_SEPARATOR}$", "$1")))
    # The providers' names need room on the axis.
    return charts.repeated(bars, facet).max_per_row(2)


def _band(comparison: Comparison, opened: str) -> Band:
    section, shown = comparison.section, comparison.panels()
    if not section.figures:
        shown.insert(0, _breakdown(comparison))
    if section.key in ("io", "rclone_io"):
        check = "disk_near_zero" if section.key == "io" else "rclone_disk_near_zero"
        shown.append(checks.findings("Disk counters near zero", [check], FILTERED, chosen))
    if section.key == "rclone_io":
        shown += [checks.amplification(FILTERED, chosen, 6), checks.caveats(FILTERED, chosen)]
    step = " ($step)" if section.source == "kept_steps" else ""
    return Band(section.title + step, shown, collapsed=section.key != opened)


def _dashboard(
    group: str, description: str, opened: str, menus: Sequence[Variable] = (), first: Sequence[Band] = ()
) -> models.Dashboard:
    comparisons = [Comparison(section) for section in (WALL_TIME, *SECTIONS) if section.group == group]
    own = [variable for comparison in comparisons for variable in comparison.variables()]
    frame = layout.frame(group, description, [*selection.menus(), *menus, *own]).time(ALL_HISTORY, "now")
    return layout.filled(frame, _strip(), [*first, *(_band(comparison, opened) for comparison in comparisons)])


def main() -> models.Dashboard:
    return _dashboard("main", "Time, IO and files by compute and storage provider.", WALL_TIME.key)


def additional() -> models.Dashboard:
    # Of these sections, only memory is filled by every source, Nextflow's default trace included.
    return _dashboard(
        "additional", "One step's time, IO calls, memory and switches.", "memory", [selection.step_menu()]
    )


def consistency() -> models.Dashboard:
    menus = [
        variables.any_of("status", "Status", LATEST.of_run("jobs")),
        variables.any_of("attempts", "Attempts", LATEST.of_run("retried_jobs")),
    ]
    second_look = [
        checks.findings("Runs that stand out", PEER_CHECKS, FILTERED, in_range),
        checks.not_succeeded(),
        checks.caveats(FILTERED, in_range),
        checks.findings("Disk counters near zero", DISK_CHECKS, FILTERED, in_range),
    ]
    description = "Runs that deserve a second look, job statuses and retries."
    return _dashboard("consistency", description, "job_status", menus, [Band("Runs worth a second look", second_look)])
