"""Who may read and write, and how much."""

import gzip
import http.client
import os
import socket
import subprocess
import sys

import pytest
import requests

from datapilot.metrics.folding import Limits
from datapilot.model.records import Job, Labels, Report
from datapilot.server.app import create_app
from datapilot.server.guard import Guard
from datapilot.server.service import Service
from datapilot.server.webconfig import WebConfigFile
from datapilot.wire import codec
from tests.operations.support import TOKEN, password_hash, serving
from tests.support.tools import DATAPILOT, require, tool, wait_for

RECORD = codec.encode([Report(Labels("one"), Job("1", "a", "a", "completed", {"work_seconds": 7}))])
BEARER = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture
def client_of(site):
    service = Service(site.data_dir, site.spool_dir, Limits())

    def build(token=None, *, on_loopback=True, users=False):
        config = site.write("web.yml", f"basic_auth_users:\n  ann: {password_hash('pässword')}\n" if users else "")
        return create_app(service, Guard(WebConfigFile(str(config)), token, on_loopback=on_loopback)).test_client()

    yield build
    service.stop()


def write(client, **options):
    return client.post("/api/v1/records", data=RECORD, **options).status_code


def test_every_route_that_writes_is_guarded(client_of):
    open_client, closed_client = client_of(on_loopback=False), client_of(TOKEN)
    rules = open_client.application.url_map.iter_rules()
    writes = {(method, rule.rule) for rule in rules for method in rule.methods - {"GET", "HEAD", "OPTIONS"}}
    assert writes >= {("POST", f"/api/v1/{name}") for name in ("records", "launches", "weblog")}
    for method, path in writes:
        assert open_client.open(path, method=method).status_code == 403
        assert closed_client.open(path, method=method).status_code == 401
    assert open_client.get("/metrics", headers={"Host": "monitor.example.org"}).status_code == 200


@pytest.mark.parametrize("users", [False, True])
@pytest.mark.parametrize("on_loopback", [False, True])
def test_only_the_token_writes_once_there_is_one(client_of, users, on_loopback):
    client = client_of(TOKEN, users=users, on_loopback=on_loopback)
    assert write(client, headers=BEARER | {"Host": "monitor.example.org"}) == 200
    assert write(client, auth=("nextflow", TOKEN)) == 200
    assert write(client, auth=("ann", "pässword")) == 401
    assert write(client, auth=(TOKEN, "")) == 401
    for wrong in ("", "Bearer", f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}x", "Bearer é", "Basic !", "Digest a=b"):
        assert write(client, headers={"Authorization": wrong}) == 401


@pytest.mark.parametrize("token", ["YWJjZA==", "a=b", 'two words, quoted="x"'])
def test_any_token_that_a_client_may_hold_works(client_of, token):
    assert write(client_of(token), headers={"Authorization": f"Bearer {token}"}) == 200


def test_a_body_that_is_too_large_or_no_gzip_counts_as_refused(client_of):
    client = client_of()
    for body, status in ((gzip.compress(bytes(33 * 2**20), 1), 413), (b"junk", 400)):
        assert client.post("/api/v1/records", data=body, headers={"Content-Encoding": "gzip"}).status_code == status
    assert "\ndatapilot_exporter_records_refused_total 2" in client.get("/metrics").text


def test_reading_needs_a_user_where_there_are_users(client_of):
    client = client_of(TOKEN, users=True)
    for _ in range(2):
        assert client.get("/metrics", auth=("ann", "pässword")).status_code == 200
        for wrong in (("ann", "password"), ("bob", "pässword"), ("ann", "x" * 500), ("ann", TOKEN), None):
            assert client.get("/metrics", auth=wrong).status_code == 401
    assert client.get("/", headers=BEARER).headers["WWW-Authenticate"].startswith("Basic")


@pytest.mark.parametrize("header", [{"Origin": "https://example.org"}, {"Origin": "null"}, {"Sec-Fetch-Site": "none"}])
def test_a_web_page_cannot_write(client_of, header):
    assert write(client_of()) == 200
    assert write(client_of(), headers=header) == 403
    assert write(client_of(TOKEN), headers=header | BEARER) == 403


def test_a_proxy_does_not_make_the_network_loopback(client_of):
    assert write(client_of(), headers={"X-Forwarded-For": "192.0.2.1"}) == 403
    assert write(client_of(TOKEN), headers={"X-Forwarded-For": "192.0.2.1"} | BEARER) == 200


