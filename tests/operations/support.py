"""Certificates, example files, a webhook and `datapilot up`, for the tests of this folder."""

import json
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import bcrypt

from tests.support.site import Exporter, Prometheus
from tests.support.tools import DATAPILOT, running, tool, wait_for

TOKEN = "a-token-of-sound-length"
ANY_PORTS = {
    "DATAPILOT_LISTEN_ADDRESS": "127.0.0.1:0",
    **{f"DATAPILOT_{name}_PORT": "0" for name in ("PROMETHEUS", "ALERTMANAGER", "GRAFANA")},
}


def trace(*jobs, ended_at=1_700_000_000):
    """A Nextflow trace in raw units. A job is (name, seconds of work, exit code)."""
    lines = ["task_id\thash\tname\tstatus\texit\tsubmit\tstart\tcomplete\tduration\trealtime\thostname\tattempt"]
    for number, (name, seconds, exit_code) in enumerate(jobs, 1):
        end, span = int(ended_at * 1000), seconds * 1000
        status, digest = "FAILED" if exit_code else "COMPLETED", f"{number % 256:02x}/{(end + number) % 16**6:06x}"
        fields = (number, digest, name, status, exit_code, end - span, end - span, end, span, span, "node7", 1)
        lines.append("\t".join(map(str, fields)))
    return "\n".join(lines) + "\n"


def password_hash(password):
    return bcrypt.hashpw(password.encode(), bcrypt.gensalt(4)).decode()


def certificate(folder, name):
    """A self-signed certificate for 127.0.0.1, and its key."""
    paths = str(folder / f"{name}.crt"), str(folder / f"{name}.key")
    flags = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
    command = [tool("openssl"), *flags.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-out", paths[0], "-keyout", paths[1]], check=True, capture_output=True)
    return paths


@contextmanager
def serving(site, *flags, env=None):
    """The exporter, awaited by its log: with a web configuration, a plain request would be refused."""
    log = site.folder / "guarded.log"
    log.write_text("")
    command = [DATAPILOT, "serve", "--web.listen-address", "127.0.0.1:0", *flags]
    with running(command, log, env=site.environment | (env or {}), cwd=site.folder) as process:
        found = wait_for(lambda: re.search(r"listening on \w+://(\S+)\n", log.read_text()) or process.poll(), "it")
        assert process.poll() is None, log.read_text()
        yield Exporter(found[1], process)
    assert process.returncode == 0
    assert "Traceback" not in log.read_text()


def programs(folder, *names):
    """A PATH that holds only these servers, under Debian's names."""
    folder.mkdir(exist_ok=True)
    if "prometheus" in names:
        (folder / "prometheus").symlink_to(tool("prometheus"))
    if "alertmanager" in names:
        (folder / "prometheus-alertmanager").symlink_to(tool("alertmanager"))
    return str(folder)


class Up(NamedTuple):
    process: subprocess.Popen
    output: str
    urls: dict[str, str]

    @property
    def prometheus(self):
        return Prometheus(self.urls["Prometheus"], self.process)


@contextmanager
def up(site, *flags, env=None, command=(DATAPILOT, "up"), seconds=60):
    log = site.folder / "up.log"
    log.write_text("")
    environment = {k: v for k, v in (site.environment | ANY_PORTS | (env or {})).items() if v is not None}
    with running([*command, *flags], log, env=environment, cwd=site.folder) as process:
        wait_for(lambda: "Ctrl-C stops" in log.read_text() or process.poll() is not None, "the stack", seconds)
        output = log.read_text()
        assert process.poll() is None, output
        yield Up(process, output, dict(re.findall(r"^(\w+) +(http\S+)", output, re.MULTILINE)))


@contextmanager
def local_server(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def webhook():
    """Yield its address, and the list of what is posted there."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"ok")

    with local_server(Handler) as url:
        yield url, received
