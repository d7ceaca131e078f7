"""Looking at a ledger takes nothing and changes nothing, and goes on while another program writes."""

import gzip
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import requests

from datapilot.model.records import Job, Labels, Report, Run
from datapilot.store.ledger import Ledger
from datapilot.store.reports import write_reports
from datapilot.wire import codec, spool
from tests.export.ledgers import Desk
from tests.importing.files import task, trace
from tests.support.tools import free_port, running, wait_for


def job(number, status="completed"):
    return Report(Labels("r"), Job(str(number), f"j{number}", "S", status, {"work_seconds": 1}), "id")


def jobs_in(folder, spool_dir):
    result = Desk(folder)("runs", "list", "--format=csv", "--spool-dir", spool_dir)
    return len(re.findall("^r,", result.stdout, re.MULTILINE)), result.stderr


@pytest.mark.parametrize("place", ["shared", "owner/spool"])
def test_another_ledger_leaves_a_spool_alone_until_it_is_handed_over(tmp_path, place):
    owner, spool_dir = tmp_path / "owner", tmp_path / place
    spool_dir.mkdir(parents=True)
    assert jobs_in(owner, spool_dir)[0] == 0
    spool.write_file(str(spool_dir), codec.encode([job(1)]))
    shutil.copytree(owner, tmp_path / "copy", symlinks=True, ignore=shutil.ignore_patterns("spool"))
    for other in ("copy", "new"):
        taken, said = jobs_in(tmp_path / other, spool_dir)
        assert (taken, len(list(spool_dir.glob("*.jsonl")))) == (0, 1)
    subprocess.run(said.partition("run: ")[2], shell=True, check=True)
    assert jobs_in(tmp_path / "new", spool_dir) == (1, "")
    assert "belongs to another ledger" in jobs_in(owner, spool_dir)[1]


@pytest.mark.parametrize("setting", ["file", "variables", "file, with the default data directory"])
def test_a_spool_with_no_owner_waits_for_the_ledger_that_the_settings_give_it(tmp_path, monkeypatch, setting):
    usual, spool_dir = tmp_path / "datapilot", tmp_path / "shared"
    given = {"spool_dir": spool_dir} | ({} if "default" in setting else {"data_dir": usual})
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path if "default" in setting else tmp_path / "home"))
    monkeypatch.setenv("DATAPILOT_CONFIG", str(config := tmp_path / "datapilot.yaml"))
    config.write_text("".join(f"{key}: {value}\n" for key, value in given.items() if "file" in setting))
    for key in given if setting == "variables" else ():
        monkeypatch.setenv(f"DATAPILOT_{key.upper()}", str(given[key]))
    with Ledger(usual):
        spool.write_file(str(spool_dir), codec.encode([job(1)]))
    other = Desk(tmp_path / "other")
    for command in (("runs", "list"), ("ledger", "backup", tmp_path / "backup")):
        assert f"belongs to another ledger, in {usual}" in other(*command).stderr
    assert (other.runs(), list(Desk(usual).runs())) == ({}, ["r"])


def test_an_exporter_with_another_data_directory_leaves_such_a_spool_too(site, tmp_path):
    site.environment["DATAPILOT_SPOOL_DIR"] = str(spool_dir := tmp_path / "shared")
    with Ledger(site.data_dir):
        spool.write_file(str(spool_dir), codec.encode([job(1)]))
    port = free_port()
    command = ["datapilot", "serve", "--data-dir", tmp_path / "other", f"--web.listen-address=127.0.0.1:{port}"]
    with running(command, tmp_path / "log", env=site.environment):
        wait_for(lambda: "belongs to another ledger" in (tmp_path / "log").read_text(), "the exporter to say so")
    assert list(site.runs()) == ["r"]


def test_a_first_ledger_takes_the_spool_of_the_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DATAPILOT_SPOOL_DIR", str(tmp_path / "shared"))
    spool.write_file(str(tmp_path / "shared"), codec.encode([job(1)]))
    assert list(Desk(tmp_path / "first").runs()) == ["r"]


def test_a_ledger_that_was_moved_keeps_its_spool(tmp_path):
    (tmp_path / "shared").mkdir()
    jobs_in(tmp_path / "here", tmp_path / "shared")
    (tmp_path / "here").rename(tmp_path / "there")
    spool.write_file(str(tmp_path / "shared"), codec.encode([job(1)]))
    assert jobs_in(tmp_path / "there", tmp_path / "shared") == (1, "")


