"""How every query reads the latest scrape, and that one alone. docs/internals/architecture.md says why."""

from grafana.generator import variables
from grafana.generator.promql import Scope

CLOCK = "datapilot_exporter_scrape_timestamp_seconds"
LATEST = Scope(pin=" @ $asof")
"""Every run at the latest scrape, wherever the time picker stands."""
SCRAPED = LATEST.select(CLOCK)
_DAY = 86400
_LOOKBACK = 299
"""A selector returns samples of the last five minutes, less a second to be sure."""
_MOST_LAG = 240
"""An exporter whose latest scrape is this much older than another's has stopped answering."""


def finding_it() -> list[variables.Variable]:
    # A scrape at the window's far end may well have later ones after it.
    near_the_range = f"max(last_over_time({CLOCK}[30d] offset -15d)) < time() + {14 * _DAY}"
    since_then = f"max(last_over_time({CLOCK}[${{search_days}}d] @ $last_seen offset -${{search_days}}d))"
    # The exporter's clock has found the day. Prometheus' own finds the second.
    scraped = f"max_over_time(timestamp({CLOCK})[2d:10s] @ $search_until)"
    return [
        variables.data_source(),
        variables.number(
            "last_seen",
            "A day before a scrape near the end of the time range. Grafana tells a query no other time, so this is"
            " kept while the range is in the past.",
            f"floor({near_the_range}) - {_DAY} or vector($last_seen)",
        ),
        variables.number(
            "search_days",
            "How far to search from there. Only a page that was opened on a range with no scrape near it must search"
            " all of time.",
            "vector(30) and vector($last_seen) > 0 or vector(36500)",
            30,
        ),
        variables.number(
            "search_until", "A day after the latest scrape.", f"ceil({since_then}) + {_DAY} or vector({_DAY})", _DAY
        ),
        variables.number(
            "visible_until",
            "The last moment at which a selector returns each exporter's latest scrape. Earlier scrapes are out of"
            " sight by then, and with them the series that a restart of Prometheus left behind.",
            f"ceil(min({scraped} > scalar(max({scraped})) - {_MOST_LAG})) + {_LOOKBACK}"
            f" or vector($search_until - {_DAY - _LOOKBACK})",
            _LOOKBACK,
        ),
        variables.number(
            "asof",
            "When every query is evaluated: then, or at the scrape itself if the exporter has stopped since.",
            f"vector($visible_until) and on () {CLOCK} @ $visible_until or vector($visible_until - {_LOOKBACK})",
        ),
    ]
