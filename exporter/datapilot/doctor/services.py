"""The exporter, Prometheus and Alertmanager, as this host reaches them."""

import contextlib
import time
from collections.abc import Iterator
from datetime import datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import requests
from prometheus_client.parser import text_string_to_metric_families

from datapilot.doctor.findings import Finding, clock_finding
from datapilot.errors import DatapilotError
from datapilot.probe.push import RECORDS_TYPE, NoAnswerError, Server

TIMEOUT_SECONDS = 10
FIRST_SCRAPE_SECONDS = 60
PROVISION = "`datapilot provision DIR` writes"


def _clock_of(name: str, response: requests.Response) -> Iterator[Finding]:
    with contextlib.suppress(KeyError, ValueError):
        seconds_ahead = parsedate_to_datetime(response.headers["Date"]).timestamp() - time.time()
        yield clock_finding(name, seconds_ahead, uncertainty=1 + response.elapsed.total_seconds())


def check_exporter(server: Server, ca_file: str | None) -> Iterator[Finding]:
    try:
        # No records: this takes the whole way that a job's would, and stores nothing.
        server.post("records", b"", RECORDS_TYPE, timeout=TIMEOUT_SECONDS)
    except DatapilotError as error:
        fix = "Until it takes records from here, jobs keep theirs in the spool."
        if isinstance(error, NoAnswerError):
            fix = "Start it, and check its --web.listen-address, any firewall, and http:// against https://."
        yield Finding("exporter", "problem", f"{str(error).rstrip('.')}.", fix)
    else:
        yield Finding("exporter", "ok", f"{server.url} takes records from this host.")
    with contextlib.suppress(OSError):
        ready = requests.get(
            f"{server.url}/-/ready", timeout=TIMEOUT_SECONDS, verify=ca_file or True, allow_redirects=False
        )
        if ready.status_code == requests.codes.service_unavailable:
            yield Finding("exporter", "problem", ready.text.strip()[:300], "Read its log.")
        yield from _clock_of("the exporter", ready)


class _Prometheus:
    def __init__(self, url: str, ca_file: str | None) -> None:
        self._url = url.rstrip("/")
        self._verify = ca_file or True

    def get(self, route: str, **parameters: str) -> requests.Response:
        response = requests.get(f"{self._url}/api/v1/{route}", parameters, timeout=TIMEOUT_SECONDS, verify=self._verify)
        response.raise_for_status()
        return response

    def data(self, route: str, **parameters: str) -> Any:
        return self.get(route, **parameters).json()["data"]

    def labels(self, query: str) -> list[dict[str, str]]:
        return [series["metric"] for series in self.data("query", query=query)["result"]]


def check_prometheus(url: str, ca_file: str | None) -> Iterator[Finding]:
    url = url if "://" in url else f"http://{url}"
    prometheus = _Prometheus(url, ca_file)
    try:
        yield from _check_scrapes(prometheus)
        yield from _clock_of("Prometheus", prometheus.get("query", query="1"))
        # Long-term stores answer queries, but have no rules of their own.
        with contextlib.suppress(requests.HTTPError):
            yield from _check_alerting(prometheus)
    except (OSError, ValueError, KeyError, TypeError) as error:
        cause = "no connection" if isinstance(error, requests.ConnectionError) else "no answer of its API"
        if isinstance(error, requests.HTTPError) and error.response is not None:
            cause = f"HTTP {error.response.status_code}"
        fix = "Start it, or correct --prometheus. A password for it is read from ~/.netrc."
        yield Finding("prometheus", "problem", f"Cannot query {_without_password(url)}: {cause}.", fix)


def _without_password(url: str) -> str:
    try:
        return urlsplit(url).netloc.rpartition("@")[2]
    except ValueError:
        return "that address"


def _has_just_started(prometheus: _Prometheus) -> bool:
    try:
        started = datetime.fromisoformat(prometheus.data("status/runtimeinfo")["startTime"])
    except (requests.HTTPError, KeyError, ValueError):
        return False
    return abs(time.time() - started.timestamp()) < FIRST_SCRAPE_SECONDS


def _check_scrapes(prometheus: _Prometheus) -> Iterator[Finding]:
    for target in prometheus.labels('up{job="datapilot"} == 0'):
        fix = "The Targets page of Prometheus gives the cause."
        yield Finding("prometheus", "problem", f"It cannot scrape {target.get('instance')}.", fix)
    if not (exporters := prometheus.labels("datapilot_exporter_build_info")):
        if _has_just_started(prometheus):
            yield Finding("prometheus", "warning", "It has just started, and has no figures yet.", "Try again in 20 s.")
        else:
            fix = f"Add the scrape job: {PROVISION} one."
            yield Finding("prometheus", "problem", "It holds no current series from an exporter.", fix)
        return
    yield Finding("prometheus", "ok", f"It scrapes {', '.join(found.get('instance', '?') for found in exporters)}.")
    if any("exported_job" in found for found in exporters):
        fix = "Add `honor_labels: true` to the scrape job."
        yield Finding("honor_labels", "problem", "It is off, so job names are in exported_job, not job.", fix)
    else:
        yield Finding("honor_labels", "ok", "It is on.")
    twice = 'count by (run) (count_values by (run) ("start", datapilot_run_start_timestamp_seconds) > 1)'
    if doubled := prometheus.labels(twice):
        fix = "Scrape each exporter once. After a change of address this passes in five minutes."
        yield Finding("prometheus", "problem", f"It holds runs twice, such as {doubled[0].get('run')}.", fix)
    if prometheus.labels('datapilot_exporter_runs{exposure="omitted"} > 0'):
        yield Finding("prometheus", "problem", "The oldest runs are left out of it.", "Raise --max-series.")


def _check_alerting(prometheus: _Prometheus) -> Iterator[Finding]:
    groups = prometheus.data("rules")["groups"]
    rules = [rule for group in groups for rule in group["rules"] if "datapilot" in rule["name"].lower()]
    if failing := [rule for rule in rules if rule.get("health") == "err"]:
        detail = f"The rule {failing[0]['name']} fails: {failing[0].get('lastError')}"
        yield Finding("alerts", "problem", detail, f"{PROVISION} the rules of this version.")
    elif not any(rule["name"] == "DatapilotJobFailed" for rule in rules):
        yield Finding("alerts", "warning", "The rules are not loaded.", f"{PROVISION} them; list them in rule_files.")
    elif not prometheus.data("alertmanagers")["activeAlertmanagers"]:
        fix = "Install Alertmanager, and name it under `alerting`. `datapilot up` finds it on PATH."
        yield Finding("alerts", "warning", "Prometheus has no Alertmanager, so nobody is told.", fix)
    else:
        yield Finding("alerts", "ok", "The rules are loaded, and Prometheus has an Alertmanager.")


def check_notifications(alertmanager_url: str, log_file: Path) -> Iterator[Finding]:
    """A wrong address or a missing secret does not keep Alertmanager from starting."""
    with contextlib.suppress(OSError, ValueError):
        families = text_string_to_metric_families(
            requests.get(f"{alertmanager_url}/metrics", timeout=TIMEOUT_SECONDS).text
        )
        totals = {family.name: sum(sample.value for sample in family.samples) for family in families}
        if failed := totals.get("alertmanager_notification_requests_failed"):
            tried = totals.get("alertmanager_notification_requests", failed)
            detail = f"Alertmanager failed in {failed:,.0f} of its {tried:,.0f} tries to send a notification."
            yield Finding("alerts", "problem" if failed >= tried else "warning", detail, f"{log_file} says why.")
