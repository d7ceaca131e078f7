"""The first row of every dashboard: a few figures, faults in the set-up, and when it was all read."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders.dashboard import Panel

from datapilot.model.labels import RUN_LABELS
from grafana.generator import panels
from grafana.generator.panels import About, Number, properties
from grafana.generator.promql import EXPORTER, call, either, labelled, lines
from grafana.generator.scrape import CLOCK, LATEST, SCRAPED
from grafana.generator.tables import TWO_LINES, Column, table
from grafana.generator.variables import MOST_FACETS

_UNLISTED = "\nor ".join(LATEST.of_run("info", f'{label}=~".*`.*"') for label in RUN_LABELS if label != "samples")
_RUNS = "datapilot_exporter_runs"
_ALL_WELL = "No fault in the set-up."

Notices = Mapping[str, tuple[str, str]]
"""By a short key: the words, and a query that has a result while they apply."""

SETUP: Notices = {
    "unscraped": (
        "No exporter has been scraped. Start `datapilot serve` and check Prometheus' targets.",
        f"absent({SCRAPED})",
    ),
    "empty": ("No runs yet. Add some with `datapilot import` or `datapilot run`.", f"sum({LATEST.select(_RUNS)}) == 0"),
    "omitted": (
        "Old runs are missing from the charts. Raise the exporter's --max-series.",
        f"""{LATEST.select(_RUNS, 'exposure="omitted"')} > 0""",
    ),
    "silent": (
        "An exporter seen in the last week no longer answers. Its runs are missing, or out of date.",
        lines(f"last_over_time({CLOCK}[7d]{LATEST.pin})", f"unless on ({EXPORTER}) {CLOCK} @ $visible_until"),
    ),
    "old": (
        "The latest scrape is over five minutes older than the end of the time range.",
        f"vector(time()) > $visible_until and on () {SCRAPED}",
    ),
    "arriving": (
        "Only a part of the latest scrape has arrived, so figures are too low. Refresh.",
        lines(f"count({LATEST.of_run('info')})", f"""< sum({LATEST.select(_RUNS, 'exposure!="omitted"')})"""),
    ),
    "honor_labels": (
        "Set honor_labels: true in the scrape config. The figures are right, but job names are in exported_job.",
        LATEST.select("datapilot_exporter_build_info", 'exported_job!=""'),
    ),
    "backtick": ("A run with a backtick in a label is in no menu or chart. Use `datapilot runs label`.", _UNLISTED),
}


def too_many_facets(facets: str) -> Notices:
    words = f"Only {MOST_FACETS} pipelines and sample counts get charts. Choose others in the menus."
    return {"facets": (words, f"{call('count', facets)} > {MOST_FACETS}")}


def count_of(series: str, how: str = "count") -> str:
    """Zero only where an exporter has answered."""
    return lines(call(how, series), f"or 0 * group({SCRAPED})")


def strip(about: About, figures: Sequence[Number], own: Notices | None = None) -> list[Panel]:
    notices = {**SETUP, **(own or {})}
    faults = either(*(labelled(f"group({expression})", "notice", key) for key, (_, expression) in notices.items()))
    found = lines(faults, f"or on () {labelled(f'group({SCRAPED})', 'notice', 'none')}")
    words = {key: {"text": text} for key, (text, _) in notices.items()} | {
        "none": {"text": _ALL_WELL, "color": "green"}
    }
    look = {"mappings": [{"type": "value", "options": words}], "custom.cellOptions": {"type": "color-text"}}
    about_faults = About("Before you compare", "Faults in the set-up that change what the figures cover.")
    listing = (
        table(about_faults, ("notice",), [Column(None, found)], height=3, width=10, order=())
        .options({"showHeader": False, **TWO_LINES})
        .override_by_name("notice", properties({**look, "color": panels.fixed_colour("orange")}))
    )
    as_of = About("As of", "The latest scrape of an exporter. Every figure is read at that moment.")
    when = Number("Scraped", f"max(timestamp({SCRAPED})) * 1000", "dateTimeFromNow")
    return [panels.numbers(about, figures, width=11), listing, panels.numbers(as_of, [when], width=3)]
