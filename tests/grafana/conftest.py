from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest

from tests.grafana.campaign import FOLD_ALL, RUNS
from tests.grafana.viewer import View, grafana_transformations
from tests.support.site import Site, prometheus


def without_rules(config):
    config["rule_files"] = []


def without_honor_labels(config):
    without_rules(config)
    config["scrape_configs"][0]["honor_labels"] = False


@pytest.fixture(scope="session")
def transform():
    with grafana_transformations() as function:
        yield function


@pytest.fixture(scope="session")
def campaign(tmp_path_factory, transform):
    """`campaign(setup)` serves the made-up runs. No Prometheus here has the recording rules."""
    setups = {
        "detailed": ((), without_rules),
        "folded": (FOLD_ALL, without_rules),
        "no honor_labels": ((), without_honor_labels),
    }
    started = {}
    with ExitStack() as stack:

        def serve(setup="detailed"):
            if setup not in started:
                flags, adjust = setups[setup]
                site = Site(tmp_path_factory.mktemp("campaign"))
                site.spool([report for run in RUNS.values() for report in run.reports()])
                site.runs()
                exporter = stack.enter_context(site.serving(*flags))
                server = stack.enter_context(prometheus(site.folder / "prometheus", exporter, adjust=adjust))
                started[setup] = SimpleNamespace(
                    site=site, server=server, view=partial(View, server, transform=transform)
                )
            return started[setup]

        yield serve