def test_while_the_exporter_is_down_nobody_finds_its_runs_lost(tmp_path):
    reports = [job(1, "running"), Report(Labels("r"), Run("running", time.time() - 9000), "id")]
    with Ledger(tmp_path) as ledger, ledger.writing() as db:
        write_reports(
            db, [r._replace(process="far/1/1", lost_after=120) for r in reports], time.time() - 900, pushed=True
        )
    desk = Desk(tmp_path)
    desk("ledger", "backup", tmp_path / "backup")
    Desk(tmp_path / "restored")("ledger", "restore", tmp_path / "backup")
    for one in (desk, Desk(tmp_path / "restored")):
        assert (one.runs()["r"]["status"], one.runs()["r"]["running_jobs"]) == ("running", 1)


def test_a_group_can_write_what_its_umask_allows(site):
    site.spool([job(1)])
    site("runs", "list", umask=0o002)
    site("ledger", "backup", "backup.sqlite", umask=0o002)
    made = [path for path in (*site.data_dir.iterdir(), site.folder / "backup.sqlite") if path.is_file()]
    assert {path.stat().st_mode & 0o777 for path in made} == {0o664}


def test_a_colleague_can_hand_a_groups_spool_over(site):
    (shared := site.folder / "shared").mkdir()
    site("runs", "list", "--spool-dir", str(shared), umask=0o002)
    assert (shared / ".owner").stat().st_mode & 0o777 == 0o664


def test_pushes_and_scrapes_go_on_while_an_import_holds_the_ledger(site):
    with site.serving() as exporter, Ledger(site.data_dir) as importer:
        url = f"{exporter.url}/api/v1/records"
        assert requests.post(url, codec.encode([job(1)]), timeout=50).ok
        assert exporter.scrape().one("datapilot_run_jobs") == 1
        # Whoever waited for this lock would give up only after a minute.
        with importer.writing():
            assert requests.post(url, codec.encode([job(2)]), timeout=50).ok
            assert requests.post(url, b"junk", timeout=50).status_code == 400
            assert requests.get(f"{exporter.url}/metrics", timeout=50).ok
            assert site.runs()["r"]["jobs"] == 1
    assert site.runs()["r"]["jobs"] == 2


def test_a_large_file_is_stored_through_the_exporter_whole_or_not_at_all(site):
    for name, launch in (("a.txt", 0), ("b.txt", 1)):
        site.write(name, trace([task(number, launch=launch, rchar=number**3) for number in range(1, 6001)]))
    with site.serving() as exporter:
        site("import", "a.txt", "--run=big", "--server", exporter.url)
        refusal = site("import", "b.txt", "--run=big", "--server", exporter.url, check=False).stderr
    assert "would merge two runs" in refusal
    assert [run["jobs"] for run in site.runs().values()] == [6000]


def test_a_small_body_that_unpacks_to_millions_of_values_is_refused_in_little_memory(site):
    one_job = b'{"id":"a","name":"a","step":"a","status":"completed","measures":{}},'
    starts = (
        b'{"a":[',
        b'{"labels":[',
        b'{"launches":[',
        b'{"launches":[{"jobs":[',
        b'{"launches":[{"jobs":[{"details":[',
    )
    bodies = [("launches", start + b"{}," * 40_000_000) for start in starts[:1]]
    bodies += [("launches", start + b"{}," * 10_000_000) for start in starts[1:]]
    bodies += [("launches", starts[3] + one_job * 1_000_000), ("weblog", starts[0] + b"{}," * 11_000_000)]
    bodies += [("records", b"[" * 30_000_000)]
    with site.serving() as exporter:
        # Address space is capped, so that a relapse fails here and not by filling the machine.
        limit = int(status_of(exporter.process, "VmSize") + 2**30)
        subprocess.run(["prlimit", f"--pid={exporter.process.pid}", f"--as={limit}"], check=True)
        for route, body in bodies:
            sent = {"data": gzip.compress(body, 1), "headers": {"Content-Encoding": "gzip"}, "timeout": 100}
            assert requests.post(f"{exporter.url}/api/v1/{route}", **sent).status_code == 400
        assert status_of(exporter.process, "VmHWM") < 300e6


def status_of(process, field):
    return int(Path(f"/proc/{process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024
