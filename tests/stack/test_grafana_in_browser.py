"""Each dashboard in real Grafana, in a real browser, on the demo's runs."""

import re

import pytest
import requests
from playwright.sync_api import expect

from tests.grafana.viewer import DASHBOARDS
from tests.support.browser import chromium, visiting

PATIENCE_MS = 60_000
PANEL_ERROR = '[data-testid="data-testid Panel status error"]'
PANEL_TITLES = {
    "where": "Ranking by wall time",
    "home": "Where to run",
    "main": "Wall time: exact figures",
    "additional": "Peak real memory: exact figures",
    "consistency": "Runs that stand out",
    "run": "Slowest steps",
}


@pytest.fixture(scope="module")
def browser(compose_stack):
    with chromium() as started:
        yield started


def opened(browser, stack, path):
    # Panels load as they come into view. Grafana logs errors of its own when it is offline.
    return visiting(browser, stack.grafana_url + path, width=1600, height=2400, strict=False)


def panel(page, title):
    return page.get_by_test_id(re.compile(f"^data-testid Panel header {title}")).first


@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_dashboard_is_provisioned_and_its_queries_return_data(compose_stack, browser, name):
    with opened(browser, compose_stack, "/api/health") as page:
        answers = []
        page.on("response", lambda response: answers.append(response) if "/api/ds/query" in response.url else None)
        page.goto(f"{compose_stack.grafana_url}/d/datapilot-{name}")
        expect(panel(page, PANEL_TITLES[name])).to_be_visible(timeout=PATIENCE_MS)
        expect(panel(page, "As of")).to_contain_text(re.compile("second|minute"), timeout=PATIENCE_MS)
        page.wait_for_load_state("networkidle")
        assert {answer.status for answer in answers} == {200}
        expect(page.locator(PANEL_ERROR)).to_have_count(0)


def test_bars_points_and_exact_figures_are_drawn(compose_stack, browser):
    with opened(browser, compose_stack, "/d/datapilot-main") as page:
        expect(panel(page, "Wall time: exact figures")).to_contain_text("Runs (n)", timeout=PATIENCE_MS)
        for view in (r"\+ SE", "per run"):
            drawn = page.get_by_test_id(re.compile(f"^data-testid Panel header Wall time {view}")).locator("canvas")
            expect(drawn.first).to_be_visible(timeout=PATIENCE_MS)


def test_a_runs_name_opens_its_dashboard(compose_stack, browser):
    query = {"query": "topk(1, datapilot_run_start_timestamp_seconds)"}
    (newest,) = requests.get(f"{compose_stack.prometheus_url}/api/v1/query", query, timeout=30).json()["data"]["result"]
    run = newest["metric"]["run"]
    with opened(browser, compose_stack, "/d/datapilot-home") as page:
        panel(page, "Latest runs").get_by_text(run, exact=True).click(timeout=PATIENCE_MS)
        expect(page).to_have_url(re.compile("/d/datapilot-run"), timeout=PATIENCE_MS)
        expect(panel(page, "Labels and jobs")).to_contain_text(newest["metric"]["pipeline"], timeout=PATIENCE_MS)
