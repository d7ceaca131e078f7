"""Two sites reach VictoriaMetrics by Prometheus' remote write, under the same dashboards."""

import re
from contextlib import ExitStack, contextmanager

import pytest
import requests

from grafana.generator.scrape import CLOCK
from tests.grafana.campaign import FOLD_ALL, RUNS
from tests.grafana.viewer import DASHBOARDS, View
from tests.support.site import Prometheus, Site, prometheus
from tests.support.tools import free_port, running, tool, wait_for

# Which site a run came from is known only to VictoriaMetrics. Where two sites tie for a colour, either may win.
PLACE_LABELS = ("site", "colour", "__name__")
MENUS = {"pipeline", "compute", "storage", "samples", "step", "status", "attempts", "time_facet", "rclone_io_facet"}


@contextmanager
def victoria_metrics(folder):
    address = f"127.0.0.1:{free_port()}"
    flags = [f"-httpListenAddr={address}", f"-storageDataPath={folder / 'victoria'}", "-search.latencyOffset=1ms"]
    with running([tool("victoria-metrics"), *flags, "-search.disableCache"], folder / "victoria.log") as process:
        wait_for(lambda: requests.get(f"http://{address}/health", timeout=10).ok, "VictoriaMetrics")
        yield Prometheus(f"http://{address}", process)


def answer(query, server):
    found = {}
    for series in query.run(server.url):
        labels = tuple(sorted(pair for pair in series["metric"].items() if pair[0] not in PLACE_LABELS))
        assert labels not in found, query.where
        found[labels] = float(series["value"][1]) if "value" in series else max(float(v) for _, v in series["values"])
    return found


def in_order(view):
    """Copies of a panel go by their titles, which name the site only where it is known."""

    def key(shown):
        facet = shown.values.get(shown.panel.get("repeat"), "")
        return shown.panel["id"], re.sub("site=`.*?`", "", facet)

    return sorted(view.panels(), key=key)


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """VictoriaMetrics with both sites, and one Prometheus that scrapes both exporters itself."""
    folder = tmp_path_factory.mktemp("sites")
    with ExitStack() as stack:
        central = stack.enter_context(victoria_metrics(folder))
        exporters = []
        for number, name in enumerate(("north", "south")):
            site = Site(folder / name)
            site.spool([report for run in list(RUNS.values())[number::2] for report in run.reports()])
            exporters.append(stack.enter_context(site.serving(*(FOLD_ALL if number else ()))))

            def writing_to_central(config, name=name):
                config["rule_files"] = []
                config["global"]["external_labels"] = {"site": name}
                config["remote_write"] = [
                    {"url": f"{central.url}/api/v1/write", "queue_config": {"batch_send_deadline": "200ms"}}
                ]

            stack.enter_context(prometheus(site.folder / "prometheus", exporters[-1], adjust=writing_to_central))
        direct = stack.enter_context(
            prometheus(folder / "direct", *exporters, adjust=lambda c: c.update(rule_files=[]))
        )

        def has_everything():
            requests.get(f"{central.url}/internal/force_flush", timeout=30)
            everything = 'count({__name__=~"datapilot_.+"})'
            scraped_twice = "min(count_over_time(datapilot_exporter_series[5m])) > 2"
            return central.query(everything) == direct.query(everything) and central.query(scraped_twice)

        wait_for(has_everything, "the remote write")
        yield central, direct


@pytest.mark.parametrize("name", DASHBOARDS)
def test_every_query_answers_as_it_does_on_prometheus(servers, name):
    """The other tests hold Prometheus' answers to figures worked out from the records."""
    central, direct = servers
    chosen = {"run": "retried"} if name == "run" else {}
    there, here = View(central, name, **chosen), View(direct, name, **chosen)
    for variable in there.options.keys() & MENUS:
        assert there.options[variable] == here.options[variable]

    answered = 0
    for theirs, ours in zip(in_order(there), in_order(here), strict=True):
        for remote, local in zip(theirs.queries, ours.queries, strict=True):
            expected, found = answer(local, direct), answer(remote, central)
            assert found.keys() == expected.keys(), remote.where
            for labels, value in expected.items():
                # A running run's time so far counts up to a scrape, and each server has its own.
                is_still_counting = ("run", "live") in labels and f"timestamp({CLOCK}" in local.parameters["query"]
                # VictoriaMetrics keeps about twelve digits of a value.
                close = pytest.approx(value, rel=1e-8, abs=300 if is_still_counting else 1e-6)
                assert found[labels] == close, (remote.where, labels)
            answered += bool(expected)
    assert answered
