"""Records over HTTP: pushed, spooled while the exporter is away, and sent later."""

import gzip
import json
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import requests

from datapilot.model.records import Job, Labels, Report
from datapilot.wire import codec, spool
from tests.support.site import Site
from tests.support.tools import free_port, wait_for

TOKEN = {"DATAPILOT_TOKEN": "a-long-enough-test-token"}


@pytest.fixture
def node(tmp_path):
    """A machine that shares no disk with the exporter."""
    return Site(tmp_path / "node")


def job_line(number, run="r"):
    job = Job(str(number), f"job {number}", "STEP", "completed", {"work_seconds": 1})
    return codec.encode([Report(Labels(run), job)])


def test_a_run_and_its_jobs_are_pushed_and_nothing_stays_on_the_node(site, node):
    node.write("token", TOKEN["DATAPILOT_TOKEN"] + "\n")
    with site.serving(env=TOKEN) as exporter:
        flags = ("--server", exporter.url, "--token-file", "token")
        node("run", "--run", "r", *flags, "--", "sh", "-c", "cd /; datapilot job -- sleep 1.3")
    assert [site.runs()["r"][key] for key in ("status", "completed_jobs")] == ["succeeded", 1]
    assert list(node.spool_dir.iterdir()) == []


def test_records_wait_out_an_outage_and_go_with_the_next_job(site, node):
    port = free_port()
    node.environment["DATAPILOT_SERVER"] = f"http://127.0.0.1:{port}"
    node("job", "--run", "r", "--", "true")
    assert "the records wait in" in node("run", "--run", "other", "--", "true").stderr
    # Looking at the node's own ledger must not keep the record from the exporter.
    assert node.runs()["r"]["jobs"] == 1
    assert node("push", check=False).returncode == 1
    with site.serving(port=port):
        assert node("job", "--run", "r", "--", "true").stderr == ""
        wait_for(lambda: not list(node.spool_dir.iterdir()))
    assert site.runs()["r"]["completed_jobs"] == 2


def test_a_wrong_token_loses_nothing(site, node):
    with site.serving(env=TOKEN) as exporter:
        node.environment["DATAPILOT_SERVER"] = exporter.url
        assert "token" in node("run", "--run", "r", "--", "true", env={"DATAPILOT_TOKEN": "wrong"}).stderr
        assert site.runs() == {}
        waiting = len(list(node.spool_dir.iterdir()))
        assert f"Sent {waiting} files; 0 still waiting" in node("push", env=TOKEN).stderr
    assert site.runs()["r"]["status"] == "succeeded"


def test_push_sends_a_backlog_and_sets_aside_only_the_bad_file(site, node):
    for number in range(300):
        spool.write_file(
            str(node.spool_dir), job_line(number) if number != 7 else b"junk\n", durable=False, unsent=True
        )
    local = spool.write_file(str(node.spool_dir), job_line(0, "for this node's own ledger"))
    with site.serving() as exporter:
        result = node("push", "--server", exporter.url, check=False)
    assert "was refused: the request, line 1: not valid JSON" in result.stderr
    assert {name: run["jobs"] for name, run in site.runs().items()} == {"r": 299}
    assert [path.suffix for path in node.spool_dir.iterdir() if str(path) != local] == [".refused"]


def test_an_exporter_that_never_answers_does_not_hold_the_job(node):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        result = node("job", "--run", "r", "--server", f"127.0.0.1:{silent.getsockname()[1]}", "--", "echo", "done")
        assert result.stdout == "done\n"
        assert node.runs()["r"]["status"] == "succeeded"


def test_a_proxys_page_is_not_an_acknowledgement(node):
    class LoginPage(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"<html>Please sign in</html>")

    with HTTPServer(("127.0.0.1", 0), LoginPage) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        node("run", "--server", f"127.0.0.1:{proxy.server_port}", "--", "true")
        proxy.shutdown()
    assert [run["status"] for run in node.runs().values()] == ["succeeded"]


def test_what_is_acknowledged_outlasts_a_kill_and_a_bad_batch_stores_nothing(site):
    def post(body, **headers):
        headers = {"Content-Type": "application/x-ndjson", **headers}
        return requests.post(f"{exporter.url}/api/v1/records", body, headers=headers, timeout=60)

    negative = json.loads(job_line(4))
    negative["record"]["measures"]["read_bytes"] = -1
    with site.serving() as exporter:
        refused = post(job_line(3) + json.dumps(negative).encode())
        assert (refused.status_code, "line 2" in refused.text, "read_bytes" in refused.text) == (400, True, True)
        assert post(gzip.compress(b" " * 40 * 2**20), **{"Content-Encoding": "gzip"}).status_code == 413
        assert post(gzip.compress(job_line(5))[:-9], **{"Content-Encoding": "gzip"}).status_code == 400
        assert exporter.scrape().one("datapilot_exporter_records_refused_total") == 3
        assert post(job_line(1) + job_line(2) + job_line(1)).json() == {"stored": 3}
        exporter.process.kill()
    assert site.runs()["r"]["jobs"] == 2
