import json
import os
import re
import sqlite3
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from datapilot.doctor import node, services, storage
from tests.operations.support import TOKEN, local_server, programs, trace
from tests.support.site import prometheus
from tests.support.tools import free_port, require, tool, wait_for


def examine(site, *flags, env=None):
    """The text of the findings, by check and status."""
    result = site("doctor", "--format", "json", *flags, env=env, check=False)
    found = {}
    for finding in json.loads(result.stdout):
        assert finding["fix"] or finding["status"] in ("ok", "skipped")
        key = finding["check"], finding["status"]
        found[key] = f"{found.get(key, '')} {finding['detail']} {finding['fix']}"
    assert result.returncode == any(status == "problem" for _, status in found)
    return found


def test_a_fresh_node_is_sound_and_is_left_as_it_was(site):
    found = examine(site, env={"PATH": programs(site.folder / "bin")})
    assert found.keys() >= {("proc", "ok"), ("spool", "ok"), ("ledger", "skipped"), ("exporter", "skipped")}
    assert os.listdir(site.folder) == ["bin"]


def test_a_kernel_without_io_accounting(tmp_path):
    (tmp_path / "self").mkdir()
    (tmp_path / "self/status").write_text("VmHWM:\t1 kB\n")
    io, children = node.check_proc(tmp_path)
    assert (io.status, children.status) == ("problem", "warning")
    assert "CONFIG_TASK_IO_ACCOUNTING" in io.fix


def test_an_rclone_mount_that_can_be_measured(site):
    tool("rclone")
    require(os.access("/dev/fuse", os.R_OK | os.W_OK), "FUSE")
    remote, mount_point = site.write("remote/file", "").parent, site.folder / "mount"
    site("rclone", "mount", "--run", "one", "--cache-dir", site.folder / "cache", remote, mount_point)
    try:
        assert f"{mount_point} can be measured" in examine(site)["rclone", "ok"]
    finally:
        site("rclone", "unmount", "--run", "one", mount_point)


def test_trouble_in_the_spool(site):
    assert "Not a directory" in examine(site, "--spool-dir", site.write("file", "") / "spool")["spool", "problem"]
    os.utime(site.write("data/spool/1.jsonl", ""), (0, 0))
    for name in ("2.jsonl", "3.refused", "4.refused", "5.unsent"):
        site.write(f"data/spool/{name}", "")
    site.spool_dir.chmod(0o777)
    found = examine(site)
    assert "missing from runs: 2 files" in found["spool", "problem"]
    for part in ("over 5 minutes: 1 file.", "Not yet pushed: 1 file.", "chmod 1733"):
        assert part in found["spool", "warning"]


@pytest.mark.parametrize(("kind", "status"), [("nfs4", "problem"), ("fuse.rclone", "problem"), ("xfs", "ok")])
def test_a_ledger_is_judged_by_the_file_system_that_really_holds_it(site, kind, status):
    site("runs", "list")
    (site.folder / "link").symlink_to(site.data_dir)
    file_systems = {Path("/"): "ext4", site.data_dir: kind, site.folder / "dat": "lustre"}
    assert next(storage.check_ledger(site.folder / "link", file_systems)).status == status


def test_a_damaged_or_newer_ledger(site):
    site("import", site.write("trace.txt", trace(("A", 1, 0))))
    assert "with 1 run." in examine(site)["ledger", "ok"]
    path = site.data_dir / "ledger.sqlite"
    sound = path.read_bytes()
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version = 1000")
    assert "newer" in examine(site)["ledger", "problem"]
    path.write_bytes(sound[:8192] + b"\xff" * (len(sound) - 8192))
    assert "damaged" in examine(site)["ledger", "problem"]


def test_servers_that_are_not_there(site):
    found = examine(site, "--server", f"127.0.0.1:{free_port()}", "--prometheus", f"a:hunter2@127.0.0.1:{free_port()}")
    assert "no connection. Start it" in found["exporter", "problem"]
    assert "no connection" in found["prometheus", "problem"]
    assert "hunter2" not in str(found)


def test_a_wrong_token_and_a_misconfigured_prometheus(site):
    site("import", site.write("trace.txt", trace(("A", 1, 0))), "--run", "one")

    def misconfigure(config):
        (job,) = config["scrape_configs"]
        job["honor_labels"] = False
        job["static_configs"].append(job["static_configs"][0] | {"labels": {"instance": "again"}})
        config["rule_files"] = []

    env = {"DATAPILOT_TOKEN": TOKEN}
    with site.serving(env=env) as exporter, prometheus(site.folder / "p", exporter, adjust=misconfigure) as server:
        assert "token is missing or wrong" in examine(site, "--server", exporter.url)["exporter", "problem"]
        wait_for(lambda: len(server.query("datapilot_run_info")) == 2, "both scrapes")
        found = examine(site, "--server", exporter.url, "--prometheus", server.url, env=env)
    assert found.keys() >= {("exporter", "ok"), ("clock", "ok"), ("alerts", "warning")}
    assert "honor_labels: true" in found["honor_labels", "problem"]
    assert "runs twice, such as one" in found["prometheus", "problem"]


def test_a_clock_that_is_off(site):
    class AnHourAhead(BaseHTTPRequestHandler):
        def date_time_string(self, timestamp=None):
            return super().date_time_string(time.time() + 3600)

    with local_server(AnHourAhead) as url:
        said = examine(site, "--server", url)["clock", "problem"]
    assert re.search(r"is 3,[56]\d\d s behind the exporter", said)


@pytest.mark.parametrize("flag", ["--token-file", "--ca-file"])
def test_a_file_that_is_not_there_is_a_finding(site, flag):
    found = examine(site, "--server", f"https://127.0.0.1:{free_port()}", flag, "absent.txt")
    assert "absent.txt" in found["exporter", "problem"]


@pytest.mark.parametrize(("age", "status"), [(0, "warning"), (3600, "problem")])
def test_a_prometheus_without_figures_is_excused_while_it_starts(age, status):
    class Empty(BaseHTTPRequestHandler):
        def do_GET(self):
            started = time.strftime("%Y-%m-%dT%H:%M:%S.123456789Z", time.gmtime(time.time() - age))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"data": {"result": [], "groups": [], "startTime": started}}).encode())

    with local_server(Empty) as url:
        assert next(services.check_prometheus(url, None)).status == status
