"""What a reader must know before trusting the figures, found from the data."""

from grafana_foundation_sdk.builders.dashboard import Panel

from datapilot.model.labels import RUN_LABELS
from grafana.generator import panels
from grafana.generator.panels import About, properties
from grafana.generator.promql import COMPARED, EXPORTER, RUN, among, labelled
from grafana.generator.tables import Column, table
from grafana.generator.variables import CHOSEN, FILTERED, HAS_BACKTICK, LATEST, OUT_OF_RANGE, SCRAPE_CLOCK, in_range

_SCRAPED = LATEST.select(SCRAPE_CLOCK)
_UNLISTED = " or ".join(LATEST.select("datapilot_run_info", f"{label}=~{HAS_BACKTICK}") for label in RUN_LABELS)
_RUNS = "datapilot_exporter_runs"

SETUP = {
    "No exporter has been scraped. Start `datapilot serve` and check Prometheus' targets.": f"absent({_SCRAPED})",
    "No runs yet. Add some with `datapilot import` or `datapilot run`.": f"sum({LATEST.select(_RUNS)}) == 0",
    "Old runs are missing from every figure here. Raise the exporter's --max-series.": (
        f"""sum({LATEST.select(_RUNS, 'exposure="omitted"')}) > 0"""
    ),
    "Exporters seen in the last week no longer answer. Their runs are missing from every figure.": (
        f"count(last_over_time({SCRAPE_CLOCK}[7d]{LATEST.pin}) unless on ({EXPORTER}) {_SCRAPED})"
    ),
    "Set honor_labels: true in the scrape config. The figures are right, but job names are in exported_job.": (
        f"""count({LATEST.select("datapilot_exporter_build_info", 'exported_job!=""')})"""
    ),
    "Runs with a backtick in a label are in no menu, and may be in no chart. Use `datapilot runs label`.": (
        f"count({_UNLISTED})"
    ),
}
SELECTION = {
    "Runs left out as failed, unfinished or counted in another run. Set Runs to All runs to include them.": (
        f"count({in_range()} unless {CHOSEN})"
    ),
    "Failed, unfinished or twice-counted runs are in these means. Set Runs to Compared to leave them out.": (
        f"count({CHOSEN} unless {FILTERED.runs(COMPARED)})"
    ),
    "Runs left out because they started outside the time range.": f"count({OUT_OF_RANGE})",
    "Runs in these means have a caveat. Consistency checking lists them.": (
        f"count({among(FILTERED.fact('caveat_info'), CHOSEN)})"
    ),
    "Runs with no start time count in the means whatever the time range, and have no point.": (
        f"count({CHOSEN} unless on ({RUN}) {FILTERED.fact('start_timestamp_seconds')})"
    ),
}


def strip(notices: dict[str, str]) -> list[Panel]:
    """The first row of every dashboard."""
    found = " or ".join(labelled(expression, notice=text) for text, expression in notices.items())
    about = About(
        "Before you compare",
        "Faults in the set-up, and runs that the figures leave out, each with the number of runs or exporters.",
        "Nothing to fix, and no run is left out.",
    )
    listing = (
        table(about, ("notice",), [Column("Count", found)], height=4, width=20)
        .options({"showHeader": False, "cellHeight": "sm"})
        .override_by_name("Value", properties({"custom.width": 80}))
    )
    as_of = About("Figures as of", "The latest scrape of an exporter. Every figure is read at that moment.", "Never")
    return [listing, panels.stat(as_of, "dateTimeFromNow", f"max(timestamp({_SCRAPED})) * 1000")]
