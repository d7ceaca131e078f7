"""Nextflow's weblog, posted as its plugin posts it."""

import json

import pytest
import requests

from tests.support.tools import CORPUS, needs_corpus

TRACE = (
    "task_id\thash\tname\tstatus\tsubmit\tduration\trealtime\trchar\n"
    "1\tab/000001\tRNA:ALIGN (s1)\tCOMPLETED\t1700000000000\t9000\t4000\t77\n"
)
TASK = {"task_id": 1, "hash": "ab/000001", "name": "RNA:ALIGN (s1)", "process": "RNA:ALIGN", "submit": 1700000000000}
OPEN = TASK | {"exit": 2147483647, "start": 0, "tag": None, "module": [], "script": "login --password hunter2"}
DONE = TASK | {"status": "COMPLETED", "exit": 0, "start": 1700000003000, "complete": 1700000009000, "realtime": 4000}
EVENTS = [
    {"event": "started", "metadata": {"parameters": {"key": "hunter2"}, "workflow": {"success": False}}},
    {"event": "process_submitted", "trace": OPEN | {"status": "SUBMITTED"}},
    {"event": "process_started", "trace": OPEN | {"status": "RUNNING", "start": 1700000003000}},
    {"event": "process_completed", "trace": DONE},
    {"event": "completed", "metadata": {"workflow": {"success": True}}},
]


def post(url, event):
    body = {"runName": "tiny_turing", "runId": "1f2e", "utcTime": "2023-11-14T22:13:20Z"} | event
    return requests.post(url, json=body, timeout=60)


@pytest.fixture
def weblog(site):
    with site.serving() as exporter:
        yield exporter, f"{exporter.url}/api/v1/weblog?pipeline=rna&storage=nfs"


def test_jobs_show_as_pending_then_running_and_count_once_with_the_trace(site, weblog):
    exporter, url = weblog
    seen = []
    for event in EVENTS:
        assert post(url, event).ok
        scrape = exporter.scrape()
        jobs = [sample.labels["status"] for sample in scrape.where("datapilot_job_info", storage="nfs")]
        seen.append((scrape.where("datapilot_run_info", run="tiny_turing")[0].labels["status"], *jobs))
    assert seen == [
        ("running",),
        ("running", "pending"),
        ("running", "running"),
        ("running", "completed"),
        ("succeeded", "completed"),
    ]
    site("import", site.write("trace.txt", TRACE))
    ((name, run),) = site.runs().items()
    assert [name, run["jobs"], run["work_seconds"], run["pending_seconds"], run["read_bytes"]] == [
        "tiny_turing",
        1,
        4,
        3,
        77,
    ]
    assert not any(b"hunter2" in path.read_bytes() for path in site.data_dir.glob("ledger*"))


def test_events_in_reverse_order_give_the_same_run(site, weblog):
    for event in reversed(EVENTS):
        assert post(weblog[1], event).ok
    assert [site.runs()["tiny_turing"][key] for key in ("status", "jobs", "completed_jobs")] == ["succeeded", 1, 1]


def test_a_weblog_replayed_after_its_trace_counts_once_in_the_means(site, weblog):
    site("import", site.write("trace.txt", TRACE))
    for event in EVENTS:
        assert post(weblog[1], event).ok
    assert sum(run["compared"] for run in site.runs().values()) == 1


@pytest.mark.parametrize(
    ("event", "cause"),
    [
        ({"event": None}, "lacks one of"),
        ({"event": "process_started"}, "has no trace"),
        ({"event": "process_completed", "trace": DONE | {"realtime": "soon"}}, "realtime 'soon'"),
    ],
)
def test_a_bad_event_is_refused_with_its_cause(site, weblog, event, cause):
    answer = post(weblog[1], event)
    assert (answer.status_code, cause in answer.text, site.runs()) == (400, True, {})


@needs_corpus
def test_a_captured_weblog_gives_its_published_figures(site, weblog):
    for line in (CORPUS / "nextflow/weblog/hello-22.09.ndjson").read_text().splitlines():
        assert post(weblog[1], json.loads(line)).ok
    (run,) = site.runs().values()
    assert (run["status"], run["completed_jobs"], run["work_seconds"]) == ("succeeded", 4, 0)
    assert run["full_seconds"] == pytest.approx(0.853)
