"""The time that the dashboards' queries take on a real Prometheus."""

import statistics
import time

from tests.grafana.viewer import DASHBOARDS, Query, View
from tests.support.site import Exporter, Prometheus, Site, prometheus


def _as_shipped(config: dict) -> None:
    config["global"] = {"scrape_interval": "15s", "evaluation_interval": "15s"}


def _seconds(query: Query, server: Prometheus) -> float:
    began = time.perf_counter()
    query.run(server.url)
    return time.perf_counter() - began


def _of_one_facet(view: View) -> list[Query]:
    """Facets differ only in their labels, so the first stands for all."""
    first = {
        (p, s)
        for p in (None, *view.options.get("pipeline", [])[:1])
        for s in (None, *view.options.get("samples", [])[:1])
    }
    others = {
        id_
        for shown in view.panels()
        if (shown.pipeline, shown.samples) not in first
        for id_ in map(_text, shown.queries)
    }
    return list({_text(query): query for query in view.queries() if _text(query) not in others}.values())


def _text(query: Query) -> str:
    return query.parameters["query"]


def time_dashboards(site: Site, exporter: Exporter) -> None:
    with prometheus(site.folder / "prometheus", exporter, adjust=_as_shipped) as server:
        baseline = Query("", "query", {"query": "count(datapilot_job_work_seconds)"})
        print(f"queries (target: 1 s); counting one metric's series takes {_seconds(baseline, server):.2f} s")
        for name in DASHBOARDS:
            times = sorted(
                ((_seconds(q, server), q) for q in _of_one_facet(View(server, name))), key=lambda pair: pair[0]
            )
            # The median of three, so that a scrape or a rule does not decide the result.
            slowest, where = max(
                (statistics.median([first, _seconds(query, server), _seconds(query, server)]), query.where)
                for first, query in times[-3:]
            )
            median = statistics.median(seconds for seconds, _ in times)
            print(f"  {name}: median {median:.2f} s, slowest {slowest:.2f} s ({where.strip(' >')})")