def test_a_domain_that_points_at_loopback_gets_nothing(client_of):
    client = client_of()
    for host in ("localhost:10470", "127.0.0.1", "[::1]:80", "LOCALHOST."):
        assert client.get("/metrics", headers={"Host": host}).status_code == 200
    for host in ("example.org:10470", "localhost.example.org", "127.0.0.1.example.org", "notlocalhost"):
        assert client.get("/metrics", headers={"Host": host}).status_code == 403
        assert write(client, headers={"Host": host}) == 403


def test_listening_on_every_interface_refuses_writes(site):
    """In a network namespace whose only interface is its own loopback."""
    unshare = [tool("unshare"), "--map-root-user", "--net"]
    require(subprocess.run([*unshare, "true"], check=False).returncode == 0, "network namespaces")
    script = """if True:
        import fcntl, socket, struct, subprocess, sys, requests
        SIOCSIFFLAGS, IFF_UP = 0x8914, 1
        fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
        with subprocess.Popen([sys.argv[1], "serve", "--web.listen-address", ":10470"], stderr=subprocess.PIPE) as it:
            try:
                print(it.stderr.readline().decode(), it.stderr.readline().decode())
                url = "http://127.0.0.1:10470"
                print(requests.get(f"{url}/metrics").status_code, requests.post(f"{url}/api/v1/records").status_code)
            finally:
                it.terminate()
    """
    output = subprocess.check_output([*unshare, sys.executable, "-c", script, DATAPILOT], env=site.environment)
    assert b"no ingest token, so writes are refused" in output
    assert output.endswith(b"200 403\n")


def test_limits_on_bodies_headers_and_slow_clients(site):
    with serving(site, "--token-file", site.write("token", f"{TOKEN}\n")) as exporter:
        host, port = exporter.address.split(":")
        trickle = socket.create_connection((host, int(port)))
        trickle.sendall(b"GET /metrics HTTP/1.1\r\nX-Slow: ")

        def post(route, body, **headers):
            return requests.post(f"{exporter.url}/api/v1/{route}", body, headers=BEARER | headers)

        packed = {"Content-Encoding": "gzip"}
        assert post("records", gzip.compress(bytes(32 * 2**20 + 1), 1), **packed).status_code == 413
        assert post("launches", gzip.compress(bytes(128 * 2**20 + 1), 1), **packed).status_code == 413
        assert post("records", bytes(32 * 2**20 + 1)).status_code == 413
        assert post("records", RECORD.replace(b'"one"', b'"%s"' % (b"x" * 201))).status_code == 400
        assert post("records", RECORD, Padding="x" * 66_000).status_code == 413
        assert "token" in post("records", bytes(8 * 2**20), Authorization="Bearer wrong").text

        announced = http.client.HTTPConnection(exporter.address)
        announced.request("POST", "/api/v1/launches", headers={"Content-Length": str(2**40)})
        assert announced.getresponse().status == 413
        announced.close()

        def is_cut_off():
            try:
                trickle.sendall(b"x")
            except OSError:
                return True
            return False

        assert post("records", RECORD).json() == {"stored": 1}
        with trickle:
            wait_for(is_cut_off, "the end of a client that never finishes its headers")


def test_a_shared_spool_leads_nowhere_else(site):
    outside = site.write("outside/secret.jsonl", RECORD)
    old = site.write("outside/old.tmp", "")
    os.utime(old, (0, 0))
    site.spool_dir.mkdir(parents=True)
    (site.spool_dir / "link.jsonl").symlink_to(outside)
    (site.spool_dir / "link.refused").symlink_to(outside)
    (site.spool_dir / "folder.jsonl").symlink_to(outside.parent)
    (site.spool_dir / "folder.tmp").symlink_to(outside.parent)
    os.utime(site.spool_dir / "folder.tmp", (0, 0), follow_symlinks=False)
    os.mkfifo(site.spool_dir / "pipe.jsonl")
    with site.serving() as exporter:
        samples = exporter.scrape()
    assert samples.one("datapilot_exporter_records_refused_total") == 3
    assert not samples.where("datapilot_run_info")
    assert (outside.read_bytes(), old.exists()) == (RECORD, True)
