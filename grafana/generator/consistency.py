"""The dashboard that asks whether the figures can be trusted."""

from grafana_foundation_sdk.builders.dashboard import Panel
from grafana_foundation_sdk.models import dashboard as models

from datapilot.report.sections import Section
from grafana.generator import checks, layout, panels, variables
from grafana.generator.comparison import BY_PROVIDER, named_by_provider, per_sample_count
from grafana.generator.figures import figures_of, run_values
from grafana.generator.layout import Band
from grafana.generator.promql import among, count, rewritten
from grafana.generator.report_groups import group_frame, group_notices, section_band, sections_of
from grafana.generator.tables import STATUS_COLOURS
from grafana.generator.variables import CHOSEN, FILTERED, LATEST, in_range, matching


def _breakdown(section: Section) -> Panel:
    """The mean number of jobs per run, stacked by status or by attempts."""
    (figure,) = figures_of(section)
    label, name = ("status", "$1") if section.source == "job_status" else ("attempts", "$1 attempts")
    runs = among(run_values(FILTERED, section, figure), CHOSEN)
    jobs = among(FILTERED.select(f"datapilot_run_{figure.key}", matching(label)), runs)
    means = f"sum by ({BY_PROVIDER}, {label}) ({jobs}) / ignoring ({label}) group_left () {count(runs, BY_PROVIDER)}"
    series = rewritten(rewritten(named_by_provider(means), "series", label, "(.*)", name), "layer", label, "(.*)")
    about = panels.About(
        f"Jobs per run by {label}, $samples samples",
        f"{section.run_value} Each segment is the mean over runs, with zero for a run that has no such job.",
        f"No chosen run has such jobs at this sample count. {section.when_empty if label == 'attempts' else ''}",
    )
    bars = panels.stacked_bars(about, "short", series, "provider")
    for status, colour in STATUS_COLOURS.items() if label == "status" else ():
        bars.override_by_name(status, panels.properties({"color": panels.fixed_colour(colour)}))
    return per_sample_count(bars)


def dashboard() -> models.Dashboard:
    frame = group_frame(
        "consistency",
        "Job statuses and retries, and runs that deserve a second look.",
        [
            variables.any_of("status", "Status", LATEST.select("datapilot_run_jobs")),
            variables.any_of("attempts", "Attempts", LATEST.select("datapilot_run_retried_jobs")),
        ],
    )
    second_look = [
        checks.outliers(),
        checks.fewer_jobs(),
        checks.not_succeeded(),
        checks.caveats(FILTERED, in_range()),
        checks.disk_near_zero(in_range(), of_rclone=False),
        checks.disk_near_zero(in_range(), of_rclone=True),
    ]
    bands = [section_band(section, [_breakdown(section)]) for section in sections_of("consistency")]
    return layout.filled(frame, group_notices(), [*bands, Band("Runs worth a second look", second_look)])
